"""The fleet's cluster as Azure has it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .._base.errors import FleetError, not_none
from .._base.text import listed
from .._base.types import Json
from .._clients.azure import container_storage, pool_plan, pools
from .._clients.azure.client import Arm
from .._clients.kube.client import NODES, Client
from .._description import aks_pool, cache
from .._description import pools as described_pools
from .._description.aks_pool import MODE, DesiredPool
from .._description.description import Fleet
from .._description.pools import Pool
from .._model.azure import identity
from .._model.azure.identity import AGENT_POOL
from .._model.kube.objects import has_labels, labels_of, name_of
from .._model.names import POOL
from . import node_os, safeguards, survey

CANARY_TAG = "gpufleet-canary-of"


def azure_name(pool: Pool) -> str:
    return str(not_none(pool.aks)["name"])


def desired_pool(pool: Pool) -> DesiredPool:
    settings = not_none(pool.aks)
    labels = {**aks_pool.own_labels(pool.labels, pool.name), POOL: pool.name}
    guarded = frozenset(settings.get("guarded_labels", ()))
    return DesiredPool(
        azure_name(pool),
        settings["fields"],
        settings["tags"],
        labels,
        aks_pool.own_taints(pool.taints),
        pool.take_over,
        guarded,
    )


def nodes_of(client: Client, name: str) -> list[Json]:
    return list(client.each(NODES, f"{AGENT_POOL}={name}"))


def _fleet_pool(resource: Json) -> str | None:
    """The pool of the fleet that one of Azure's pools is labelled as."""
    labels: dict[str, str] = resource["properties"].get("nodeLabels") or {}
    return labels.get(POOL)


@dataclass(frozen=True)
class Cluster:
    """An AKS cluster. `fleet` has what Azure says of its pools filled in.

    `resource` and `pools` are Azure's own objects, the pools by their names there.
    """

    arm: Arm
    client: Client
    fleet: Fleet
    resource: Json
    pools: dict[str, Json]

    @property
    def location(self) -> str:
        return str(self.resource["location"])

    def pools_in_scope(self) -> list[Pool]:
        """The AKS pools in scope. Azure changes a pool as a whole, so a run for some nodes has none."""
        return [pool for pool in self.fleet.pools if pool.aks and self.fleet.scope.has_whole_pool(pool.name)]

    def canaries_of(self, name: str) -> list[str]:
        return [
            other
            for other, pool in self.pools.items()
            if (pool["properties"].get("tags") or {}).get(CANARY_TAG) == name
        ]

    def _refuse_renaming(self, pool: Pool) -> None:
        """Refuses to tie a pool of the fleet to another pool of Azure than before, or the reverse."""
        name = azure_name(pool)
        earlier = _fleet_pool(self.pools[name]) if name in self.pools else None
        if earlier not in (None, pool.name):
            raise FleetError(
                f"The AKS pool {name} is still in the pool {earlier}. "
                f"Run the teardown playbook with gpufleet_only_pools={earlier} first."
            )
        own = (name, *self.canaries_of(name))
        for other, resource in self.pools.items():
            if other not in own and _fleet_pool(resource) == pool.name:
                raise FleetError(
                    f"Pool {pool.name} is the AKS pool {other}, which cannot be renamed. "
                    f"Describe {name} as a second pool."
                )

    def _check_pool(self, pool: Pool) -> None:
        current = self.pools.get(azure_name(pool))
        if not pool.is_made_in_azure:
            if not current:
                raise FleetError(
                    f"Pool {pool.name}: {self.arm.cluster.title} has no pool {azure_name(pool)}. "
                    f"It has: {listed(self.pools, 20)}."
                )
            return
        if current and current["properties"].get("mode") == "System":
            raise FleetError(
                f"Pool {pool.name} is a system pool of AKS, which must not be tainted or deleted from here. "
                "Set aks: {manage: false}."
            )
        self._refuse_renaming(pool)
        # It raises for a change that Azure cannot make.
        pool_plan.make(current, desired_pool(pool), pool_plan.DISRUPTIONS)
        node_os.check(pool, current)

    def _node_labels(self, pool: Pool) -> list[dict[str, str]]:
        """The labels of each of the pool's nodes, or of its first node if it has none yet."""
        present = [labels_of(node) for node in self.client.each(NODES) if has_labels(node, pool.selector)]
        if present or not pool.aks:
            return present
        return [{**pool.labels, **pool.selector, AGENT_POOL: azure_name(pool)}]

    def _check_disks(self) -> None:
        """Refuses another owner's StorageClass that would take a local cache's disks. Ours follows the description."""
        classes = container_storage.classes(self.client)
        others = [item for item in classes if not container_storage.is_set_from_here(item, classes)]
        if not others:
            return
        for pool in (pool for pool in self.fleet.pools if cache.wanted(pool.cache)):
            node_labels = self._node_labels(pool)
            for item in others:
                if any(container_storage.allows_node(item, labels) for labels in node_labels):
                    raise FleetError(
                        f"Pool {pool.name}: the StorageClass {name_of(item)} lets Azure Container Storage "
                        "take the disks of its local cache. "
                        f"Limit that class with the annotation {container_storage.AFFINITY}, "
                        "or use the backend container_storage."
                    )

    def check(self) -> list[str]:
        """Refuses, before anything is written, whatever would be refused later. Returns warnings."""
        for pool in self.pools_in_scope():
            self._check_pool(pool)
        self._check_disks()
        return safeguards.check(self.arm, self.resource, self.fleet, list(self.client.each(NODES)))


def read(client: Client, fleet: Fleet) -> Cluster:
    arm = Arm(not_none(fleet.aks))
    cluster = arm.running_cluster()
    identity.require_same(cluster, arm.sign_in.subscription_id, list(client.each(NODES)), client.host)
    found = pools.by_name(arm)

    def fill(pool: Pool) -> Pool:
        current = found.get(azure_name(pool)) if pool.aks else None
        if not current:
            return pool
        facts = {path: pool_plan.value_at(current["properties"], path) for path in ("vmSize", MODE, "nodeTaints")}
        return described_pools.on_aks(pool, facts)

    return Cluster(arm, client, replace(fleet, pools=list(map(fill, fleet.pools))), cluster, found)


def described(client: Client, fleet: Fleet) -> Fleet:
    """The fleet with what Azure says of its pools, if it has any there. Another fleet's cluster is refused."""
    fleet.require_description()
    survey.read_fleet_record(client, fleet)
    return read(client, fleet).fleet if fleet.aks else fleet
