"""The start of a node's turn: whether it is for this run, and a slot of the budget."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .._base import clock
from .._base.polling import attempts
from .._base.types import Json
from .._clients.kube.client import NODES
from .._model.kube.objects import is_leaving, name_of
from .._model.names import POOL
from .._model.records import driver_record, maintenance_record
from .._model.records.ledger_record import Ledger, live_slots
from .._plan import survey
from . import budget, ledger
from .budget import Answer
from .results import StepResult, result
from .turn import Turn


class Obstacle(NamedTuple):
    why: str
    # What the node is busy with, if that is the reason.
    blockers: Sequence[str] = ()


def obstacle(turn: Turn, node: Json) -> Obstacle | None:
    """Why the node is not for this run, before it is cordoned."""
    settings = turn.fleet.upgrade
    if why := turn.work.obstacle(node):
        return Obstacle(why)
    if turn.work.owns(node):
        if maintenance_record.needs_probe(node) and not turn.probe:
            return Obstacle("the change of its driver or OS is unfinished")
        # Unfinished work is resumed whatever the time, and its drain deals with any job.
        return None
    if settings.stop_after is not None and clock.now() > turn.run.started + settings.stop_after:
        return Obstacle("gpufleet_upgrade_stop_after has passed")
    if maintenance_record.may_be_under_load(node):
        # The load of a run that was cut off looks like a job, until the drain ends it.
        return None
    if not settings.wait_for_jobs and (busy := turn.occupants().blockers(settings.evict)):
        return Obstacle(turn.busy_with(busy), busy)
    return None


def fleet_nodes(turn: Turn) -> list[Json]:
    """The nodes that the budget counts. One that is being deleted will never be back."""
    return [node for node in turn.client.each(NODES, POOL) if not is_leaving(node)]


def _decide_for_acceptance(turn: Turn, entries: Ledger, nodes: list[Json]) -> Answer:
    """A node that failed is a fault that was found, and must not keep the others from their test."""
    rejected = {name_of(node) for node in nodes if maintenance_record.is_rejected(node)}
    is_in_service = not any(name_of(node) == turn.name and maintenance_record.read(node) for node in nodes)
    if is_in_service and (brake := budget.too_many_rejected(nodes)):
        return brake
    allowed, excused = turn.fleet.upgrade.max_unavailable, rejected - {turn.name}
    return budget.decide(entries, nodes, turn.name, turn.run, turn.work.key, allowed, clock.now(), excused)


def decide(turn: Turn, entries: Ledger, nodes: list[Json]) -> Answer:
    """The budget's answer, unless the driver that the node waits for has failed on another."""
    if turn.work.is_acceptance:
        return _decide_for_acceptance(turn, entries, nodes)
    now = clock.now()
    answer = budget.decide(entries, nodes, turn.name, turn.run, turn.work.key, turn.fleet.upgrade.max_unavailable, now)
    if answer.outcome != "go" or not turn.probe:
        return answer
    passed = [name for name, done in entries["done"].items() if done["run"] == turn.run.id]
    if why := driver_record.unproven(nodes, turn.name, passed):
        return Answer("waiting" if live_slots(entries, now) else "skipped", why)
    return answer


def _try_to_claim(turn: Turn) -> Answer:
    node = turn.node()

    def take(entries: Ledger) -> Answer:
        answer = decide(turn, entries, fleet_nodes(turn))
        if answer.outcome == "go":
            uid = node["metadata"]["uid"]
            entries["slots"][turn.name] = {**ledger.lease(turn.run), "uid": uid, "reason": turn.work.reason}
        return answer

    # A node that another run has in hand is waited for, whatever its state.
    in_hand = turn.name in live_slots(ledger.read(turn.client), clock.now())
    if not in_hand and (found := obstacle(turn, node)):
        return Answer("skipped", found.why)
    return ledger.update(turn.client, take)


def claim(turn: Turn) -> StepResult:
    survey.read_fleet_record(turn.client, turn.fleet)
    if stop := budget.halted(ledger.read(turn.client), turn.run):
        return result(*stop, changed=False)
    for wait in attempts(turn.timeout, 2, waiting_for=f"a maintenance slot for {turn.name}"):
        answer = _try_to_claim(turn)
        if answer.outcome != "waiting":
            break
        wait.update(answer.why)
    return result(answer.outcome, answer.why or "it has a slot", changed=answer.outcome == "go")
