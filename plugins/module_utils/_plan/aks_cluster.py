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
from .._model.kube.objects import labels_of, name_of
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


@dataclass(frozen=True)
class Cluster:
    """`fleet` has what Azure says of its pools filled in. `resource` and `pools` are Azure's, the pools by their names there."""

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

    def _check_pool(self, pool: Pool) -> None:
        current = self.pools.get(azure_name(pool))
        if not pool.is_made_in_azure:
            if not current:
                raise FleetError(
                    f"Pool {pool.name}: {self.arm.cluster.title} has no pool {azure_name(pool)}. It has:"
                    f" {listed(self.pools, 20)}."
                )
            return
        if current and current["properties"].get("mode") == "System":
            raise FleetError(
                f"Pool {pool.name} is a system pool of AKS, which must not be tainted or deleted from here. Set aks:"
                " {manage: false}."
            )
        earlier = (current["properties"].get("nodeLabels") or {}).get(POOL, pool.name) if current else pool.name
        if earlier != pool.name:
            raise FleetError(
                f"The AKS pool {azure_name(pool)} is still in the pool {earlier}. Run the teardown playbook with"
                f" gpufleet_only_pools={earlier} first."
            )
        for name, other in self.pools.items():
            if (other["properties"].get("nodeLabels") or {}).get(POOL) == pool.name and name not in (
                azure_name(pool),
                *self.canaries_of(azure_name(pool)),
            ):
                raise FleetError(
                    f"Pool {pool.name} is the AKS pool {name}, which cannot be renamed. Describe {azure_name(pool)} as"
                    " a second pool."
                )
        pool_plan.make(current, desired_pool(pool), pool_plan.DISRUPTIONS)
        node_os.check(pool, current)

    def _check_disks(self) -> None:
        """Our own class follows the description. Another's must keep Azure Container Storage off the disks of a local cache."""
        classes = container_storage.classes(self.client)
        others = [item for item in classes if not container_storage.is_set_from_here(item, classes)]
        for pool in (pool for pool in self.fleet.pools if others and cache.wanted(pool.cache)):
            future = [{**pool.labels, **pool.selector, AGENT_POOL: azure_name(pool)}] if pool.aks else []
            present = [
                labels_of(node) for node in self.client.each(NODES) if pool.selector.items() <= labels_of(node).items()
            ]
            for item in others:
                if any(container_storage.allows_node(item, labels) for labels in present or future):
                    raise FleetError(
                        f"Pool {pool.name}: the StorageClass {name_of(item)} lets Azure Container Storage take the"
                        f" disks of its local cache. Limit that class with the annotation {container_storage.AFFINITY},"
                        " or use the backend container_storage."
                    )

    def check(self) -> list[str]:
        """Whatever would be refused later, before anything is written. Returns warnings."""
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
        return (
            described_pools.on_aks(
                pool, {path: pool_plan.value_at(current["properties"], path) for path in ("vmSize", MODE, "nodeTaints")}
            )
            if current
            else pool
        )

    return Cluster(arm, client, replace(fleet, pools=list(map(fill, fleet.pools))), cluster, found)


def described(client: Client, fleet: Fleet) -> Fleet:
    """With what Azure says of its pools, where it has any. Another fleet's cluster is refused."""
    fleet.require_description()
    survey.read_fleet_record(client, fleet)
    return read(client, fleet).fleet if fleet.aks else fleet
