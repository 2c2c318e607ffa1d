"""plan.json: its types, and how the predictions of a run's tasks become it. No I/O."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, TypedDict, get_args

from ..._base.types import ModuleResult
from ..._model import predictions
from ..._model.predictions import Action, Effect, Place, Prediction
from ..._model.records.ledger_record import Outcome

# The kind of a change that its task has not described.
UNDESCRIBED = "task"

# `partial`: tags left out some tasks. `failed`: the run ended early.
Status = Literal["complete", "partial", "failed"]


class TaskRecord(TypedDict):
    """What one task has predicted."""

    task: str
    predictions: list[Prediction]
    warnings: list[str]


class Limits(TypedDict):
    """What narrowed the run. Each is empty where it did not."""

    pools: list[str]
    nodes: list[str]
    tags: list[str]
    skip_tags: list[str]


class Heading(TypedDict):
    """What is known of a run as it starts."""

    playbook: str
    fleet: str | None
    time: str
    limits: Limits
    # The user's own file of tasks, in maintain.
    maintenance_tasks: str | None


class Change(TypedDict):
    action: Action
    place: Place
    kind: str
    name: str
    details: list[str]
    # The tasks that predict it.
    tasks: list[str]


class Turn(TypedDict):
    """One node's maintenance. With an outcome other than `done`, `reason` says why."""

    node: str
    outcome: Outcome
    reason: str
    cordon: bool
    reboot: bool
    pods: list[str]
    budgets: list[str]
    # What keeps the node from being emptied: the jobs on a busy node, or those of `pods` whose eviction is refused.
    blockers: list[str]
    # The changes that the node does not get.
    left: list[str]


class Disruption(TypedDict):
    effect: Effect
    name: str
    details: list[str]


class Gap(TypedDict):
    what: str
    name: str
    reason: str


class Plan(Heading):
    format: int
    status: Status
    changed: bool
    counts: dict[Action, int]
    max_unavailable: str | None
    changes: list[Change]
    maintenance: list[Turn]
    disruptions: list[Disruption]
    skipped: list[Gap]
    unknown: list[Gap]
    warnings: list[str]


def _predicts_change(prediction: Prediction) -> bool:
    return prediction["changed"] if prediction["type"] == "step" else prediction["type"] == "change"


def record_of(task: str, result: ModuleResult) -> TaskRecord:
    """A task that reports a change and does not describe it is listed by its name, so that none is ever missing."""
    found: list[Prediction] = list(result.get(predictions.KEY, []))
    if result.get("changed") and not any(map(_predicts_change, found)):
        found.append(predictions.change("change", "controller", UNDESCRIBED, task))
    return TaskRecord(task=task, predictions=found, warnings=list(result.get("warnings", [])))


def _union(earlier: list[str], later: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([*earlier, *later]))


def _take_step(turn: Turn, step: predictions.Step) -> None:
    turn["cordon"] |= step["changed"]
    turn["reboot"] |= step["state"] == "rebooted"
    turn["pods"] = _union(turn["pods"], step["pods"])
    turn["budgets"] = _union(turn["budgets"], step["budgets"])
    turn["blockers"] = _union(turn["blockers"], step["blockers"])
    if step["outcome"] != "go":
        turn["outcome"] = step["outcome"]
        turn["reason"] = "" if step["outcome"] == "done" else step["reason"]


def _turns(steps: list[predictions.Step]) -> list[Turn]:
    """The turns, in the order of their claims. In site a node can have two: for its driver and for its layout."""
    turns: list[Turn] = []
    latest: dict[str, Turn] = {}
    for step in steps:
        name = step["name"]
        if name not in latest or latest[name]["outcome"] == "done" or step["state"] == "claimed":
            # It keeps this outcome only if the run ends in the middle of the turn.
            latest[name] = Turn(
                node=name,
                outcome="go",
                reason="",
                cordon=False,
                reboot=False,
                pods=[],
                budgets=[],
                blockers=[],
                left=[],
            )
            turns.append(latest[name])
        _take_step(latest[name], step)
    return turns


def goes_ahead(turn: Turn) -> bool:
    return turn["outcome"] in ("go", "done")


def is_drained(turn: Turn) -> bool:
    """A turn that fails has cordoned its node, and has evicted the pods that it could."""
    return goes_ahead(turn) or turn["outcome"] == "failed"


def _note_what_is_left(turns: list[Turn], found: Iterable[Prediction], playbook: str) -> None:
    """Gives each turn that is not taken the changes that needed it."""
    pending: dict[str, list[str]] = {}
    for change in found:
        if change["type"] == "change" and change.get("needs_turn"):
            pending.setdefault(change["name"], []).append(predictions.described(change["kind"], change["details"]))
    for turn in turns:
        if not goes_ahead(turn):
            turn["left"] = _union([], pending.get(turn["node"], []))
        # site neither waits for jobs nor evicts them.
        if playbook == "site" and turn["outcome"] == "skipped" and turn["blockers"]:
            turn["reason"] = f"{predictions.WAITS_FOR_UPGRADE}, since {turn['reason']}"


