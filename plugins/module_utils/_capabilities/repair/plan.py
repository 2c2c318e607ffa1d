"""The start of `repair`: the evidence of all named nodes, what each needs, and the brake on many that fail alike."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, TypedDict

from ..._base import clock
from ..._base.reports import printable
from ..._base.text import listed
from ..._base.threads import on_nodes
from ..._clients.kube import gpu_history
from ..._clients.kube.client import NODES, Client
from ..._description.description import Fleet
from ..._maintenance import budget
from ..._model.kube.objects import name_of
from ..._model.names import POOL
from ..._model.records import maintenance_record
from . import bundle, decision, ladder, named_nodes, new_nodes, replacement
from .case import Case
from .decision import Action, Decision

# The brake allows the greater of these.
MOST_ALIKE = 2
MOST_ALIKE_SHARE = "10%"
IN_A_TURN: tuple[Action, ...] = ("reset", "reboot", "replace", "test")
VERDICTS: tuple[Action, ...] = ("service", "confirm")

INTENTS = {
    "reset": "to be reset",
    "reboot": "to be rebooted",
    "replace": "to be replaced",
    "resume": "to be replaced",
    "test": "to be tested",
    "service": "to be kept cordoned",
    "confirm": "to be kept cordoned",
    "skip": "left alone",
    "none": "left alone",
}


class Entry(TypedDict):
    """What is planned for one node. `resume` is a replacement whose old machine is gone, or going."""

    action: Action | Literal["resume"]
    msg: str
    bundle: str | None
    ticket: str | None


class Plan(TypedDict):
    changed: bool
    entries: dict[str, Entry]
    # The nodes that get a turn, and those of them that all pods must leave.
    nodes: list[str]
    drain_all: list[str]
    lines: list[str]


def _most_alike(client: Client, fleet: Fleet) -> int:
    size = len(list(client.each(NODES, POOL)))
    if fleet.incidents.max_alike:
        return budget.allowance(fleet.incidents.max_alike, size)
    return max(MOST_ALIKE, budget.allowance(MOST_ALIKE_SHARE, size))


def _would_disturb(case: Case, verdict: Decision) -> bool:
    if verdict.action in VERDICTS:
        return not maintenance_record.is_quarantined(case.evidence.node)
    return verdict.action in IN_A_TURN and not decision.is_unfinished(case.evidence)


def _braked(case: Case, by_kind: dict[str, set[str]], most: int) -> Decision:
    verdict = case.decide()
    common = [kind for fault in verdict.faults for kind in fault.kinds if len(by_kind[kind]) > most]
    if not common or not _would_disturb(case, verdict):
        return verdict
    alike = sorted(by_kind[common[0]])
    why = (
        f"{len(alike)} nodes have had {common[0]} within a day ({listed(alike)}), which points to a common cause, "
        f"such as a driver or a job. To go on anyway, set gpufleet_repair_max_alike={len(alike)}"
    )
    return replace(verdict, action="skip", why=why)


def _decisions(client: Client, fleet: Fleet, cases: list[Case]) -> dict[str, Decision]:
    if not cases:
        return {}
    by_kind = ladder.nodes_by_kind(cases[0].history, {case.name: case.faults for case in cases}, clock.now())
    most = _most_alike(client, fleet)
    return {case.name: _braked(case, by_kind, most) for case in cases}


def _gets_a_turn(case: Case, verdict: Decision) -> bool:
    return verdict.action in IN_A_TURN or (verdict.action in VERDICTS and decision.is_unfinished(case.evidence))


def _entry(action: Action | Literal["resume"], msg: str, taken: bundle.Bundle | None) -> Entry:
    if not taken:
        return Entry(action=action, msg=msg, bundle=None, ticket=None)
    return Entry(action=action, msg=msg, bundle=taken["path"], ticket=taken["ticket"])


def _check_replacements(client: Client, fleet: Fleet, cases: list[Case], resumed: list[str], check_mode: bool) -> None:
    """No more machines are deleted until the earlier ones are replaced. Their pool may be Failed until then."""
    if not cases or (resumed and check_mode):
        return
    for old in resumed:
        new_nodes.await_closed(client, fleet, old)
    for case in cases:
        replacement.check(client, fleet, case.evidence.node)


def make(client: Client, fleet: Fleet, check_mode: bool) -> Plan:
    """A node whose hardware must go is closed here, since that needs neither a slot nor a drain."""
    resumed = new_nodes.under_way(client, fleet)
    nodes = [node for node in named_nodes.read(client, fleet, may_be_gone=resumed) if name_of(node) not in resumed]
    history = gpu_history.read(client)
    cases = on_nodes(lambda node: Case.read(client, fleet, node, history), nodes)
    verdicts = _decisions(client, fleet, cases)
    in_turn = [case for case in cases if _gets_a_turn(case, verdicts[case.name])]
    to_close = [case for case in cases if verdicts[case.name].action in (*VERDICTS, "replace")]
    to_replace = [case for case in cases if verdicts[case.name].action == "replace"]

    closed = [case.close(verdicts[case.name], check_mode) for case in to_close]
    faulty = [case.evidence.node for case in cases if case.faults]
    bundles = {} if check_mode else bundle.take(client, fleet, faulty)
    _check_replacements(client, fleet, to_replace, resumed, check_mode)

    entries = {name: _entry("resume", "its replacement has begun", None) for name in resumed}
    for name, verdict in verdicts.items():
        entries[name] = _entry(verdict.action, verdict.why, bundles.get(name))
    return {
        "changed": any(closed),
        "entries": entries,
        "lines": [
            f"{name}: {INTENTS[entry['action']]}: {printable(entry['msg'], 500)}" for name, entry in entries.items()
        ],
        "nodes": [case.name for case in in_turn],
        "drain_all": [case.name for case in in_turn if verdicts[case.name].action in ("reboot", "replace")],
    }
