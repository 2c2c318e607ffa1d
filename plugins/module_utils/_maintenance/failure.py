"""The end of a turn that failed: the roll-out stops, and a changed node keeps the reason."""

from __future__ import annotations

from .._base import clock
from .._base.types import Json
from .._model.records import record
from . import departure, ledger
from .turn import Slot, evicted_from, result

LONGEST = 500
UNREACHABLE = "it became unreachable, or its tasks left the play, during its maintenance"
RUN_ENDED = "the playbook ended during its maintenance, on an error that no rescue catches or on an interrupt"


def halt(slot: Slot, cause: str) -> bool:
    """Stops every run that is under way. Returns whether the slot is ours."""

    def edit(entries: Json) -> bool:
        entries["halt"] = {"run": slot.run.id, "node": slot.name, "time": clock.now(), "failure": cause[:LONGEST]}
        return slot.has_slot(entries)

    return ledger.update(slot.client, edit)


def fail(slot: Slot, cause: str) -> Json:
    """The slot goes last, so that no other run has the node before its reason is written."""
    if not halt(slot, cause):
        return result("failed", "It was not touched.")
    node = slot.node()
    reason = ledger.read(slot.client)["slots"].get(slot.name, {}).get("reason")
    if record.of(node).get("reason", reason) != reason:
        # Other work cordoned it between our claim and our drain.
        slot.free_slot()
        return result("failed", "It was not touched.")
    evicted = evicted_from(node)
    if not record.of(node).get("touched"):
        slot.leave_as_found()
        return result("failed", "It is unchanged, and was given back.", evicted=evicted)

    def patch(fresh: Json) -> Json | None:
        return record.advance(fresh, paused=False, phase="failed", failure=cause[:LONGEST], checked=None)

    slot.client.update_node(node, patch)
    slot.free_slot()
    return result("failed", "It stays cordoned. Run again to retry it.", evicted=evicted)


def abandon(slot: Slot, cause: str) -> bool:
    """For a turn that no task will end. Returns whether it was still under way."""
    if not slot.has_slot(ledger.read(slot.client)):
        return False
    if departure.has_left(slot):
        departure.write_off(slot)
        return True
    noted = record.of(slot.node())
    if noted.get("phase") == "reverting":
        cause = f"{noted['failure']}. Going back failed too: {cause}"
    fail(slot, cause)
    return True
