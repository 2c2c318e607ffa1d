"""Everything that the roles need to know, worked out once and before any write."""

from __future__ import annotations

from dataclasses import asdict

from .._base.digests import digest
from .._base.errors import FleetError
from .._base.types import Json
from .._clients.kube.client import Client
from .._description import aks
from .._description.description import Fleet
from .._description.pools import Pool
from .._model.kube.objects import is_ready, labels_of, name_of, toleration
from .._model.names import POOL
from .._model.records import marks
from .._model.records.versioned import write_record
from . import elastic, formats, monitoring_plan, node_variants, operator_parts, survey
from .survey import Survey


def wish_of(pool: Pool, owned: dict[str, str]) -> Json:
    """What the node program is asked to make of the pool's GPUs."""
    if pool.vendor == "amd":
        return {
            "vendor": "amd",
            "mig": None,
            "strategy": None,
            "replicas": None,
            "owns_mig": False,
            "starts_new_nodes": False,
        }
    own_plugin = owned["plugin"] == "gpufleet"
    return {
        "mig": pool.mig_rules,
        "strategy": pool.mig_strategy if own_plugin else None,
        "replicas": pool.replicas if own_plugin else None,
        "owns_mig": owned["mig"] == "gpufleet",
        "starts_new_nodes": own_plugin,
    }


def _check_partitioning(found: Survey, pool: Pool, owned: dict[str, str]) -> list[str]:
    asked = {"mig": (pool.mig_rules, owned["mig"]), "time_slicing": (pool.replicas, owned["plugin"])}
    for key, (value, owner) in asked.items():
        if value and owner == "gpufleet" and not found.fleet.agent:
            raise FleetError(
                f"Pool {pool.name}: {key} needs the node agent, and gpufleet_agent is disabled. Enable it, or remove"
                f" {key}."
            )
    if pool.cache and not found.fleet.agent:
        raise FleetError(
            f"Pool {pool.name}: cache needs the node agent, and gpufleet_agent is disabled. Enable it, or remove cache."
        )
    split = next((name for rule in pool.mig_rules or [] for name in rule["layout"] or () if "c." in name), None)
    runs_nvidias_plugin = owned["plugin"] == "gpufleet" or "plugin" in found.operated(pool)
    if split and pool.mig_strategy == "mixed" and runs_nvidias_plugin:
        raise FleetError(
            f"Pool {pool.name}: NVIDIA's device plugin cannot advertise {split} under the strategy mixed. Use whole"
            " instances."
        )
    if pool.aks and aks.sets_mig(pool.aks):
        del asked["mig"]
    driven = operator_parts.requests(found.operator, pool, found.operated(pool)) or {}
    for key in (key for key, part in (("mig", "mig"), ("time_slicing", "sharing")) if driven.get(part)):
        if not found.fleet.agent:
            raise FleetError(
                f"Pool {pool.name}: {key} needs the node agent, to tell an idle node. Enable gpufleet_agent, or remove"
                f" {key}."
            )
        del asked[key]
    return [
        f"Pool {pool.name}: another owner has its {key}, so that is only verified."
        for key, (value, owner) in asked.items()
        if value and owner == "external"
    ]


def _check_driver(fleet: Fleet, pool: Pool, owned: dict[str, str]) -> None:
    setting = next((key for key in pool.driver if key != "version"), None)
    if setting and pool.owners["driver"] == "external":
        raise FleetError(
            f"Pool {pool.name}: another owner has its driver, so driver.{setting} would do nothing. Remove it, or"
            " owners.driver."
        )
    asked = (
        (setting and f"driver.{setting}")
        or (pool.owners["driver"] == "gpufleet" and "owners.driver")
        or (fleet.upgrade.os and "gpufleet_upgrade_os")
    )
    if asked and not fleet.agent:
        raise FleetError(
            f"Pool {pool.name}: {asked} needs the node agent, and gpufleet_agent is disabled. Enable it, or remove"
            " that."
        )
    if pool.driver.get("harden") and "external" in (owned["plugin"], owned["exporter"]):
        raise FleetError(
            f"Pool {pool.name}: driver.harden would take the GPUs from another owner's plugin or exporter, or from its"
            " jobs. Remove it."
        )