@dataclass
class _Merged:
    """The predictions without repeats. Check mode writes nothing, so two tasks can predict the same change."""

    changes: dict[tuple[Action, Place, str, str], Change] = field(default_factory=dict)
    disruptions: dict[tuple[Effect, str], Disruption] = field(default_factory=dict)
    skipped: dict[tuple[str, str], Gap] = field(default_factory=dict)
    unknown: dict[tuple[str, str], Gap] = field(default_factory=dict)

    def _add_change(self, task: str, found: predictions.Change) -> None:
        action, place, kind, name = key = found["action"], found["place"], found["kind"], found["name"]
        new = Change(action=action, place=place, kind=kind, name=name, details=[], tasks=[])
        change = self.changes.setdefault(key, new)
        change["details"] = _union(change["details"], found["details"])
        change["tasks"] = _union(change["tasks"], [task])

    def _add_disruption(self, found: predictions.Disruption) -> None:
        effect, name = key = found["effect"], found["name"]
        disruption = self.disruptions.setdefault(key, Disruption(effect=effect, name=name, details=[]))
        disruption["details"] = _union(disruption["details"], found["details"])

    def add(self, task: str, found: predictions.Change | predictions.Disruption | predictions.Gap) -> None:
        if found["type"] == "change":
            self._add_change(task, found)
        elif found["type"] == "disruption":
            self._add_disruption(found)
        else:
            gaps = self.skipped if found["type"] == "skipped" else self.unknown
            gap = Gap(what=found["what"], name=found["name"], reason=found["reason"])
            gaps.setdefault((gap["what"], gap["name"]), gap)

    def add_turn(self, turn: Turn, own_tasks: str | None) -> None:
        node, task = turn["node"], "Run the tasks"
        evicted = [pod for pod in turn["pods"] if pod not in turn["blockers"]]
        for disruption in (
            *([predictions.disruption("reboot", node)] if turn["reboot"] else []),
            *predictions.if_any("end_pods", node, evicted),
            *predictions.if_any("use_budgets", node, turn["budgets"] if evicted else []),
        ):
            self.add(task, disruption)
        if own_tasks:
            self.add(task, predictions.on_node("your tasks", node, [own_tasks]))
            self.add(task, predictions.unknown("what your tasks change", node, "read their own output, above"))


def _status(limits: Limits, has_ended: bool) -> Status:
    if not has_ended:
        return "failed"
    return "partial" if limits["tags"] or limits["skip_tags"] else "complete"


def _holds(prediction: Prediction, playbook: str, changing: set[str]) -> bool:
    """Whether what a task has predicted still holds at the run's end."""
    if prediction.get("needs_turn"):
        return prediction["name"] in changing
    return not (prediction.get("until_upgrade") and playbook == "upgrade")


def _in_order(changes: Iterable[Change]) -> list[Change]:
    actions, places = get_args(Action), get_args(Place)
    return sorted(changes, key=lambda change: (actions.index(change["action"]), places.index(change["place"])))


def build(heading: Heading, records: list[TaskRecord], has_ended: bool) -> Plan:
    found = [(record["task"], prediction) for record in records for prediction in record["predictions"]]
    steps = [prediction for __, prediction in found if prediction["type"] == "step"]
    turns = _turns(steps)
    # A turn that resumes after its change only checks the node, and pauses nothing.
    paused = {step["name"] for step in steps if step["state"] == "paused"}
    changing = {turn["node"] for turn in turns if goes_ahead(turn)} & paused

    merged = _Merged()
    for task, prediction in found:
        if prediction["type"] != "step" and _holds(prediction, heading["playbook"], changing):
            merged.add(task, prediction)
    _note_what_is_left(turns, (prediction for __, prediction in found), heading["playbook"])
    for turn in filter(is_drained, turns):
        merged.add_turn(turn, heading["maintenance_tasks"] if turn["node"] in changing else None)
        turn["reboot"] = ("reboot", turn["node"]) in merged.disruptions

    changes, effects = _in_order(merged.changes.values()), get_args(Effect)
    return {
        "format": 1,
        **heading,
        "status": _status(heading["limits"], has_ended),
        "changed": bool(changes) or any(turn["cordon"] for turn in turns),
        "counts": {action: sum(change["action"] == action for change in changes) for action in get_args(Action)},
        "max_unavailable": steps[0]["max_unavailable"] if steps else None,
        "changes": changes,
        "maintenance": turns,
        "disruptions": sorted(merged.disruptions.values(), key=lambda entry: effects.index(entry["effect"])),
        "skipped": list(merged.skipped.values()),
        "unknown": list(merged.unknown.values()),
        "warnings": _union([], (warning for record in records for warning in record["warnings"])),
    }
