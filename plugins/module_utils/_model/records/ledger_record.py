"""The ledger of maintenance slots, which all runs share, and where it is stored. No I/O."""

from __future__ import annotations

from typing import Literal, NotRequired, TypedDict, cast

from ..._base.types import Json
from ..names import SYSTEM_NAMESPACE
from .versioned import Versioned, read_record

CONFIG_MAPS = f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/configmaps"
NAME = "gpufleet-maintenance"
KEY = "ledger.json"
PATH = f"{CONFIG_MAPS}/{NAME}"
TITLE = f"The ConfigMap {SYSTEM_NAMESPACE}/{NAME}"

# How a request for a slot, or a step of the work in it, ends. Only a restart of the device plugin answers `gone`.
Outcome = Literal["go", "waiting", "skipped", "stopped", "done", "failed", "gone"]


class Lease(TypedDict):
    """A run's hold on one slot."""

    # An earlier release left an expired lease with no run for a node that had failed.
    run: str | None
    expires: float
    # The Node's, since a new machine may come under the same name.
    uid: NotRequired[str]
    reason: NotRequired[str]


class Done(TypedDict):
    """A node's last finished work."""

    run: str
    work: str
    time: float


class Halt(TypedDict):
    """The last failure. It stops every run that started before it."""

    run: str
    node: str
    time: float
    failure: NotRequired[str]


class Gone(TypedDict):
    """A node that left the cluster in its turn."""

    run: str
    time: float


class Ledger(Versioned):
    """The mappings are by node. A slot may also be that of a whole pool."""

    slots: dict[str, Lease]
    done: dict[str, Done]
    halt: Halt | None
    gone: NotRequired[dict[str, Gone]]


def read(config_map: Json | None) -> Ledger:
    if not config_map:
        return {"slots": {}, "done": {}, "halt": None}
    return cast(Ledger, read_record(config_map.get("data", {}).get(KEY, ""), TITLE))
