"""What a pool asks for and cannot have in this cluster. It is refused before any write."""

from __future__ import annotations

from typing import NamedTuple

from .._base.errors import FleetError
from .._clients.kube.client import Client
from .._description import aks
from .._description.description import Fleet
from .._description.pools import Pool
from .._model.kube.objects import labels_of, name_of
from .._model.names import POOL
from .._model.owners import Owner, Owners
from .._model.records import marks
from . import elastic, operator_parts, pool_owners, survey
from .survey import Survey


class Partitioning(NamedTuple):
    """A setting that divides a pool's GPUs, by its key in the description."""

    key: str
    owner: Owner


def _needs_agent(pool: Pool, setting: str, removal: str) -> FleetError:
    return FleetError(
        f"Pool {pool.name}: {setting} needs the node agent, and gpufleet_agent is disabled. "
        f"Enable it, or remove {removal}."
    )


def _partitionings(pool: Pool, owners: Owners) -> list[Partitioning]:
    settings = []
    if pool.mig_rules:
        settings.append(Partitioning("mig", owners["mig"]))
    if pool.replicas:
        settings.append(Partitioning("time_slicing", owners["plugin"]))
    return settings


def _through_operator(found: Survey, pool: Pool) -> list[str]:
    """The keys of the settings that we ask of the GPU Operator."""
    requests = operator_parts.requests(found.operator, pool, found.operated(pool))
    if not requests:
        return []
    configs = {"mig": requests["mig"], "time_slicing": requests["sharing"]}
    return [key for key, config in configs.items() if config]


def _check_compute_instances(found: Survey, pool: Pool, owners: Owners) -> None:
    profiles = (name for rule in pool.mig_rules or [] for name in rule["layout"] or ())
    split = next((name for name in profiles if "c." in name), None)
    runs_nvidias_plugin = owners["plugin"] == "gpufleet" or "plugin" in found.operated(pool)
    if split and pool.mig_strategy == "mixed" and runs_nvidias_plugin:
        raise FleetError(
            f"Pool {pool.name}: NVIDIA's device plugin cannot advertise {split} under the strategy mixed. "
            "Use whole instances."
        )


def check_partitioning(found: Survey, pool: Pool, owners: Owners) -> list[str]:
    """Refuses a layout, sharing, cache or power limit that nothing could set up. Warns of what is only verified."""
    settings = _partitionings(pool, owners)
    if not found.fleet.agent:
        for key, owner in settings:
            if owner == "gpufleet":
                raise _needs_agent(pool, key, key)
        if pool.cache:
            raise _needs_agent(pool, "cache", "cache")
        if pool.power_limit_watts:
            raise _needs_agent(pool, "power_limit_watts", "that")
    _check_compute_instances(found, pool, owners)
    delegated = _through_operator(found, pool)
    if delegated and not found.fleet.agent:
        raise FleetError(
            f"Pool {pool.name}: {delegated[0]} needs the node agent, to check that a node is idle. "
            f"Enable gpufleet_agent, or remove {delegated[0]}."
        )
    if pool.aks and aks.sets_mig(pool.aks):
        delegated.append("mig")
    return [
        f"Pool {pool.name}: its {key} is managed externally, so gpufleet verifies it but does not change it."
        for key, owner in settings
        if owner == "external" and key not in delegated
    ]


def check_driver(fleet: Fleet, pool: Pool, owners: Owners) -> None:
    """Refuses driver settings that would do nothing, or would harm another owner's parts."""
    setting = next((key for key in pool.driver if key != "version"), None)
    if setting and pool.owners["driver"] == "external":
        raise FleetError(
            f"Pool {pool.name}: its driver is managed externally, so driver.{setting} would do nothing. "
            "Remove that setting, or remove owners.driver."
        )
    if not fleet.agent:
        if setting:
            raise _needs_agent(pool, f"driver.{setting}", "that")
        if pool.owners["driver"] == "gpufleet":
            raise _needs_agent(pool, "owners.driver", "that")
        if fleet.upgrade.os:
            raise _needs_agent(pool, "gpufleet_upgrade_os", "that")
    if pool.driver.get("harden") and "external" in (owners["plugin"], owners["exporter"]):
        raise FleetError(
            f"Pool {pool.name}: driver.harden would cut off GPU access for an externally managed plugin or exporter, "
            "or for its jobs. Remove it."
        )


def _check_empty(client: Client, found: Survey, pool: Pool) -> None:
    if not pool.may_be_empty:
        cause = survey.no_match(pool, found.nodes)
        raise FleetError(f"Pool {pool.name}: {cause}. Correct the selector, or label the nodes.")
    if pool.is_elastic and (mistake := elastic.mistake(pool, elastic.node_pools(client))):
        raise FleetError(f"Pool {pool.name}: {mistake}. Correct the selector.")


def check_nodes(client: Client, found: Survey, pool: Pool) -> None:
    """Refuses a selector that matches nothing, and a node that cannot take the pool's marks."""
    if not found.members(pool):
        _check_empty(client, found, pool)
    departed = found.departed_pools()
    for node in found.nodes_in_scope(pool):
        earlier = labels_of(node).get(POOL)
        if earlier in departed:
            raise FleetError(
                f"Node {name_of(node)} is still in the pool {earlier}, which is no longer in the description. "
                f"Run the teardown playbook with gpufleet_only_pools={earlier} first."
            )
        if not pool_owners.cloud_sets_marks(pool):
            # It raises where a key has another owner's value.
            marks.patch_for(node, marks.Marks(pool.name, pool.labels, pool.taints, pool.take_over))
