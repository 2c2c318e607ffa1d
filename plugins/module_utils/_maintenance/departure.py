"""A node that leaves the cluster during a run, as a spot node does. That is no failure."""

from __future__ import annotations

from .._base import clock
from .._base.types import Json
from .._clients.kube.client import ApiError, Client
from .._model.kube.objects import is_leaving
from .._model.records.ledger_record import Ledger
from . import ledger
from .results import StepResult, result
from .turn import Slot

GONE = "it has left the cluster"
# Longer than any run, which asks again at each step of the node and in its summary.
REMEMBER_SECONDS = 30 * 24 * 3600


def find(client: Client, name: str) -> Json | None:
    """The node, unless it is deleted or is being deleted."""
    try:
        node = client.node(name)
    except ApiError as error:
        if error.status != 404:
            raise
        return None
    return None if is_leaving(node) else node


def is_written_off(slot: Slot, entries: Ledger) -> bool:
    gone = entries.get("gone", {}).get(slot.name)
    return gone is not None and gone["run"] == slot.run.id


def has_left(slot: Slot) -> bool:
    """Whether the node that was claimed is gone. A new machine under the same name is another node."""
    entries, node = ledger.read(slot.client), find(slot.client, slot.name)
    if not node or is_written_off(slot, entries):
        return True
    claimed = entries["slots"][slot.name].get("uid") if slot.has_slot(entries) else None
    return claimed not in (None, node["metadata"]["uid"])


def outcome(changed: bool = False) -> StepResult:
    return result("skipped", GONE, changed, gone=True)


def write_off(slot: Slot) -> StepResult:
    """Frees the node's slot, unless another run has it and will do so itself."""

    def edit(entries: Ledger) -> bool:
        now = clock.now()
        if slot.has_slot(entries):
            earlier = entries.get("gone", {})
            recent = {name: gone for name, gone in earlier.items() if now < gone["time"] + REMEMBER_SECONDS}
            entries["gone"] = {**recent, slot.name: {"run": slot.run.id, "time": now}}
        elif slot.name not in entries["slots"] or entries["slots"][slot.name]["expires"] > now:
            return False
        del entries["slots"][slot.name]
        return True

    return outcome(changed=ledger.update(slot.client, edit))
