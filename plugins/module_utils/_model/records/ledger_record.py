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
# How far a replacement has come. `deleting` and `scaling` are written before Azure is asked.
Stage = Literal["noted", "deleting", "deleted", "scaling"]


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


class Replacement(TypedDict):
    """An AKS machine that is being replaced. It is noted here, since its Node goes with it."""

    # Azure's name for the pool.
    pool: str
    machine: str
    provider_id: str
    vm_size: str
    uid: str
    time: float
    stage: Stage
    # The count to go back to.
    count: int
    # The pool's Kubernetes version and node image.
    version: str
    # The uids of the Nodes that cannot be the new one.
    nodes: list[str]
    new_node: NotRequired[str]


class Ledger(Versioned):
    """The mappings are by node. A slot may also be that of a whole pool."""

    slots: dict[str, Lease]
    done: dict[str, Done]
    halt: Halt | None
    gone: NotRequired[dict[str, Gone]]
    replacements: NotRequired[dict[str, Replacement]]


def read(config_map: Json | None) -> Ledger:
    if not config_map:
        return {"slots": {}, "done": {}, "halt": None}
    return cast(Ledger, read_record(config_map.get("data", {}).get(KEY, ""), TITLE))


def live_slots(ledger: Ledger, now: float) -> dict[str, str | None]:
    """The run that holds each slot whose lease has not expired."""
    return {name: slot["run"] for name, slot in ledger["slots"].items() if slot["expires"] > now}
