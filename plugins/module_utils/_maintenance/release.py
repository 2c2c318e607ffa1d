"""Giving a node back. It must have passed its checks in this run, or pass them now, unless the user forces it."""

from __future__ import annotations

from dataclasses import replace

from .._base import clock
from .._base.errors import FleetError
from .._base.text import listed
from .._base.types import Json, ModuleResult
from .._model import work
from .._model.checks.check import Check
from .._model.kube.objects import is_cordoned, labels_of
from .._model.names import PAUSED
from .._model.records import maintenance_record
from .._model.records.ledger_record import Ledger, live_slots
from . import cuda_probe, driver_pause, inspection, lease, ledger
from .results import StepResult, result
from .turn import Turn

# Enough for one reading that fails by chance. A refusal should not take the whole time-out.
PATIENCE = 10
REJECTED = "it failed acceptance, and has not passed the accept playbook since"


class Refused(FleetError):
    """The node is not fit to be given back."""

    def __init__(self, name: str, findings: list[str]) -> None:
        super().__init__(
            f"{name} was not returned to service: {listed(findings, 10)}. "
            "Fix that and run again, or set force=true to return it as it is."
        )
        self.findings = findings

    def returned(self) -> ModuleResult:
        return {"findings": self.findings}


def _texts(problems: list[Check]) -> list[str]:
    return [f"{check.id} ({check.message})" for check in inspection.causes_among(problems)]


def _findings(turn: Turn, node: Json, seconds: float) -> list[str]:
    """What speaks against the node as it is. The plugin is not asked: one that restarts forgets a sick GPU."""
    problems = inspection.await_fitness(turn.client, turn.fleet, node, seconds, with_clients=False).problems
    hold = [work.ON_HOLD] if work.is_held(node) else []
    rejection = [REJECTED] if maintenance_record.is_rejected(node) else []
    return hold + rejection + _texts(problems)


def _require_service(turn: Turn) -> list[str]:
    """Brings the plugin and the exporter back under the cordon, and checks the node with them. Returns warnings."""
    was_paused = PAUSED in labels_of(turn.node())
    turn.client.update_node(turn.node(), lambda node: maintenance_record.advance(node, paused=False))
    driver_pause.end_if_driver_runs(turn.client, turn.name)
    node = turn.node()
    seconds = turn.timeout if was_paused else min(turn.timeout, 6 * PATIENCE)
    evidence, problems, __ = inspection.await_fitness(turn.client, turn.fleet, node, seconds, with_clients=True)
    if problems:
        raise Refused(turn.name, _texts(problems))
    needs_probe = turn.probe or maintenance_record.needs_probe(node)
    if not needs_probe or not turn.fleet.upgrade.probe:
        return []
    if why := cuda_probe.obstacle(turn.fleet, evidence):
        return [why]
    try:
        cuda_probe.run(turn.client, turn.fleet, evidence)
    except FleetError as error:
        raise Refused(turn.name, [str(error).rstrip(".")]) from None
    return []


def require_fit(turn: Turn, node: Json, force: bool, by_hand: bool = True) -> list[str]:
    """Refuses a node that is not fit, and writes nothing. Returns warnings of what `force` overrides.

    A turn may end on a quarantined node, which stays closed.
    """
    findings = _findings(turn, node, 0 if force else min(turn.timeout, PATIENCE))
    if maintenance_record.is_quarantined(node) and (by_hand or force):
        findings.insert(0, work.QUARANTINED)
    if not findings:
        return []
    if not force:
        raise Refused(turn.name, findings)
    return [f"{turn.name} was returned to service by force, despite this: {listed(findings, 10)}."]


def require_free(turn: Turn, entries: Ledger) -> None:
    if live_slots(entries, clock.now()).get(turn.name, turn.run.id) != turn.run.id:
        raise FleetError(f"Another run is working on {turn.name}. Wait for that run to finish, or stop it.")


def _state_of(released: Json) -> str:
    if maintenance_record.is_quarantined(released):
        return "it stays quarantined"
    return "it stays cordoned, as it was found" if is_cordoned(released) else "it is back in service"


def _lift(turn: Turn, force: bool, warnings: list[str]) -> StepResult:
    def patch(fresh: Json) -> Json | None:
        if work.is_held(fresh) and not force:
            raise Refused(turn.name, [work.ON_HOLD])
        return maintenance_record.remove(fresh) if force else maintenance_record.lift(fresh)

    turn.renew_slot()
    node = turn.node()
    text = _state_of(turn.client.update_node(node, patch))
    return result("done", text, evicted=maintenance_record.evicted_from(node), warnings=warnings)


def _end_turn(turn: Turn, force: bool) -> StepResult:
    node = turn.node()
    noted = maintenance_record.read(node)
    if not noted:
        turn.free_slot(done=turn.work)
        return result("done", "it is in service")
    warnings = []
    if noted.get("checked") != turn.run.id:
        warnings = require_fit(turn, node, force, by_hand=False)
        if not force:
            warnings += _require_service(turn)
    try:
        released = _lift(turn, force, warnings)
    except Refused:
        # A hold that came during the change is no failure of the change.
        text = f"it passes its checks, and stays cordoned, since {work.ON_HOLD}"
        released = result("skipped", text, evicted=maintenance_record.evicted_from(node))
    turn.free_slot(done=turn.work)
    return released


def _by_hand(turn: Turn, force: bool) -> StepResult:
    """A release outside any turn. Its slot keeps a run from resuming the node between its checks and its release."""
    warnings = require_fit(turn, turn.node(), force)
    turn = replace(turn, run=lease.new_run())
    with lease.holding(turn.client, turn.run):
        lease.take(turn.client, turn.name, turn.run, seconds=0)
        require_free(turn, ledger.read(turn.client))
        if not force:
            warnings += _require_service(turn)
        return _lift(turn, force, warnings)


def _drop_stale_slot(turn: Turn) -> bool:
    def edit(entries: Ledger) -> bool:
        require_free(turn, entries)
        return entries["slots"].pop(turn.name, None) is not None

    return ledger.update(turn.client, edit)


def release(turn: Turn, force: bool) -> StepResult:
    entries = ledger.read(turn.client)
    require_free(turn, entries)
    if turn.has_slot(entries):
        return _end_turn(turn, force)
    if maintenance_record.read(turn.node()):
        return _by_hand(turn, force)
    return result("done", "it is in service", changed=_drop_stale_slot(turn))
