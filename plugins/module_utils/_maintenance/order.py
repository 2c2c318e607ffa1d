"""The order of a roll-out, and what is at stake on each node."""

from __future__ import annotations

from collections import defaultdict

from .._common import FleetError, Json, listed, suggestion
from .._fleet import survey
from .._fleet.description import Fleet
from .._kube.client import NODES, PODS, UNFINISHED, Client
from .._kube.objects import full_name, is_ready, name_of
from . import drain, record


def _line(entry: Json) -> str:
    parts = [f"resumes from {entry['phase']}" if entry["phase"] else "busy" if entry["jobs"] else "idle"]
    parts += [f"{key} {listed(entry[key], 10)}" for key in ("pods", "budgets") if entry[key]]
    return f"{entry['node']}: {'; '.join(parts)}"


def plan(client: Client, fleet: Fleet, names: list[str] | None, reason: str, scope: str, drain_all: list[str]) -> Json:
    found = survey.Survey(fleet, survey.read_fleet_record(client, fleet), list(client.each(NODES)), [])
    nodes = {name_of(node): node for node in found.nodes}
    if names is None:
        fleet.require_description()
        found.check_reach(fleet.pools)
        names = [name_of(node) for pool in fleet.pools for node in found.reached(pool)]
    reached = [node for pool in fleet.pools for node in found.reached(pool)]
    names = [*names, *(name_of(node) for node in reached if record.of(node).get("reason") == reason)]
    if unknown := next((name for name in names if name not in nodes), None):
        raise FleetError(f"The cluster has no node {unknown}. {suggestion(unknown, nodes)}")
    pods: dict[str, list[Json]] = defaultdict(list)
    for pod in client.each(PODS, fields=UNFINISHED) if names else ():
        host = pod["spec"].get("nodeName")
        pods[host] += drain.at_stake([pod], "all" if host in drain_all else scope)
    budgets = drain.read_budgets(client)

    def entry_of(name: str) -> Json:
        earlier = record.of(nodes[name])
        return {
            "node": name,
            "phase": earlier["phase"] if earlier.get("reason") == reason else None,
            "pods": sorted(map(full_name, pods[name])),
            "jobs": sum(map(drain.is_job, pods[name])),
            "budgets": sorted({guard for pod in pods[name] for guard in drain.budgets_of(pod, budgets)}),
        }

    # A node with a recorded phase holds part of the budget, so nothing else could start before it.
    entries = sorted(map(entry_of, set(names)), key=lambda entry: (not entry["phase"], not is_ready(nodes[entry["node"]]), entry["jobs"], entry["node"]))
    return {"order": [entry["node"] for entry in entries], "nodes": entries, "lines": list(map(_line, entries)), "context": client.credentials.context}
