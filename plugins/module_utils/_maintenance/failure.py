"""The end of a turn that failed: the roll-out stops, and a changed node keeps the reason."""

from __future__ import annotations

from .._base import clock
from .._base.types import Json
from .._model.records import maintenance_record
from .._model.records.ledger_record import Ledger
from . import departure, ledger
from .results import StepResult, result
from .turn import Slot

LONGEST_CAUSE = 500
UNREACHABLE = "it became unreachable, or its tasks left the play, during its maintenance"
RUN_ENDED = "the playbook ended during its maintenance, on an error that no rescue catches or on an interrupt"


def halt(slot: Slot, cause: str) -> bool:
    """Stops every run that is under way. Returns whether the slot is ours."""

    def edit(entries: Ledger) -> bool:
        entries["halt"] = {"run": slot.run.id, "node": slot.name, "time": clock.now(), "failure": cause[:LONGEST_CAUSE]}
        return slot.has_slot(entries)

    return ledger.update(slot.client, edit)


def _is_in_other_work(slot: Slot, node: Json) -> bool:
    """Whether other work cordoned the node between our claim and our drain."""
    lease = ledger.read(slot.client)["slots"].get(slot.name)
    our_reason = lease.get("reason") if lease else None
    noted = maintenance_record.read(node)
    return noted is not None and noted.get("reason", our_reason) != our_reason


def fail(slot: Slot, cause: str) -> StepResult:
    """Ends the turn. The slot goes last, so that no other run has the node before its reason is written."""
    if not halt(slot, cause):
        return result("failed", "It was not touched.")
    node = slot.node()
    if _is_in_other_work(slot, node):
        slot.free_slot()
        return result("failed", "It was not touched.")
    evicted = maintenance_record.evicted_from(node)
    if not maintenance_record.is_touched(node):
        slot.leave_as_found()
        state = "stays quarantined" if maintenance_record.is_quarantined(node) else "was given back"
        return result("failed", f"It is unchanged, and {state}.", evicted=evicted)

    def patch(fresh: Json) -> Json | None:
        return maintenance_record.advance(
            fresh, paused=False, phase="failed", failure=cause[:LONGEST_CAUSE], checked=None
        )

    slot.client.update_node(node, patch)
    slot.free_slot()
    return result("failed", "It stays cordoned. Run again to retry it.", evicted=evicted)


def abandon(slot: Slot, cause: str) -> bool:
    """Fails a turn that no task will end. Returns whether it was still under way."""
    if not slot.has_slot(ledger.read(slot.client)):
        return False
    if departure.has_left(slot):
        departure.write_off(slot)
        return True
    noted = maintenance_record.read(slot.node())
    if noted and noted.get("phase") == "reverting":
        cause = f"{noted['failure']}. The rollback failed too: {cause}"
    fail(slot, cause)
    return True
