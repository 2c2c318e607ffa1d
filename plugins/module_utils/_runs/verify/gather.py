"""Gathering a case from the cluster: which nodes to verify, their evidence, and the checks that need the cluster."""

from __future__ import annotations

import signal
from collections.abc import Mapping
from dataclasses import replace

from ..._base import clock
from ..._base.threads import CONCURRENCY, concurrently
from ..._base.types import Json
from ..._capabilities.aks import pool_checks as aks_pools
from ..._capabilities.monitoring import capacity_checks, delivery_checks
from ..._capabilities.pools import checks as pool_checks
from ..._clients.kube.client import NODES, PODS, UNFINISHED, ApiError, Client, selecting
from ..._description.description import Fleet, ProbeScope
from ..._description.pools import Pool
from ..._model.kube.objects import is_ours, name_of
from ..._model.names import OURS, SYSTEM_NAMESPACE
from ..._model.records.fleet_record import FleetRecord
from ..._plan import survey
from ..._plan.survey import Survey
from ..._verify.model import Case
from ..._verify.probes.probe import Probes
from ..._verify.read import gpu_nodes, history, maintenance
from ..._verify.read.access import AUDITOR_HAS_IT, Access
from ..._verify.read.evidence import Reader
from ..._verify.read.gpu_nodes import GpuNode
from ..._verify.read.stores import Stores
from ..._verify.settling import Settling
from .. import capabilities
from . import live_checks


def in_scope(fleet: Fleet, pool_of: Mapping[str, str | None]) -> set[str]:
    """The nodes that the run's limits leave. `pool_of` is by node, and has None for a GPU node that is in no pool."""
    scope = fleet.scope
    described = {pool.name for pool in fleet.pools}
    scope.check_pools(described.union(filter(None, pool_of.values())))
    scope.check_nodes([name for name, pool in pool_of.items() if scope.has_pool(pool)])
    return {name for name, pool in pool_of.items() if scope.has_node(name, pool)}


def _pools_by_node(found: Survey, with_gpus: list[GpuNode]) -> dict[str, Pool]:
    if not found.fleet.pools:
        return {entry.name: entry.pool for entry in with_gpus}
    return {name_of(node): pool for pool in found.fleet.pools for node in found.members(pool)}


def _our_pods(client: Client, names: list[str]) -> list[Json]:
    """Those on these nodes. Where the nodes are many, one list of all our pods is quicker."""

    def read(fields: str) -> list[Json]:
        labelled = client.each(f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/pods", selecting(OURS), fields)
        return list(filter(is_ours, labelled))

    if len(names) > CONCURRENCY:
        return read(UNFINISHED)
    by_node = concurrently(read, [f"spec.nodeName={name},{UNFINISHED}" for name in names])
    return [pod for pods in by_node for pod in pods]


def _select(client: Client, found: Survey) -> tuple[dict[str, Pool], list[GpuNode], list[str]]:
    """The pool of each node to verify, the GPU nodes that the description leaves out, and those that the limits do."""
    fleet = found.fleet
    with_gpus = gpu_nodes.find(found.nodes, _our_pods(client, gpu_nodes.in_doubt(found.nodes)), found.record)
    pools = _pools_by_node(found, with_gpus)
    strays = [entry for entry in with_gpus if entry.name not in pools]

    pool_of = {entry.name: entry.our_pool for entry in strays}
    pool_of.update({name: pool.name for name, pool in pools.items()})
    names = in_scope(fleet, pool_of)
    selected = {name: pool for name, pool in pools.items() if name in names}
    return selected, [entry for entry in strays if entry.name in names], sorted(pool_of.keys() - names)


def _may_start(client: Client, access: Access) -> bool:
    for path, permission in ((NODES, "list nodes"), (PODS, "list pods")):
        try:
            client.request("GET", path, limit=1)
        except ApiError as error:
            if not access.refusal(error, permission, "nothing was verified", AUDITOR_HAS_IT):
                raise
    return not access.missing


def _record(client: Client, fleet: Fleet, access: Access) -> FleetRecord:
    try:
        return survey.read_fleet_record(client, fleet)
    except ApiError as error:
        permission = "get the ConfigMap gpufleet-system/gpufleet"
        if not access.refusal(error, permission, "the fleet's name and MIG layouts were not compared", AUDITOR_HAS_IT):
            raise
        return {}


def _settle(client: Client, found: Survey, pools: dict[str, Pool], access: Access, probing: ProbeScope) -> Case:
    stores = Stores(client, found.fleet, access)
    # A cancelled job still removes its probes.
    signal.signal(signal.SIGTERM, lambda number, __: signal.default_int_handler(number, None))
    namespace = SYSTEM_NAMESPACE if found.record else "default"
    with Probes(stores, namespace, probing) as probes:
        reader = Reader(client, found.fleet, found.record, access)
        settling = Settling(reader, stores, probes, capabilities.CHECKS)
        settled = settling.run(pools, live_checks.while_settling(stores))
    return replace(settled, observed=[*settled.observed, *capacity_checks.of_servers(stores)])


def gather(client: Client, fleet: Fleet, check_mode: bool) -> Case:
    access = Access()
    if not _may_start(client, access):
        return Case(fleet.name, [], access.checks("unknown"), scope=fleet.scope)
    azure = aks_pools.read(client, fleet)
    fleet = azure.fleet
    found = Survey(fleet, _record(client, fleet, access), list(client.each(NODES)), [])
    found.check_claims()
    pools, strays, other_nodes = _select(client, found)

    probing: ProbeScope = "none" if check_mode else fleet.verification.probe
    started = clock.now()
    settled = _settle(client, found, pools, access, probing)
    nodes, observed = settled.nodes, settled.observed
    # With no metrics at all there is nothing to hold the pods against, and that must not look like health.
    is_blind = bool(nodes and access.missing) and all(evidence.exported is None for evidence in nodes)
    in_maintenance = maintenance.running_on(client, nodes, access, started)
    observed += delivery_checks.of_test_alert(client, fleet, access, check_mode)
    past = history.read(client, nodes, access)
    observed += past.checks
    observed += live_checks.of_cluster(client, found, azure, nodes, access, may_probe=probing != "none")
    checks = [
        *access.checks("unknown" if is_blind else "skipped"),
        *live_checks.of_pools(client, found, azure, has_nodes=bool(pools)),
        *observed,
        *pool_checks.of_strays(client, fleet, strays),
    ]
    owners = {pool: entry["owners"] for pool, entry in found.record.get("pools", {}).items()}
    name = fleet.name or found.record.get("name")
    return Case(name, nodes, checks, settled.examined, fleet.scope, other_nodes, owners, past.latest, in_maintenance)
