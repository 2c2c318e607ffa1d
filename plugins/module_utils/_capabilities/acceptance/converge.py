"""The end of a node's turn in `accept`: test it, record the results, and give it back or keep it out."""

from __future__ import annotations

from collections import defaultdict
from typing import NotRequired, TypedDict

from ..._base.types import Json, Params
from ..._clients.kube import gpu_history
from ..._maintenance import departure, failure, release, steps
from ..._maintenance.results import PhaseDiff
from ..._maintenance.turn import Turn
from ..._model.acceptance.document import NodeOutcome
from ..._model.checks.check import Check, as_entry
from ..._model.records import maintenance_record
from ..._model.records.maintenance_record import Quarantine
from ..._verify.checks import history_events
from ..._verify.checks.quarantine import with_next_step
from . import examination, gate
from .examination import Examination
from .node_tests import NodeTests


class Result(TypedDict):
    """What the module node_acceptance returns."""

    changed: bool
    outcome: NodeOutcome
    msg: str
    examination: NotRequired[Examination]
    diff: NotRequired[PhaseDiff]


def _add_to_history(turn: Turn, tests: NodeTests, checks: list[Check], outcome: NodeOutcome) -> None:
    by_device = defaultdict(list)
    for check in checks:
        if check.status == "fail":
            for device in examination.devices_of(check):
                by_device[device].append(f"{check.id}: {check.message}")
    passed = outcome == "accepted"
    news = history_events.of_node(tests.evidence, "accept", turn.run.id, tests.samples, by_device, passed)
    gpu_history.add(turn.client, news)


def _end_quarantine(turn: Turn, tested: Quarantine | None) -> None:
    """Ends the quarantine that the test began under. One that came during the test knows something newer."""

    def patch(node: Json) -> Json | None:
        if maintenance_record.quarantine_of(node) != tested:
            return None
        return maintenance_record.advance(node, quarantine=None)

    turn.client.update_node(turn.node(), patch)


def _accept(turn: Turn, quarantine: Quarantine | None) -> str:
    gate.lift_taint(turn.client, turn.name)
    turn.advance(rejected=None, failure=None, loaded=None, attempt=None, checked=turn.run.id)
    _end_quarantine(turn, quarantine)
    return release.release(turn, force=False)["msg"]


def _reject(turn: Turn, cause: str, checks: list[Check]) -> str:
    node = turn.node()
    failed = examination.rejection(checks, maintenance_record.rejection_of(node))
    attempt = None if maintenance_record.has_taken_step(node) else maintenance_record.attempt_of(node)
    why = cause[: failure.LONGEST_CAUSE]
    turn.advance(phase="failed", rejected=failed, failure=why, loaded=None, evicted=[], touched=False, attempt=attempt)
    turn.free_slot(done=turn.work)
    return f"{cause}. It stays cordoned"


def _leave_unproven(turn: Turn, cause: str) -> str:
    node = turn.advance(loaded=None, touched=False)
    turn.leave_as_found()
    stays_out = maintenance_record.is_touched(node) or maintenance_record.is_quarantined(node)
    return f"{cause}. It stays cordoned" if stays_out else f"{cause}. It is left as it was found"


def _conclude(turn: Turn, outcome: NodeOutcome, checks: list[Check], quarantine: Quarantine | None) -> str:
    if outcome == "accepted":
        return _accept(turn, quarantine)
    first, *others = examination.causes(checks)
    cause = first.message.rstrip(".") + (f" (and {len(others)} more)" if others else "")
    return _reject(turn, cause, checks) if outcome == "rejected" else _leave_unproven(turn, cause)


def _test(turn: Turn) -> Result:
    tests = NodeTests(turn)
    quarantine = maintenance_record.quarantine_of(turn.advance(loaded=True))
    tests.run()
    checks = list(map(with_next_step, tests.checks)) if quarantine else tests.checks
    outcome = examination.outcome_of(checks)
    # This fails if the cordon was lifted meanwhile: a job may then have slowed the GPUs.
    turn.advance()
    _add_to_history(turn, tests, checks, outcome)
    message = _conclude(turn, outcome, checks, quarantine)
    found: Examination = {
        "node": turn.name,
        "pool": tests.evidence.pool.name,
        "outcome": outcome,
        "checks": list(map(as_entry, checks)),
        "samples": tests.samples,
        "ratings": [entry.ratings for entry in tests.rated],
        "tolerance": tests.settings["tolerance"],
        "not_run": tests.not_run,
    }
    phase = maintenance_record.phase_of(turn.node()) or "in service"
    diff: PhaseDiff = {"before": {turn.name: "drained"}, "after": {turn.name: phase}}
    return {"changed": True, "outcome": outcome, "msg": message, "examination": found, "diff": diff}


def _write_off(turn: Turn) -> Result:
    return {"changed": True, "outcome": "skipped", "msg": departure.write_off(turn)["msg"]}


def test_node(params: Params, check_mode: bool) -> Result:
    """Tests a node that this run has claimed and drained, for acceptance or for repair."""
    if check_mode:
        return {"changed": True, "outcome": "skipped", "msg": "it would be tested"}
    work = {"builtin": True, "drain": "gpu", "timeout": None, "probe": False}
    turn = steps.turn_of({**params, **work})
    return steps.unless_gone(turn, lambda: _test(turn), lambda: _write_off(turn))
