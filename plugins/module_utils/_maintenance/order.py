"""The order of a roll-out, and what a drain would disturb on each node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, dataclass

from .._base.errors import FleetError
from .._base.text import listed, suggestion
from .._base.threads import on_nodes
from .._base.types import Json, ModuleResult
from .._clients.kube import gpu_history
from .._clients.kube.client import NODES, PODS, UNFINISHED, Client
from .._description.description import Fleet
from .._model.kube.objects import full_name, has_labels, is_ready, labels_of, name_of
from .._model.names import POOL
from .._model.records import maintenance_record
from .._model.records.gpu_history import last_tests
from .._model.work import Work
from .._plan import survey
from . import drain, occupants
from .occupants import DrainScope, PodChanges


@dataclass(frozen=True)
class Entry:
    """One node of a roll-out."""

    node: str
    # Where unfinished work resumes.
    phase: maintenance_record.Phase | None
    # Why the node will be skipped.
    obstacle: str | None
    pods: list[str]
    jobs: int
    processes: list[str]
    budgets: list[str]

    @property
    def state(self) -> str:
        if self.obstacle:
            return f"left out, since {self.obstacle}"
        if self.phase:
            return f"resumes from {self.phase}"
        return "busy" if self.jobs or self.processes else "idle"

    @property
    def line(self) -> str:
        lists = {"pods": self.pods, "processes": self.processes, "budgets": self.budgets}
        parts = [f"{title} {listed(names, 10)}" for title, names in lists.items() if names]
        return f"{self.node}: {'; '.join([self.state, *parts])}"


def _is_in_scope(fleet: Fleet, node: Json) -> bool:
    described = (pool.name for pool in fleet.pools if has_labels(node, pool.selector))
    return fleet.scope.has_node(name_of(node), next(described, labels_of(node).get(POOL, "")))


def _choose(found: survey.Survey, names: list[str] | None, work: Work) -> list[Json]:
    """The nodes in scope. Of those, a list of names leaves only the named ones and the ones with unfinished work."""
    fleet, nodes = found.fleet, {name_of(node): node for node in found.nodes}
    in_scope = [node for pool in fleet.pools for node in found.nodes_in_scope(pool)]
    if names is None and work.is_acceptance and not fleet.pools and fleet.scope.limits_nodes:
        # It must open what quarantine, which needs no description, has closed.
        marked = [name for name, node in nodes.items() if POOL in labels_of(node)]
        fleet.scope.check_nodes(marked)
        return [nodes[name] for name in marked if _is_in_scope(fleet, nodes[name])]
    if names is None:
        fleet.require_description()
        found.check_scope(fleet.pools)
        return list({name_of(node): node for node in in_scope}.values())
    # The names of our own plan were read from the cluster, so one that is unknown has left it since.
    if work.named and (unknown := next((name for name in names if name not in nodes), None)):
        raise FleetError(f"The cluster has no node {unknown}. {suggestion(unknown, nodes)}")
    chosen = {name for name in names if name in nodes and _is_in_scope(fleet, nodes[name])}
    unfinished = {name_of(node) for node in in_scope if work.owns(node)}
    return [nodes[name] for name in chosen | unfinished]


def _pods_by_node(client: Client, names: Collection[str]) -> dict[str, list[Json]]:
    pods: dict[str, list[Json]] = defaultdict(list)
    for pod in client.each(PODS, fields=UNFINISHED):
        if pod["spec"].get("nodeName") in names:
            pods[pod["spec"]["nodeName"]].append(pod)
    return pods


def plan(
    client: Client,
    fleet: Fleet,
    names: list[str] | None,
    work: Work,
    scope: DrainScope,
    drain_all: list[str],
    predicted: PodChanges,
) -> ModuleResult:
    found = survey.Survey(fleet, survey.read_fleet_record(client, fleet), list(client.each(NODES)), [])
    nodes = {name_of(node): node for node in _choose(found, names, work)}
    pods = _pods_by_node(client, nodes) if nodes else {}
    budgets = drain.read_budgets(client)
    # A run that has no time for every node goes on where the last one ended.
    tested_at = last_tests(gpu_history.read(client)) if work.is_acceptance else {}

    def entry_of(name: str) -> Entry:
        node = nodes[name]
        node_scope = "all" if name in drain_all else scope
        present = occupants.as_far_as_known(client, node, node_scope, pods.get(name, []), predicted)
        return Entry(
            node=name,
            phase=maintenance_record.phase_of(node) if work.owns(node) else None,
            obstacle=work.obstacle(node),
            pods=sorted(map(full_name, present.pods)),
            jobs=len(present.jobs),
            processes=present.processes,
            budgets=sorted({guard for pod in present.pods for guard in drain.budgets_of(pod, budgets)}),
        )

    def rank(entry: Entry) -> tuple[bool, bool, bool, int, int, str]:
        # A node with a recorded phase holds part of the budget, so nothing else could start before it.
        load = entry.jobs + len(entry.processes)
        is_down = not is_ready(nodes[entry.node])
        return bool(entry.obstacle), not entry.phase, is_down, load, tested_at.get(entry.node, 0), entry.node

    entries = sorted(on_nodes(entry_of, nodes), key=rank)
    return {
        "order": [entry.node for entry in entries],
        "nodes": list(map(asdict, entries)),
        "lines": [entry.line for entry in entries],
        "context": client.credentials.context,
    }
