"""The node's record of its driver's set-up. `InstallRecord` says what is in it."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ..common import boot_id, read_record, write_json

if TYPE_CHECKING:
    from typing import Unpack

    from ....module_utils._model.node.driver import InstallRecord, RollbackPoint


PATH = Path("/var/lib/gpufleet/driver.json")
EMPTY: InstallRecord = {
    "held": [],
    "held_by_others": [],
    "lost_layout": None,
    "replaced": {},
    "written": {},
    "before": None,
    "restart": None,
    "reboot": None,
}


def read() -> InstallRecord:
    stored: InstallRecord | None = read_record(PATH)
    return {**EMPTY, **stored} if stored else EMPTY.copy()


def update(**changes: Unpack[InstallRecord]) -> None:
    # containerd's configuration may hold a registry's password.
    write_json(PATH, {**read(), **changes, "format": 1}, mode=0o600)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def is_due(action: Literal["restart", "reboot"]) -> bool:
    return read()[action] == boot_id()


def rollback_point(change_id: str) -> RollbackPoint | None:
    """What the node had before that change. None unless it is the last one that began."""
    before = read()["before"]
    return before if before and before["id"] == change_id else None
