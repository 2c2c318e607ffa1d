"""The part of `teardown` that is in Azure."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.azure import container_storage, pool_marks, pools
from ..._clients.kube import dra
from ..._description.aks_pool import DesiredPool
from ..._model import predictions
from ..._model.consent import Kept
from ..._model.kube.objects import full_name, holds_gpu, is_ours, name_of
from ..._model.names import POOL
from ..._model.teardown import Removal, Report
from ..._plan.aks_cluster import Cluster, nodes_of
from . import forecast, gate


def _unmarked(name: str) -> DesiredPool:
    return DesiredPool(name, tags={}, labels={}, taints=[])


@dataclass(frozen=True)
class Plan:
    """The pools to delete, and those that only lose our labels, taints and tags, by their names in Azure."""

    cluster: Cluster
    deleted: list[str]
    released: list[str]
    kept: list[Kept]

    @property
    def has_storage(self) -> bool:
        if not self.cluster.fleet.scope.is_whole_fleet:
            return False
        return any(map(is_ours, container_storage.classes(self.cluster.client)))

    def storage_removals(self) -> list[Removal]:
        if not self.has_storage:
            return []
        lines = container_storage.remove(self.cluster.arm, self.cluster.client, check_mode=True)
        return [Removal(line, predictions.change("remove", "azure", "storage", line)) for line in lines]

    def report(self) -> Report:
        report = Report(kept=self.kept)
        for name in self.deleted:
            change = predictions.change("remove", "azure", forecast.POOL, name)
            report.removed.append(Removal(f"the AKS pool {name}, with its nodes", change))
            count = self.cluster.pools[name]["properties"].get("count") or 0
            report.disruptions.append(predictions.disruption("delete_pool", name, [f"count {count}"]))
        for name in self.released:
            change = predictions.change("change", "azure", forecast.POOL, name, ["remove our labels, taints and tags"])
            report.removed.append(Removal(f"the labels, taints and tags of the AKS pool {name}", change))
        report.disruptions += [predictions.disruption("bill", str(entry.pool), ["it is kept"]) for entry in self.kept]
        return report

    def delete(self) -> None:
        concurrently(lambda name: pools.delete(self.cluster.arm, name), self.deleted, at_once=4)

    def release(self) -> None:
        for name in self.released:
            pools.require_healthy(pools.converge(self.cluster.arm, _unmarked(name), lambda __: ())[0], name)
        if self.has_storage:
            container_storage.remove(self.cluster.arm, self.cluster.client, check_mode=False)


def _pool_label(pool: Json) -> str | None:
    labels: dict[str, str] = pool["properties"].get("nodeLabels") or {}
    return labels.get(POOL)


def ours(cluster: Cluster) -> dict[str, str]:
    """Our pools' names, by their names in Azure.

    A pool with manage: false is never written to. One that has left the description is known by its label.
    """
    described = {pool.aks["name"]: pool.name for pool in cluster.fleet.pools if pool.aks}
    borrowed = [pool.aks["name"] for pool in cluster.fleet.pools if pool.aks and not pool.aks["manage"]]
    candidates = {
        name: pool
        for name, pool in cluster.pools.items()
        if name not in borrowed and pool["properties"].get("mode") != "System"
    }
    return {name: own for name, pool in candidates.items() if (own := _pool_label(pool) or described.get(name))}


def _jobs(cluster: Cluster, name: str) -> list[str]:
    found = concurrently(partial(dra.pods_on, cluster.client), map(name_of, nodes_of(cluster.client, name)))
    return [full_name(pod) for pods in found for pod in pods if holds_gpu(pod) and not is_ours(pod)]


def plan(cluster: Cluster, confirmed: Collection[str]) -> Plan:
    described = [pool.aks["name"] for pool in cluster.fleet.pools if pool.aks]
    result = Plan(cluster, [], [], [])
    for name, own in ours(cluster).items():
        if not cluster.fleet.scope.has_pool(own):
            continue
        if gate.is_taken(cluster.client, own):
            raise FleetError(f"A run is upgrading the pool {own}. Wait for that run to finish, or stop it.")
        # This refuses a record of a later format, before anything is written.
        pool_marks.merge(cluster.pools[name]["properties"], _unmarked(name))
        jobs = _jobs(cluster, name)
        if own in confirmed and not jobs:
            result.deleted.append(name)
            continue
        obstacle = f"{listed(jobs)} holds a GPU there" if jobs else None
        result.kept.append(Kept(f"the AKS pool {name} (still billed)", own, name=own, obstacle=obstacle))
        # Only by its label can a later run find a pool that is not described. A job may depend on the labels.
        if _pool_label(cluster.pools[name]) and name in described and not jobs:
            pools.require_healthy(cluster.pools[name], name)
            result.released.append(name)
    return result
