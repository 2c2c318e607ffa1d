"""The plan's sentences and groups, which the screen and the page share. No I/O."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ..._base.text import listed
from ..._model.predictions import Action, Effect, Place
from .document import Change, Disruption, Gap, Limits, Plan, Turn, is_drained

SIGNS: dict[Action, str] = {"add": "+", "change": "~", "remove": "-"}
EFFECTS: dict[Effect, str] = {
    "erase_disks": "Disks will be erased, with their data",
    "format_disks": "Disks will be formatted",
    "delete_volume": "Volume claims will be deleted",
    "lose_metrics": "Prometheus has no volume, and will lose all its metrics and usage history",
    "delete_pool": "AKS pools will be deleted, with their nodes",
    "reimage": "Azure will drain the nodes of these pools, and may reimage them",
    "reboot": "Nodes will reboot",
    "end_pods": "Pods will be evicted",
    "use_budgets": "Disruption budgets will be used",
    "remove_mig_profiles": "MIG profiles will vanish",
    "strand_pods": "Pods will not be able to start again",
    "stop_plugin": "These pools will lose their device plugin, and start no new GPU pod",
    "cordon": "Nodes will be cordoned briefly",
    "restart_runtime": "The container runtime will restart",
    "restart_plugin": "The device plugin will restart, under a brief cordon",
    "restart_pods": "Pods will restart",
    "bill": "AKS pools will be billed",
}
WILL_FAIL = "Will fail"
FAILED = "The run failed before its end, so this plan lacks whatever comes after the failure."
PARTIAL = "Tags left out some tasks, so a run without them may change more."


@dataclass(frozen=True)
class Group:
    """Changes that differ only in their names."""

    action: Action
    place: Place
    kind: str
    details: tuple[str, ...]
    names: list[str]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _limit_options(limits: Limits) -> list[str]:
    named = {
        "only pools": limits["pools"],
        "only nodes": limits["nodes"],
        "only tags": limits["tags"],
        "without tags": limits["skip_tags"],
    }
    return [f"{label} {listed(names, 3)}" for label, names in named.items() if names]


def failures(plan: Plan) -> list[Gap]:
    """The nodes at which the real run is predicted to fail."""
    turns = (turn for turn in plan["maintenance"] if turn["outcome"] == "failed")
    return [Gap(what="maintenance", name=turn["node"], reason=turn["reason"]) for turn in turns]


def title(plan: Plan) -> str:
    word = {"complete": "Plan", "partial": "Partial plan", "failed": "INCOMPLETE plan"}[plan["status"]]
    if failures(plan):
        word = "PREDICTED TO FAIL. Plan"
    fleet = f" on {plan['fleet']}" if plan["fleet"] else ""
    limits = _limit_options(plan["limits"])
    return f"{word} for {plan['playbook']}{fleet}" + (f" ({'; '.join(limits)})" if limits else "")


def maintained(plan: Plan) -> list[Turn]:
    return list(filter(is_drained, plan["maintenance"]))


def totals(plan: Plan) -> str:
    counts, nodes = plan["counts"], {turn["node"] for turn in maintained(plan)}
    if not plan["changes"] and not nodes:
        return "no change found so far" if plan["status"] == "failed" else "nothing will change"
    parts = [f"{count:,} to {action}" for action, count in counts.items()] if plan["changes"] else []
    if nodes:
        parts.append(f"{counted(len(nodes), 'node')} to drain")
    return ", ".join(parts)


def caveat(plan: Plan) -> str | None:
    if failing := failures(plan):
        nodes = listed((gap["name"] for gap in failing), 1)
        return f"The real run will stop at {nodes}. This plan lists only what happens until then."
    return {"complete": None, "partial": PARTIAL, "failed": FAILED}[plan["status"]]


def order_title(plan: Plan) -> str:
    most = plan["max_unavailable"]
    return f"Nodes will be cordoned and drained in this order, at most {most} at a time"


def grouped(changes: Iterable[Change], with_details: bool = True) -> list[Group]:
    groups: dict[tuple[Action, Place, str, tuple[str, ...]], Group] = {}
    for change in changes:
        key = change["action"], change["place"], change["kind"], tuple(change["details"] if with_details else ())
        groups.setdefault(key, Group(*key, [])).names.append(change["name"])
    return list(groups.values())


def by_effect(plan: Plan) -> dict[Effect, list[Disruption]]:
    found: dict[Effect, list[Disruption]] = {}
    for disruption in plan["disruptions"]:
        found.setdefault(disruption["effect"], []).append(disruption)
    return found


def victims(effect: Effect, entries: list[Disruption]) -> list[str]:
    """What the effect hits, one by one: pods, budgets, disks, profiles, or else the nodes and pools themselves."""
    names_by_detail: dict[str, list[str]] = {}
    for entry in entries:
        for detail in entry["details"]:
            names_by_detail.setdefault(detail, []).append(entry["name"])
    if effect in ("end_pods", "strand_pods", "use_budgets"):
        return list(names_by_detail)
    if effect in ("erase_disks", "format_disks"):
        return [f"{serial} on {entry['name']}" for entry in entries for serial in entry["details"]]
    if effect == "remove_mig_profiles":
        return [f"{profile} on {listed(nodes, 1)}" for profile, nodes in names_by_detail.items()]
    return [entry["name"] + (f" ({listed(entry['details'], 2)})" if entry["details"] else "") for entry in entries]


def effect_title(effect: Effect, entries: list[Disruption]) -> str:
    return f"{EFFECTS[effect]} ({len(victims(effect, entries)):,})"


def _turns_not_taken(plan: Plan) -> list[Gap]:
    return [
        Gap(what=what, name=turn["node"], reason=turn["reason"])
        for turn in plan["maintenance"]
        if not is_drained(turn)
        for what in turn["left"] or ["maintenance"]
    ]


def gap_sections(plan: Plan) -> dict[str, list[Gap]]:
    """By heading, what will not happen or is not known. Only the sections that have something."""
    sections = {
        "Will be left as it is": [*_turns_not_taken(plan), *plan["skipped"]],
        "Cannot be known yet": plan["unknown"],
    }
    return {heading: gaps for heading, gaps in sections.items() if gaps}


def grouped_gaps(gaps: Iterable[Gap]) -> list[tuple[list[str], list[str], str]]:
    """Rows of (things, names, reason). Names that lack the same things for the same reason share a row."""
    things: dict[tuple[str, str], list[str]] = {}
    for gap in gaps:
        things.setdefault((gap["name"], gap["reason"]), []).append(gap["what"])
    names: dict[tuple[tuple[str, ...], str], list[str]] = {}
    for (name, reason), whats in things.items():
        names.setdefault((tuple(dict.fromkeys(whats)), reason), []).append(name)
    return [(list(whats), list(filter(None, found)), reason) for (whats, reason), found in names.items()]
