"""What a task predicts in check mode, as typed records. The plan is made of these. No I/O.

A module returns them under `predictions`. They hold names, and never the content of an object.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NotRequired, TypedDict

from .records.ledger_record import Outcome

KEY = "predictions"
WAITS_FOR_UPGRADE = "it waits for the upgrade playbook"

Action = Literal["add", "change", "remove"]
Place = Literal["azure", "node", "cluster", "controller"]
Effect = Literal[
    "erase_disks",
    "format_disks",
    "delete_volume",
    "lose_metrics",
    "delete_pool",
    "reimage",
    "reboot",
    "end_pods",
    "use_budgets",
    "remove_mig_profiles",
    "strand_pods",
    "stop_plugin",
    "cordon",
    "restart_runtime",
    "restart_plugin",
    "restart_pods",
    "bill",
]


class Change(TypedDict):
    """Something that is added, changed or removed. On a node, `kind` is the thing and `name` is the node."""

    type: Literal["change"]
    action: Action
    place: Place
    kind: str
    name: str
    details: list[str]
    needs_turn: NotRequired[bool]


class Disruption(TypedDict):
    """What a change does to running work or to the bill. `name` is a node, a pool or an object."""

    type: Literal["disruption"]
    effect: Effect
    name: str
    details: list[str]
    needs_turn: NotRequired[bool]


class Gap(TypedDict):
    """Something that the run leaves as it is (`skipped`), or that check mode cannot predict (`unknown`)."""

    type: Literal["skipped", "unknown"]
    what: str
    name: str
    reason: str
    needs_turn: NotRequired[bool]
    # A later task of the playbook upgrade takes it up, so it is a gap only in the other playbooks.
    until_upgrade: NotRequired[bool]


class Step(TypedDict):
    """One step of a node's maintenance. `state` is that of the module node_maintenance."""

    type: Literal["step"]
    name: str
    state: str
    outcome: Outcome
    changed: bool
    reason: str
    pods: list[str]
    budgets: list[str]
    # What keeps the node from being emptied.
    blockers: list[str]
    max_unavailable: str


Prediction = Change | Disruption | Gap | Step


def change(action: Action, place: Place, kind: str, name: str, details: Iterable[str] = ()) -> Change:
    return Change(type="change", action=action, place=place, kind=kind, name=name, details=list(details))


def on_node(kind: str, node: str, details: Iterable[str] = (), action: Action = "change") -> Change:
    return change(action, "node", kind, node, details)


def described(kind: str, details: Iterable[str]) -> str:
    """A change in one text, for where the plan says that it is left undone."""
    text = "; ".join(details)
    if text.startswith(f"{kind} "):
        return text
    return f"{kind}: {text}" if text else kind


def disruption(effect: Effect, name: str, details: Iterable[str] = ()) -> Disruption:
    return Disruption(type="disruption", effect=effect, name=name, details=list(details))


def if_any(effect: Effect, name: str, details: Iterable[str]) -> list[Disruption]:
    """The disruption, unless it hits nothing."""
    found = disruption(effect, name, details)
    return [found] if found["details"] else []


def skipped(what: str, name: str, reason: str) -> Gap:
    return Gap(type="skipped", what=what, name=name, reason=reason)


def until_upgrade(what: str, name: str, why: str) -> Gap:
    return {**skipped(what, name, f"{WAITS_FOR_UPGRADE}, since {why}"), "until_upgrade": True}


def unknown(what: str, name: str, reason: str) -> Gap:
    return Gap(type="unknown", what=what, name=name, reason=reason)


def in_turn(predictions: Iterable[Change | Disruption | Gap]) -> list[Change | Disruption | Gap]:
    """Marks what holds only if the node gets its maintenance. A busy node is skipped, and then keeps what it has."""
    marked = [prediction.copy() for prediction in predictions]
    for prediction in marked:
        prediction["needs_turn"] = True
    return marked
