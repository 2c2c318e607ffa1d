"""The middle of a node's turn in `repair`: one step, between its drain and its test.

The node's record is written first, then the history, and then the step is taken.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NotRequired, TypedDict

from ..._base.errors import FleetError, not_none
from ..._base.polling import attempts
from ..._base.types import Params
from ..._clients.kube import gpu_history
from ..._maintenance import departure, dra_plugin, driver_pause, failure, gpu_clients, inspection, procedure, steps
from ..._maintenance.results import PhaseDiff
from ..._maintenance.turn import Turn
from ..._model.records import maintenance_record
from ..._model.records.gpu_history import Step
from ..._model.records.maintenance_record import Attempt
from ..._model.work import REPAIR
from . import bundle, new_nodes, replacement, reset
from .case import Case
from .decision import NOUNS, Action, Decision
from .faults import LASTING


class Result(TypedDict):
    """What the module node_repair returns."""

    changed: bool
    # Whether the node is still in its turn, and is to be tested.
    test: bool
    action: Action
    msg: str
    bundle: NotRequired[str]
    ticket: NotRequired[str]
    evicted: NotRequired[list[str]]
    diff: NotRequired[PhaseDiff]


def _result(action: Action, why: str, test: bool) -> Result:
    return {"changed": action != "test", "test": test, "action": action, "msg": why}


def _begin(turn: Turn, case: Case, verdict: Decision, step: Step) -> Attempt:
    """A step that was cut off is taken again as the same attempt."""
    node = turn.node()
    earlier = None if maintenance_record.has_taken_step(node) else maintenance_record.attempt_of(node)
    name = earlier["id"] if earlier and earlier["step"] == step else f"{turn.run.id} {step}"
    attempt = Attempt(id=name, step=step, boot=maintenance_record.boot_id(node), done=False)
    turn.advance(
        paused=step == "reset",
        phase="changing",
        touched=True,
        failure=None,
        checked=None,
        attempt=attempt,
        quarantine=maintenance_record.new_quarantine(node, case.reason_for(node)),
    )
    case.note_step(name, step, verdict.faults)
    return attempt


def _ready_for_test(turn: Turn) -> None:
    """Gives the node time to come up. What it still lacks then is for the test to find."""
    dra_plugin.end_if_it_came_back(turn)
    attempt = maintenance_record.attempt_of(turn.node())
    if not attempt:
        turn.advance(paused=False)
        return
    turn.advance(paused=False, phase="changed", attempt={**attempt, "done": True})
    driver_pause.end_if_driver_runs(turn.client, turn.name)
    for __ in attempts(turn.timeout, waiting_for=f"{turn.name} to pass its checks after the repair"):
        problems = inspection.await_fitness(turn.client, turn.fleet, turn.node(), 0, with_clients=True).problems
        if not problems or any(check.id in LASTING and check.status == "fail" for check in problems):
            return


def _once_empty(turn: Turn, step: Step, why: str, take: Callable[[], None]) -> Result:
    """Takes a step that all pods must leave for. If one may not, the turn is over."""
    turn.advance(paused=False, touched=False)
    emptied = procedure.empty(replace(turn, scope="all"))
    evicted = emptied.get("evicted", [])
    if emptied["outcome"] != "go":
        why += f". It needs {NOUNS[step]}, and {emptied['msg']}"
        return {**_result("skip", why, test=False), "evicted": evicted}
    take()
    return {**_result(step, why, test=step == "reboot"), "evicted": evicted}


def _reboot(turn: Turn, case: Case, verdict: Decision) -> Result:
    def take() -> None:
        _begin(turn, case, verdict, "reboot")
        procedure.reboot(turn)
        _ready_for_test(turn)

    return _once_empty(turn, "reboot", verdict.why, take)


def _reset(turn: Turn, case: Case, verdict: Decision) -> Result:
    _begin(turn, case, verdict, "reset")
    dra_plugin.pause(turn)
    gpu_clients.await_release(turn.client, turn.name, turn.timeout)
    uuids = sorted({not_none(fault.gpu) for fault in verdict.faults})
    refusal = reset.reset(turn.client, turn.name, uuids, turn.timeout)
    if not refusal:
        _ready_for_test(turn)
        return _result("reset", verdict.why, test=True)
    # It now counts as tried.
    turn.advance(attempt=None)
    return _reboot(turn, case, replace(verdict, why=f"{verdict.why}. The reset failed: {refusal.rstrip('.')}"))


def _replace(turn: Turn, case: Case, verdict: Decision) -> Result:
    def take() -> None:
        replacement.check(turn.client, turn.fleet, turn.node())
        _begin(turn, case, verdict, "replace")
        replacement.begin(turn, turn.node())

    return _once_empty(turn, "replace", verdict.why, take)


def _await_new_node(turn: Turn) -> None:
    """The slot is held until the pool is whole again."""
    try:
        new_nodes.await_closed(turn.client, turn.fleet, turn.name)
    except FleetError as error:
        # A node that has left stops no run by itself, and no more machines may be deleted now.
        failure.halt(turn, str(error))
        raise
    # Not written off: the new node may have the same name, and this run tests it.
    turn.free_slot()


def _give_up(turn: Turn, case: Case, verdict: Decision) -> Result:
    if verdict.action != "skip":
        case.close(verdict)
    turn.advance(paused=False, touched=False)
    turn.leave_as_found()
    return _result(verdict.action, verdict.why, test=False)


def _act(turn: Turn, case: Case, verdict: Decision) -> Result:
    if verdict.action != "replace":
        replacement.cancel(turn.client, turn.name)
    if verdict.action == "reset":
        return _reset(turn, case, verdict)
    if verdict.action == "reboot":
        return _reboot(turn, case, verdict)
    if verdict.action == "replace":
        return _replace(turn, case, verdict)
    if verdict.action == "test":
        _ready_for_test(turn)
        return _result("test", verdict.why, test=True)
    return _give_up(turn, case, verdict)


def _take_step(turn: Turn, planned: Action | None) -> Result:
    """It decides anew, since the drain may have taken hours. A fault that is news gets a bundle of its own."""
    node = turn.advance()
    case = Case.read(turn.client, turn.fleet, node, gpu_history.read(turn.client))
    verdict = case.decide()
    if not verdict.faults or verdict.action == planned:
        return _act(turn, case, verdict)
    taken = bundle.take(turn.client, turn.fleet, [node])[turn.name]
    return {**_act(turn, case, verdict), "bundle": taken["path"], "ticket": taken["ticket"]}


def _write_off(turn: Turn) -> Result:
    return _result("skip", departure.write_off(turn)["msg"], test=False)


def _predict(turn: Turn) -> Result:
    verdict = Case.read(turn.client, turn.fleet, turn.node(), gpu_history.read(turn.client)).decide()
    return {**_result(verdict.action, verdict.why, test=False), "changed": True}


def take_step(params: Params, check_mode: bool) -> Result:
    """For a node that this run has claimed and drained for repair."""
    options = {"builtin": True, "purpose": REPAIR, "drain": "gpu", "timeout": None, "probe": False}
    turn = steps.turn_of({**params, **options})
    if check_mode:
        result = _predict(turn)
    else:
        result = steps.unless_gone(turn, lambda: _take_step(turn, params["planned"]), lambda: _write_off(turn))
    if result["action"] == "replace" and not check_mode:
        _await_new_node(turn)
    return {**result, "diff": {"before": {turn.name: "drained"}, "after": {turn.name: result["action"]}}}
