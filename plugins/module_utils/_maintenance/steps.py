"""From the module's arguments to one step of the procedure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from .._base.errors import FleetError
from .._base.types import Item, Params
from .._clients.kube.client import Client
from .._description import description
from .._model.records import maintenance_record
from .._model.records.ledger_record import Outcome
from .._model.work import Work
from .._plan import survey
from . import claim, departure, failure, ledger, procedure, release
from .budget import Run
from .occupants import PodChanges
from .prediction import Prediction, for_plan
from .results import LostTurn, StepResult, result
from .turn import State, Turn


def turn_of(params: Params) -> Turn:
    fleet, client = description.parse(params["settings"]), Client(params)
    if Work.from_options(params).is_for_faults:
        fleet = survey.with_recorded_image(client, fleet, names_images=bool(params["settings"].get("images")))
    run = Run(params["run"]["id"], params["run"]["started"])
    timeout = params["timeout"] or fleet.rollout_timeout
    work = Work.from_options(params)
    predicted = PodChanges.from_options(params["run"])
    return Turn(client, run, params["name"], fleet, work, params["drain"], timeout, params["probe"], predicted)


def _phase(turn: Turn) -> maintenance_record.Phase | Literal["gone", "in service"]:
    node = departure.find(turn.client, turn.name)
    if not node:
        return "gone"
    return maintenance_record.phase_of(node) or "in service"


def _step(turn: Turn, params: Params) -> StepResult:
    steps: dict[State, Callable[[], StepResult]] = {
        "claimed": lambda: claim.claim(turn),
        "drained": lambda: procedure.empty(turn),
        "paused": lambda: procedure.pause(turn, params["pause_clients"]),
        "rebooted": lambda: procedure.reboot(turn),
        "verified": lambda: procedure.verify(turn),
        "reverting": lambda: procedure.revert(turn, params["failure"], params["pause_clients"]),
        "released": lambda: release.release(turn, params["force"]),
        "failed": lambda: failure.fail(turn, params["failure"]),
    }
    before = _phase(turn)
    outcome = steps[params["state"]]()
    return {**outcome, "diff": {"before": {turn.name: before}, "after": {turn.name: _phase(turn)}}}


def unless_gone(turn: Turn, step: Callable[[], Item], write_off: Callable[[], Item]) -> Item:
    """Takes the step, or writes the node off if it has left. In the middle of a step, that shows as any error."""
    if departure.has_left(turn):
        return write_off()
    try:
        return step()
    except FleetError:
        if not departure.has_left(turn):
            raise
        return write_off()


def _require_known(turn: Turn, earlier: dict[str, Outcome]) -> None:
    """Fails for a name that no node has, unless its turn has begun: outside one, that is a typing error."""
    entries = ledger.read(turn.client)
    if turn.name not in {*entries["slots"], *earlier} and not departure.is_written_off(turn, entries):
        turn.node()


def _end_lost_turns(turn: Turn, names: list[str]) -> bool:
    """Fails the turns of hosts that left their play with one of this run's slots. Returns whether there was any."""
    if not names:
        return False
    lost = [name for name in ledger.slots_of(ledger.read(turn.client), turn.run) if name in names]
    # A list, so that `any` cannot stop at the first.
    were_under_way = [failure.abandon(replace(turn, name=name), failure.UNREACHABLE) for name in lost]
    return any(were_under_way)


def _lost_outcome(turn: Turn) -> LostTurn:
    if departure.has_left(turn):
        return {"outcome": "skipped", "line": f"{turn.name} skipped: {departure.GONE}", "evicted": []}
    evicted = maintenance_record.evicted_from(turn.node())
    line = f"{turn.name} failed: it is unreachable, or left the play before its maintenance was finished"
    if evicted:
        line += f" (evicted {', '.join(evicted)})"
    return {"outcome": "failed", "line": line, "evicted": evicted}


def _predict(turn: Turn, params: Params, earlier: dict[str, Outcome]) -> StepResult:
    state: State = params["state"]
    found = unless_gone(turn, lambda: Prediction(turn, earlier).step(state, params["force"]), departure.outcome)
    return for_plan(turn, state, found, params["failure"] if found["outcome"] == "failed" else found["msg"])


def take(params: Params, check_mode: bool) -> StepResult:
    state: State = params["state"]
    if not params["name"] and state != "finished":
        raise FleetError("name is missing. Give the node's name.")
    turn = turn_of(params)
    ended = not check_mode and _end_lost_turns(turn, params["lost"])
    if state == "finished":
        outcomes = {name: _lost_outcome(replace(turn, name=name)) for name in params["lost"]}
        return result("done", "the roll-out is over", ended, outcomes=outcomes)
    earlier = params["run"].get("predicted", {})
    if state == "released":
        _require_known(turn, earlier)
    if check_mode:
        return _predict(turn, params, earlier)
    return unless_gone(turn, lambda: _step(turn, params), lambda: departure.write_off(turn))
