"""From the module's arguments to one step of the procedure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from .._base.errors import FleetError
from .._base.types import Json
from .._clients.kube.client import Client
from .._description import description
from .._model.records import record
from .._model.work import Work
from . import claim, departure, failure, ledger, procedure, release
from .budget import Run
from .prediction import Prediction
from .turn import Turn, evicted_from, result


def _turn_of(params: Json) -> Turn:
    fleet = description.parse(params["settings"])
    run = Run(params["run"]["id"], params["run"]["started"])
    timeout = params["timeout"] or fleet.rollout_timeout
    work = Work.from_options(params)
    ended_pods = tuple(params["run"].get("ended_pods", ()))
    return Turn(Client(params), run, params["name"], fleet, work, params["drain"], timeout, params["probe"], ended_pods)


def _phase(turn: Turn) -> str:
    node = departure.find(turn.client, turn.name)
    return str(record.of(node).get("phase", "in service")) if node else "gone"


def _step(turn: Turn, params: Json) -> Json:
    steps: dict[str, Callable[[], Json]] = {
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


def _unless_gone(turn: Turn, step: Callable[[], Json], write_off: Callable[[], Json]) -> Json:
    """A node can leave before a step or in the middle of it, where that shows as any kind of error."""
    if departure.has_left(turn):
        return write_off()
    try:
        return step()
    except FleetError:
        if not departure.has_left(turn):
            raise
        return write_off()


def _require_known(turn: Turn, earlier: dict[str, str]) -> None:
    """Outside a turn, a name that no node has is a typing error."""
    entries = ledger.read(turn.client)
    if turn.name not in {*entries["slots"], *earlier} and not departure.is_written_off(turn, entries):
        turn.node()


def _end_lost_turns(turn: Turn, names: list[str]) -> bool:
    """The turns of hosts that left their play while they held one of this run's slots."""
    held = ledger.slots_of(ledger.read(turn.client), turn.run) if names else []
    ended = [name for name in held if name in names and failure.abandon(replace(turn, name=name), failure.UNREACHABLE)]
    return bool(ended)


def _lost_outcome(turn: Turn) -> Json:
    if departure.has_left(turn):
        return {"outcome": "skipped", "line": f"{turn.name} skipped: {departure.GONE}", "evicted": []}
    node = turn.node()
    evicted = evicted_from(node)
    line = f"{turn.name} failed: it is unreachable, or left the play before its turn was over"
    return {
        "outcome": "failed",
        "line": line + (f" (evicted {', '.join(evicted)})" if evicted else ""),
        "evicted": evicted,
    }


def take(params: Json, check_mode: bool) -> Json:
    state = params["state"]
    if not params["name"] and state != "finished":
        raise FleetError("name is missing. Give the node's name.")
    turn = _turn_of(params)
    ended = not check_mode and _end_lost_turns(turn, params["lost"])
    if state == "finished":
        outcomes = {name: _lost_outcome(replace(turn, name=name)) for name in params["lost"]}
        return result("done", "the roll-out is over", ended, outcomes=outcomes)
    earlier = params["run"].get("predicted", {})
    if state == "released":
        _require_known(turn, earlier)
    if check_mode:
        return _unless_gone(turn, lambda: Prediction(turn, earlier).step(state, params["force"]), departure.outcome)
    return _unless_gone(turn, lambda: _step(turn, params), lambda: departure.write_off(turn))
