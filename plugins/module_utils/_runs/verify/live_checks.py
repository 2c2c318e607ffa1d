"""The checks that ask the cluster or Azure, in the order in which a report has them.

They are saved with the evidence as they came out.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..._capabilities.aks import checks as aks
from ..._capabilities.aks import pool_checks as aks_pools
from ..._capabilities.aks import storage_checks as aks_storage
from ..._capabilities.aks.pool_checks import Azure
from ..._capabilities.monitoring import delivery_checks, grafana_checks, rule_checks, shard_checks
from ..._capabilities.pools import checks as pools
from ..._capabilities.tenancy import checks as tenancy
from ..._clients.kube.client import Client
from ..._model.checks.check import Check
from ..._plan.survey import Survey
from ..._verify.model import Evidence
from ..._verify.read.access import Access
from ..._verify.read.stores import Stores
from ..._verify.settling import SharedChecks
from . import drift_checks


def of_pools(client: Client, found: Survey, azure: Azure, has_nodes: bool) -> Iterator[Check]:
    """The checks of each pool as a whole. `has_nodes` is whether the run found any node to verify."""
    fleet = found.fleet
    for pool in fleet.pools:
        if pool.aks:
            if found.is_in_scope(pool):
                yield from aks_pools.of_pool(azure, pool, found.nodes)
        elif not found.members(pool) and fleet.scope.has_pool(pool.name):
            yield pools.of_empty_pool(client, pool, found.nodes)
    yield from pools.of_departed_pools(found)
    if not has_nodes and not fleet.pools:
        yield pools.NO_GPU_NODE


def while_settling(stores: Stores) -> SharedChecks:
    """The checks that are made again with each reading of the nodes."""
    grafana = grafana_checks.Grafana(stores)
    return lambda prometheus_answers: [
        *shard_checks.of_shards(stores, prometheus_answers),
        rule_checks.of_rules(stores, prometheus_answers),
        delivery_checks.of_alerts(stores, prometheus_answers),
        grafana.check(),
    ]


def of_cluster(
    client: Client, found: Survey, azure: Azure, nodes: list[Evidence], access: Access, may_probe: bool
) -> Iterator[Check]:
    """The checks that are made once, after the nodes have settled."""
    for evidence in nodes:
        yield from aks.image(evidence, azure.latest)
    yield from aks_storage.of_nodes(client, nodes, access)
    # The rest belongs to no pool.
    if not found.fleet.scope.is_whole_fleet:
        return
    drift, recorded = drift_checks.of_objects(client, found.fleet, access)
    yield from drift
    yield from tenancy.of_cluster(client, found.fleet, found.nodes, recorded, access, may_probe)
