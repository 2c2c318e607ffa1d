"""The caches of all nodes, through their agents. Every node is planned before one is changed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..._base.errors import FleetError
from ..._base.text import by_reason, listed
from ..._base.threads import on_nodes
from ..._clients.kube import agent, node_job
from ..._clients.kube.client import NODES, Client
from ..._clients.kube.readings import Readings
from ..._model import predictions
from ..._model.kube.objects import is_ready, name_of
from ..._model.node.cache import CachePlan, DesiredCache
from ..._model.predictions import Prediction
from ..._plan.model import PoolPlan

PLAN_SECONDS = 60
MOST_WARNINGS = 10


@dataclass(frozen=True)
class NodeCache:
    """One node's cache: what is asked of it, and what a change does or did."""

    desired: DesiredCache
    # None where the node refused, or could not be asked.
    plan: CachePlan | None = None
    # Why the node cannot have the cache.
    failure: str | None = None
    # Why it could not be asked.
    unread: str | None = None

    @property
    def is_wanted(self) -> bool:
        return self.desired["state"] == "present"

    @property
    def is_due(self) -> bool:
        """Whether the node has work. One that cannot have its cache locks the path, so that no pod fills its disk."""
        if self.plan:
            return self.plan["changed"]
        return self.failure is not None and self.is_wanted


def _failures(caches: dict[str, NodeCache]) -> dict[str, str]:
    return {name: cache.failure for name, cache in caches.items() if cache.failure is not None}


def _refuse_failing_pool(pool: PoolPlan, caches: dict[str, NodeCache]) -> None:
    """Refuses a pool on which no node can have its cache, since then the description is wrong."""
    read = {name: caches[name] for name in pool.nodes if name in caches and caches[name].unread is None}
    failures = _failures(read)
    if read and len(failures) == len(read):
        raise FleetError(f"Pool {pool.name}: no disk was changed. {by_reason(failures)}")


def _refuse_shared_serials(caches: dict[str, NodeCache]) -> None:
    """Refuses to erase a serial number that several nodes have. GCP gives every VM's local disks the same ones."""
    holders = defaultdict(list)
    for name, cache in caches.items():
        if cache.plan and cache.is_wanted:
            for serial in cache.plan["erased"]:
                holders[serial].append(name)
    for serial, names in holders.items():
        if len(names) > 1:
            raise FleetError(
                f"{listed(names)} all have a disk {serial}, so none was erased. "
                "Run on one node at a time, with gpufleet_only_nodes."
            )


def plan(readings: Readings, pools: list[PoolPlan]) -> dict[str, NodeCache]:
    """The cache of each node whose pool describes one."""
    desired = {name: pool.cache for pool in pools if pool.cache for name in pool.nodes}
    ready = {name_of(node) for node in readings.client.each(NODES) if is_ready(node)} if desired else set()

    def ask(name: str) -> NodeCache:
        cache = NodeCache(desired[name])
        if name not in ready or not readings.reaches(name):
            return replace(cache, unread="no node agent runs there")
        try:
            return replace(cache, plan=readings.ask(name, "cache plan", cache.desired, PLAN_SECONDS))
        except agent.NodeFailure as error:
            return replace(cache, failure=str(error))
        except FleetError as error:
            return replace(cache, unread=str(error))

    caches = dict(zip(desired, on_nodes(ask, desired), strict=True))
    for pool in pools:
        _refuse_failing_pool(pool, caches)
    _refuse_shared_serials(caches)
    return caches


def change(client: Client, caches: dict[str, NodeCache], patience: float) -> dict[str, NodeCache]:
    """Carries out the plans, and returns what came of them.

    One bad node does not stop the fleet, since verify reports it. But a removal must not pass unfinished.
    """

    def run(name: str) -> NodeCache:
        cache = caches[name]
        if cache.failure is not None:
            node_job.run(client, name, "cache", patience, wish=cache.desired, step="guard")
            return cache
        return replace(cache, plan=node_job.run(client, name, "cache", patience, wish=cache.desired, step="change"))

    done, failures = node_job.on_each([name for name, cache in caches.items() if cache.is_due], run)
    if staying := {name: reason for name, reason in failures.items() if not caches[name].is_wanted}:
        raise FleetError(f"The cache could not be removed. {by_reason(staying)}")
    failed = {name: replace(caches[name], failure=reason) for name, reason in failures.items()}
    return caches | done | failed


def _steps(cache: NodeCache, planned: CachePlan) -> list[str]:
    steps = []
    if planned["erased"]:
        steps.append(f"erase {', '.join(planned['erased'])}")
    if planned["formatted"]:
        steps.append(f"format {', '.join(planned['formatted'])}")
    if cache.is_wanted:
        verb = "update the folders of" if planned["mounted"] and not planned["formatted"] else "mount"
        steps.append(f"{verb} {cache.desired['path']}")
    return steps or ["remove the node's record of the cache"]


def lines(caches: dict[str, NodeCache]) -> list[str]:
    """One line for each node that changes."""
    return [
        f"{name}: {'; '.join(_steps(cache, cache.plan))}"
        for name, cache in caches.items()
        if cache.plan and cache.plan["changed"] and cache.failure is None
    ]


def _predict_change(name: str, cache: NodeCache, planned: CachePlan) -> Iterator[Prediction]:
    action: predictions.Action = "change" if planned["mounted"] else "add"
    yield predictions.on_node("cache", name, [cache.desired["path"]], action if cache.is_wanted else "remove")
    yield from predictions.if_any("erase_disks", name, planned["erased"])
    yield from predictions.if_any("format_disks", name, planned["formatted"])


def predict(caches: dict[str, NodeCache]) -> Iterator[Prediction]:
    for name, cache in caches.items():
        if cache.unread is not None:
            yield predictions.unknown("cache and its disks", name, cache.unread)
        elif cache.failure is not None:
            yield predictions.skipped("cache", name, cache.failure)
        elif cache.plan and cache.plan["changed"]:
            yield from _predict_change(name, cache, cache.plan)


def warnings(caches: dict[str, NodeCache]) -> list[str]:
    nodes_by_warning = defaultdict(list)
    for name, cache in caches.items():
        if cache.plan:
            for warning in cache.plan.get("warnings", []):
                nodes_by_warning[warning].append(name)
    found = [f"{listed(names)}: {warning}" for warning, names in nodes_by_warning.items()][:MOST_WARNINGS]
    if unread := {name: cache.unread for name, cache in caches.items() if cache.unread is not None}:
        found.append(f"The cache cannot be planned yet. {by_reason(unread)}")
    if failures := _failures(caches):
        found.append(f"The cache is not as described. {by_reason(failures)}")
    return found
