"""Making the plan: everything that the roles need to know, worked out once and before any write."""

from __future__ import annotations

from .._base.digests import digest
from .._clients.kube.client import Client
from .._description.description import Fleet
from .._description.pools import Pool
from .._model.kube.objects import BY_CLASS, is_ready, name_of, toleration
from .._model.node.partition import DesiredPartition
from .._model.owners import OwnerChoice, OwnerChoices, Owners
from .._model.records.fleet_record import FleetRecord, PoolRecord
from .._model.records.versioned import write_record
from . import elastic, formats, gate, monitoring_plan, node_variants, operator_parts, pool_owners, survey, validation
from .model import MonitoringPlan, Plan, PoolPlan, unpartitioned
from .sizing import FIRST_STEP
from .survey import Survey


def desired_partition(pool: Pool, owners: Owners) -> DesiredPartition:
    """What the node program is asked to make of the pool's GPUs."""
    if pool.vendor == "amd":
        return {"vendor": "amd", **unpartitioned()}
    is_our_plugin = owners["plugin"] == "gpufleet"
    desired: DesiredPartition = {
        "mig": pool.mig_rules,
        "strategy": pool.mig_strategy if is_our_plugin else None,
        "replicas": pool.replicas if is_our_plugin else None,
        "owns_mig": owners["mig"] == "gpufleet",
        "starts_new_nodes": is_our_plugin,
    }
    if pool.power_limit_watts:
        desired["power_limit_watts"] = pool.power_limit_watts
    return desired


def _driver_owner(found: Survey, pool: Pool) -> OwnerChoice:
    """The driver's owner may stay `auto`, which is then decided for each node."""
    if not found.fleet.agent or "driver" in found.operated(pool):
        return "external"
    return pool.owners["driver"]


def _pool_plan(found: Survey, pool: Pool, owners: Owners) -> PoolPlan:
    nodes = found.members(pool)
    all_owners: OwnerChoices = {**owners, "driver": _driver_owner(found, pool)}
    return PoolPlan(
        name=pool.name,
        selector=pool.selector,
        taints=pool.taints,
        labels=pool.labels,
        take_over=pool.take_over,
        # AMD's driver is only verified.
        driver={} if pool.vendor == "amd" else pool.driver,
        cache=pool.cache,
        owners=all_owners,
        replicas=pool.replicas,
        runtime_class=pool.runtime_class,
        kubelet_root=pool.kubelet_root,
        aks=pool.aks,
        container_storage=pool.container_storage,
        price=pool.price,
        vendor=pool.vendor,
        operator=operator_parts.requests(found.operator, pool, found.operated(pool)),
        nodes=[name_of(node) for node in found.nodes_in_scope(pool)],
        marks=pool_owners.marks_to_set(pool, nodes),
        # Other owners taint GPU nodes too, and a node's jobs need its plugin and exporter whatever its taints.
        tolerations=[*map(toleration, pool.taints), {"operator": "Exists"}],
        # Pods on dead nodes count as unavailable, and would use up the allowance.
        max_unavailable="34%" if all(map(is_ready, nodes)) else "100%",
        gate=gate.is_ours(pool, owners),
        dra=found.has_dra(pool),
        partition=desired_partition(pool, owners),
    )


def _pool_record(pool: Pool, owners: Owners) -> PoolRecord:
    record: PoolRecord = {"selector": pool.selector, "owners": owners}
    if pool.is_made_in_azure:
        record["aks"] = True
    return record


def _fleet_record(fleet: Fleet, pools: dict[str, PoolRecord], monitoring: MonitoringPlan) -> FleetRecord:
    record: FleetRecord = {"name": fleet.name, "pools": pools, "load_image": fleet.images["load"]}
    if monitoring.sized_for > FIRST_STEP:
        record["sized_for"] = monitoring.sized_for
    return record


def _revision(fleet: Fleet) -> str:
    """A digest of what the description asks of the nodes. A node in maintenance stores it."""
    asked = [
        (pool.mig_rules, pool.mig_strategy, pool.replicas, pool.taints, pool.driver, fleet.upgrade.os)
        for pool in fleet.pools
    ]
    return digest(asked)


def _departure_warnings(found: Survey) -> list[str]:
    return [
        f"The pool {name} is no longer in the description, but still runs. "
        f"Remove it with teardown and gpufleet_only_pools={name}."
        for name in found.departed_pools()
    ]


def make(client: Client, fleet: Fleet) -> Plan:
    found = survey.take(client, fleet)
    formats.refuse_later(client, found.nodes, found.operator)
    found.check_claims()
    chosen = [pool for pool in fleet.pools if fleet.scope.has_pool(pool.name)]
    for pool in chosen:
        validation.check_nodes(client, found, pool)
    found.check_scope(fleet.pools)

    warnings = _departure_warnings(found)
    recorded = dict(found.record.get("pools", {}))
    pools = []
    for pool in filter(found.is_in_scope, chosen):
        owners = found.owners(pool)
        warnings += validation.check_partitioning(found, pool, owners)
        warnings += gate.check(fleet, pool, owners)
        warnings += elastic.warnings(pool, found.members(pool), owners)
        warnings += found.plugin_warnings(pool, owners["plugin"])
        validation.check_driver(fleet, pool, owners)
        recorded[pool.name] = _pool_record(pool, owners)
        pools.append(_pool_plan(found, pool, owners))
    is_openshift = bool(client.resource("security.openshift.io/v1", "SecurityContextConstraints"))
    monitoring, monitoring_warnings = monitoring_plan.make(client, found)

    return Plan(
        name=fleet.name,
        context=client.credentials.context,
        record=write_record(_fleet_record(fleet, recorded, monitoring)),
        pools=pools,
        likely_variants=[node_variants.likely_variant(pool, found.nodes) for pool in pools],
        revision=_revision(fleet),
        only_nodes=fleet.only_nodes,
        agent=fleet.agent,
        aks=bool(fleet.aks),
        openshift=is_openshift,
        operator=bool(found.operator or fleet.operator),
        images=fleet.images,
        rollout_timeout=fleet.rollout_timeout,
        upgrade=fleet.upgrade,
        monitoring=monitoring,
        warnings=[*warnings, *monitoring_warnings],
        exporter_resources=[name for name in fleet.own_gpus if not name.startswith(BY_CLASS)],
    )
