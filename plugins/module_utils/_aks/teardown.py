"""The part of `teardown` that is in Azure."""

from __future__ import annotations

from dataclasses import dataclass

from .._azure import container_storage, pools
from .._azure.pool_wish import Wish
from .._common import POOL, FleetError, Json, concurrently
from .._kube.objects import is_ours
from . import gate
from .cluster import CANARY_TAG, Cluster


@dataclass(frozen=True)
class Plan:
    """The pools to delete, and those that only lose our labels, taints and tags, by their names in Azure."""

    cluster: Cluster
    deleted: list[str]
    released: list[str]

    @property
    def has_storage(self) -> bool:
        return not self.cluster.fleet.only_pools and any(map(is_ours, container_storage.classes(self.cluster.client)))

    def lines(self) -> list[str]:
        storage = container_storage.remove(self.cluster.arm, self.cluster.client, check_mode=True) if self.has_storage else []
        return [*(f"the AKS pool {name}, with its nodes" for name in self.deleted), *(f"the marks of the AKS pool {name}" for name in self.released), *storage]

    def warnings(self) -> list[str]:
        names = [self.cluster.pools[name]["properties"]["nodeLabels"][POOL] for name in self.released]
        return [f"The AKS pool {name} stays, and so does its cost. Only a teardown with its name in gpufleet_teardown_confirm deletes it." for name in names]

    def delete(self) -> None:
        concurrently(lambda name: pools.delete(self.cluster.arm, name), self.deleted, at_once=4)

    def release(self) -> None:
        for name in self.released:
            pools.require_sound(pools.converge(self.cluster.arm, Wish(name, tags={}, labels={}, taints=[]), lambda _: ())[0], name)
        if self.has_storage:
            container_storage.remove(self.cluster.arm, self.cluster.client, check_mode=False)


def plan(cluster: Cluster, named: list[str]) -> Plan:
    """A pool that is described with manage: false is never written to. One that has left the description is known by its label."""
    fleet = cluster.fleet
    borrowed = [pool.aks["name"] for pool in fleet.pools if pool.aks and not pool.aks["manage"]]
    described = {pool.aks["name"]: pool.name for pool in fleet.pools if pool.aks}
    deleted, released = [], []
    for name, pool in cluster.pools.items():
        properties: Json = pool["properties"]
        marked = (properties.get("nodeLabels") or {}).get(POOL)
        ours = marked or described.get(name)
        if not ours or name in borrowed or ours not in (fleet.only_pools or [ours]) or properties.get("mode") == "System":
            continue
        if gate.is_taken(cluster.client, ours):
            raise FleetError(f"A run is upgrading the pool {ours}. Wait for it, or end it.")
        if ours in named or CANARY_TAG in (properties.get("tags") or {}):
            deleted.append(name)
        elif marked:
            pools.require_sound(pool, name)
            released.append(name)
    return Plan(cluster, deleted, released)
