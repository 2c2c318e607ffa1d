"""The caches of all nodes, through their agents. Every node is planned before one is changed."""

from __future__ import annotations

from collections import defaultdict

from .._common import FleetError, Json, by_reason, concurrently, listed
from .._kube import agent, node_job
from .._kube.client import NODES, Client
from .._kube.objects import is_ready, name_of

PLAN_SECONDS = 60


def _plan(client: Client, pod: Json, wish: Json) -> Json:
    try:
        return agent.ask(client, pod, "cache plan", wish, PLAN_SECONDS)
    except agent.NodeFailure as error:
        return {"failure": str(error)}
    except FleetError as error:
        return {"unread": str(error)}


def _line(name: str, wish: Json, result: Json) -> str:
    steps = [f"{verb} {', '.join(result[key])}" for key, verb in (("erased", "erase"), ("formatted", "format")) if result[key]]
    if wish["state"] == "present":
        steps.append(f"{'update the folders of' if result['mounted'] and not result['formatted'] else 'mount'} {wish['path']}")
    return f"{name}: {'; '.join(steps) or 'forget the cache'}"


def plan(client: Client, pools: list[Json]) -> tuple[dict[str, Json], list[str]]:
    """By node, with its wish; and the warnings. A pool on which no node can have its cache is a wrong description."""
    agents, ready = agent.find(client), {name_of(node) for node in client.each(NODES) if is_ready(node)}
    wishes = {name: pool["cache"] for pool in pools if pool["cache"] for name in pool["nodes"]}

    def ask(name: str) -> Json:
        return {**(_plan(client, agents[name], wishes[name]) if name in agents and name in ready else {"unread": "no agent runs there"}), "wish": wishes[name]}

    plans = dict(zip(wishes, concurrently(ask, wishes), strict=True))
    for pool in pools:
        read = {name: plans[name] for name in pool["nodes"] if name in plans and "unread" not in plans[name]}
        if read and all("failure" in entry for entry in read.values()):
            raise FleetError(f"Pool {pool['name']}: no disk was changed. {by_reason({name: entry['failure'] for name, entry in read.items()})}")
    unread = {name: entry["unread"] for name, entry in plans.items() if "unread" in entry}
    failed = {name: entry["failure"] for name, entry in plans.items() if "failure" in entry}
    notes = defaultdict(list)
    for name, entry in plans.items():
        for warning in entry.get("warnings", []):
            notes[warning].append(name)
    warnings = [f"{listed(names)}: {warning}" for warning, names in list(notes.items())[:10]]
    warnings += [f"{text} {by_reason(reasons)}" for text, reasons in (("The cache cannot be planned yet.", unread), ("No cache is made.", failed)) if reasons]
    return {name: entry for name, entry in plans.items() if entry.get("changed")}, warnings


def change(client: Client, plans: dict[str, Json], patience: float) -> dict[str, Json]:
    def run(name: str) -> Json:
        return {**plans[name], **node_job.run(client, name, "cache", patience, wish=plans[name]["wish"])}

    return node_job.on_each(plans, run, "The cache could not be changed.")


def lines(results: dict[str, Json]) -> list[str]:
    return [_line(name, result["wish"], result) for name, result in results.items()]
