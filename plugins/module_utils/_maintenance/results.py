"""What a step of a node's maintenance returns. The module node_maintenance documents the keys."""

from __future__ import annotations

from typing import TypedDict, Unpack

from .._model.node.gpus import Process
from .._model.predictions import Prediction
from .._model.records.ledger_record import Outcome


class LostTurn(TypedDict):
    """The end of the turn of a host that left its play."""

    outcome: Outcome
    line: str
    evicted: list[str]


class PhaseDiff(TypedDict):
    """Each side has the node's phase, by its name."""

    before: dict[str, str]
    after: dict[str, str]


class Details(TypedDict, total=False):
    """What only some steps return."""

    evicted: list[str]
    change_done: bool
    since: int
    holders: list[Process]
    gone: bool
    outcomes: dict[str, LostTurn]
    warnings: list[str]
    diff: PhaseDiff
    # In check mode: the disruption budgets of the evicted pods, what keeps the node busy, and the plan's records.
    budgets: list[str]
    blockers: list[str]
    predictions: list[Prediction]


class StepResult(Details):
    changed: bool
    outcome: Outcome
    msg: str


def result(outcome: Outcome, text: str, changed: bool = True, **details: Unpack[Details]) -> StepResult:
    return {"changed": changed, "outcome": outcome, "msg": text, **details}