def _check_empty(client: Client, found: Survey, pool: Pool) -> None:
    if not pool.may_be_empty:
        raise FleetError(
            f"Pool {pool.name}: {survey.no_match(pool, found.nodes)}. Correct the selector, or label the nodes."
        )
    if pool.is_elastic and (mistake := elastic.mistake(pool, elastic.node_pools(client))):
        raise FleetError(f"Pool {pool.name}: {mistake}. Correct the selector.")


def _check_nodes(client: Client, found: Survey, pool: Pool) -> None:
    if not found.members(pool):
        _check_empty(client, found, pool)
    for node in found.reached(pool):
        earlier = labels_of(node).get(POOL)
        if earlier in found.departed_pools():
            raise FleetError(
                f"Node {name_of(node)} is still in the pool {earlier}, which has left the description. "
                f"Run the teardown playbook with gpufleet_only_pools={earlier} first."
            )
        if not pool.aks:
            marks.patch_for(node, marks.Marks(pool.name, pool.labels, pool.taints, pool.take_over))


def _pool_plan(found: Survey, pool: Pool, owned: dict[str, str]) -> Json:
    nodes = found.members(pool)
    return {
        **{key: value for key, value in asdict(pool).items() if not key.startswith(("mig_", "expected_"))},
        "owners": {
            **owned,
            "driver": (
                pool.owners["driver"] if found.fleet.agent and "driver" not in found.operated(pool) else "external"
            ),
        },
        "operator": operator_parts.requests(found.operator, pool, found.operated(pool)),
        # AMD's driver is only verified.
        "driver": {} if pool.vendor == "amd" else pool.driver,
        "nodes": [name_of(node) for node in found.reached(pool)],
        # Azure sets the labels and taints of its pools. The nodes of one that someone else owns get only the pool's name.
        "marks": (
            None
            if pool.is_made_in_azure or not nodes
            else {"labels": {}, "taints": []}
            if pool.aks
            else {"labels": pool.labels, "taints": pool.taints}
        ),
        # Other owners taint GPU nodes too, and a node's jobs need its plugin and exporter whatever its taints.
        "tolerations": [*map(toleration, pool.taints), {"operator": "Exists"}],
        # Pods on dead nodes count as unavailable, and would use up the allowance.
        "max_unavailable": "34%" if all(map(is_ready, nodes)) else "100%",
        "wish": wish_of(pool, owned),
    }


def make(client: Client, fleet: Fleet) -> Json:
    found = survey.take(client, fleet)
    formats.refuse_later(client, found.nodes, found.operator)
    found.check_claims()
    in_reach = [pool for pool in fleet.pools if pool.name in (fleet.only_pools or [pool.name])]
    for pool in in_reach:
        _check_nodes(client, found, pool)
    found.check_reach(fleet.pools)
    warnings = [
        f"The pool {name} has left the description, and still runs. Remove it with teardown and"
        f" gpufleet_only_pools={name}."
        for name in found.departed_pools()
    ]
    recorded = dict(found.record.get("pools", {}))
    pools = []
    for pool in filter(found.is_reached, in_reach):
        owned = found.owners(pool)
        warnings += _check_partitioning(found, pool, owned)
        warnings += elastic.warnings(pool, found.members(pool), owned)
        warnings += found.plugin_warnings(pool, owned["plugin"])
        _check_driver(fleet, pool, owned)
        recorded[pool.name] = {
            "selector": pool.selector,
            "owners": owned,
            **({"aks": True} if pool.is_made_in_azure else {}),
        }
        pools.append(_pool_plan(found, pool, owned))
    return {
        "name": fleet.name,
        "context": client.credentials.context,
        "record": write_record({"name": fleet.name, "pools": recorded}),
        "pools": pools,
        "likely_variants": [node_variants.likely_variant(pool, found.nodes) for pool in pools],
        "revision": digest(
            [
                (pool.mig_rules, pool.mig_strategy, pool.replicas, pool.taints, pool.driver, fleet.upgrade.os)
                for pool in fleet.pools
            ]
        ),
        "pool_names": [pool["name"] for pool in pools],
        "only_nodes": fleet.only_nodes,
        "agent": fleet.agent,
        "aks": bool(fleet.aks),
        "openshift": bool(client.resource("security.openshift.io/v1", "SecurityContextConstraints")),
        "operator": bool(found.operator or fleet.operator),
        "images": fleet.images,
        "rollout_timeout": fleet.rollout_timeout,
        "upgrade": asdict(fleet.upgrade),
        "monitoring": monitoring_plan.make(client, found, warnings),
        "warnings": warnings,
    }
