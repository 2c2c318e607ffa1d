"""The node's record of its driver's set-up.

`held` has the packages that we hold, and `held_by_others` those whose hold we have lifted for a moment. `replaced` has each file as it was
before our first change, and `written` a digest of what we made of it, which is missing while we change it. `before` is the way back from the
last change, and `lost_layout` the MIG layout while the driver is loaded anew. `restart` and `reboot` name the boot in which one became due.
"""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

from ..common import Json, boot_id, read_record, write_json

PATH = Path("/var/lib/gpufleet/driver.json")
EMPTY: Json = {
    "held": [],
    "held_by_others": [],
    "lost_layout": None,
    "replaced": {},
    "written": {},
    "before": None,
    "restart": None,
    "reboot": None,
}


def read() -> Json:
    return {**EMPTY, **(read_record(PATH) or {})}


def update(**changes: Any) -> None:
    # containerd's configuration may hold a registry's password.
    write_json(PATH, {**read(), **changes, "format": 1}, mode=0o600)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def is_due(action: str) -> bool:
    return bool(read()[action] == boot_id())
