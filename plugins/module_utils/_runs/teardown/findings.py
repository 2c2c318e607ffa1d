"""What teardown reads, and what it refuses, before its first write."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._capabilities.aks import teardown as aks
from ..._capabilities.cache import teardown as cache
from ..._capabilities.pools import teardown as pools
from ..._clients.kube import apply
from ..._clients.kube.client import NODES, Client
from ..._description.description import Fleet
from ..._maintenance import teardown_guard
from ..._model import consent
from ..._model.consent import Consent
from ..._model.kube.objects import annotations_of, is_leaving, labels_of, name_of
from ..._model.names import POOL
from ..._model.records import operator_record
from ..._model.records.fleet_record import FleetRecord
from ..._plan import aks_cluster, formats, gpu_operator, survey
from . import agents, object_plan


@dataclass(frozen=True)
class Findings:
    """The cluster as the run found it."""

    client: Client
    fleet: Fleet
    record: FleetRecord
    consent: Consent
    azure: aks_cluster.Cluster | None
    # Our objects and our nodes, as far as they are in scope.
    items: list[Json]
    nodes: list[Json]
    # By node. It lacks those that have left their pool.
    pool_of: dict[str, str]
    cache_claims: set[str]

    def delete(self, items: list[Json]) -> None:
        concurrently(lambda item: self.client.delete(self.client.path_of(item)), items)


def _known_pools(fleet: Fleet, record: FleetRecord, azure: aks_cluster.Cluster | None) -> list[str]:
    in_azure = aks.ours(azure).values() if azure else ()
    return sorted({*record.get("pools", {}), *(pool.name for pool in fleet.pools), *in_azure})


def _refuse_azure_pools(fleet: Fleet, record: FleetRecord) -> None:
    recorded = record.get("pools", {})
    if names := [name for name, pool in recorded.items() if pool.get("aks") and fleet.scope.has_pool(name)]:
        raise FleetError(f"The pool {listed(names)} is defined in Azure, and gpufleet_aks is missing. Set it.")


def _pools_by_node(client: Client, items: list[Json], nodes: list[Json]) -> dict[str, str]:
    # A node that joined after the last run has no label of ours, and its agent may have given it a layout and a cache.
    by_agent = agents.started(client) | agents.pools_by_node(items)
    by_label = {name_of(node): labels_of(node)[POOL] for node in nodes if POOL in labels_of(node)}
    return by_agent | by_label


def _has_our_state(node: Json) -> bool:
    return pools.has_our_state(node) or operator_record.RECORD in annotations_of(node)


def read(client: Client, fleet: Fleet, kinds: Sequence[str]) -> Findings:
    record, scope = survey.read_fleet_record(client, fleet), fleet.scope
    if scope.limits_nodes:
        raise FleetError(
            "Teardown works on whole pools. "
            "Use gpufleet_only_pools, or take the node out of the pool's selector and run site."
        )
    azure = aks_cluster.read(client, fleet) if fleet.aks else None
    known_pools = _known_pools(fleet, record, azure)
    scope.check_pools(known_pools)
    confirmed = consent.read(fleet.teardown_confirm, fleet.name, known_pools)
    if not azure:
        _refuse_azure_pools(fleet, record)

    labelled = apply.find_ours(client, kinds, {})
    our_items = [item for item in labelled if object_plan.is_the_fleets(item) and not is_leaving(item)]
    all_nodes = list(client.each(NODES))
    formats.refuse_later(client, all_nodes, gpu_operator.detect(client))

    pool_of = _pools_by_node(client, our_items, all_nodes)
    our_nodes = [node for node in all_nodes if name_of(node) in pool_of or _has_our_state(node)]
    nodes = [node for node in our_nodes if scope.has_pool(pool_of.get(name_of(node)))]
    teardown_guard.await_other_runs(client, set(map(name_of, nodes)), scope.is_whole_fleet)
    items = [item for item in our_items if scope.has_pool(labels_of(item).get(POOL))]
    return Findings(client, fleet, record, confirmed, azure, items, nodes, pool_of, cache.claims_among(our_items))
