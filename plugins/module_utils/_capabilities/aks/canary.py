"""The canary: a one-node copy of a pool.

A new pool gets the latest image, so it proves that image before any working node has it.
"""

from __future__ import annotations

from ..._base.digests import digest
from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.text import listed
from ..._base.types import Json
from ..._clients.azure import pool_plan, pools
from ..._clients.azure.client import Write
from ..._clients.kube import dra
from ..._description import aks
from ..._description.pools import Pool
from ..._maintenance import cuda_probe, inspection
from ..._maintenance.occupants import pods_to_drain
from ..._model.azure import images
from ..._model.kube.objects import allocatable_gpus, full_name, is_ours, name_of
from ..._plan.aks_cluster import CANARY_TAG, Cluster, azure_name, nodes_of
from ..._verify.model import Evidence
from ..._verify.probes.probe_pods import can_probe
from . import canary_speed
from .converge import await_nodes

TAINT = "gpufleet/canary=true:NoSchedule"
NOT_COPIED = ("minCount", "maxCount", "powerState", "creationData")


def name_for(pool: Pool) -> str:
    return f"canary{digest(azure_name(pool))[:6]}"


def body(current: Json) -> Json:
    """The canary's definition.

    It has the pool's labels, so the pool's agent, plugin and exporter run on it. Its taint keeps jobs away.
    """
    copied = {
        key: value for key, value in pool_plan.without_stale(current["properties"]).items() if key not in NOT_COPIED
    }
    own = {"count": 1, "enableAutoScaling": False, "nodeTaints": [*copied.get("nodeTaints", []), TAINT]}
    return {"properties": {**copied, **own, "tags": {**copied.get("tags", {}), CANARY_TAG: current["name"]}}}


def _await_gpus(cluster: Cluster, node: str) -> None:
    for __ in attempts(cluster.fleet.rollout_timeout, waiting_for=f"AKS's device plugin to offer the GPUs of {node}"):
        if allocatable_gpus(cluster.client.node(node)):
            return
    raise FleetError(f"AKS's device plugin advertises no GPU on {node}.")


def await_service(cluster: Cluster, pool: Pool, node: str, probe: bool) -> Evidence:
    """Waits until the node passes its checks. With `probe`, CUDA runs there too."""
    client, fleet = cluster.client, cluster.fleet
    # AKS's own plugin is no pod to wait for.
    if aks.is_managed(pool.aks):
        _await_gpus(cluster, node)
    evidence = inspection.await_health(client, fleet, node, fleet.rollout_timeout)
    if probe and can_probe(evidence, fleet) and allocatable_gpus(evidence.node):
        cuda_probe.run(client, fleet, evidence)
    return evidence


def remove(cluster: Cluster, name: str) -> list[str]:
    """Deletes a canary, or returns a warning: a job that tolerates every taint can have started there."""
    pods = [
        pod
        for node in nodes_of(cluster.client, name)
        for pod in pods_to_drain(dra.pods_on(cluster.client, name_of(node)), "gpu")
        if not is_ours(pod)
    ]
    if pods and not cluster.fleet.upgrade.evict:
        return [
            f"The canary pool {name} was not deleted, since {listed(map(full_name, pods))} runs there. "
            "Run again when that has ended."
        ]
    pools.delete(cluster.arm, name)
    return []


def _create_and_test(cluster: Cluster, pool: Pool, current: Json, latest: str) -> list[str]:
    """Returns warnings."""
    arm, name = cluster.arm, name_for(pool)
    made = arm.converge(pools.resource(arm, name), lambda found: None if found else Write("PUT", body(current)))
    made = pools.require_healthy(made, name)
    if images.is_behind(images.of_pool(made), latest):
        raise FleetError(f"It got the image {images.of_pool(made)}. Run again.")
    if late := await_nodes(cluster, name, made, pool.selector):
        raise FleetError(late[0])
    warnings = []
    for node in nodes_of(cluster.client, name):
        evidence = await_service(cluster, pool, name_of(node), cluster.fleet.upgrade.probe)
        warnings += canary_speed.check(cluster, pool, evidence)
    return warnings


def prove(cluster: Cluster, pool: Pool, current: Json, latest: str) -> list[str]:
    """Tests the latest image on a canary, which is deleted whatever the outcome. Returns warnings."""
    name = name_for(pool)
    if name in cluster.pools and name not in cluster.canaries_of(azure_name(pool)):
        raise FleetError(
            f"Pool {pool.name}: its canary would be called {name}, "
            "but a pool of that name exists and is not managed by gpufleet. Remove it, or set canary: false."
        )
    try:
        warnings = _create_and_test(cluster, pool, current, latest)
    except FleetError as error:
        failure = f"Pool {pool.name} keeps its image, since the canary did not pass with {latest}. {error}"
        raise FleetError(" ".join([failure, *remove(cluster, name)])) from None
    return warnings + remove(cluster, name)
