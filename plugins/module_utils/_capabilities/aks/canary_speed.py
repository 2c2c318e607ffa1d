"""Holding a canary's speed against its pool's, which still has the old image."""

from __future__ import annotations

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.types import Json
from ..._clients.kube import gpu_history
from ..._description.pools import Pool
from ..._maintenance import inspection, speed_check
from ..._maintenance.budget import is_out
from ..._maintenance.occupants import Occupants
from ..._model.acceptance import slowdown, speed
from ..._model.acceptance.sample import ON_DEVICE, Sample
from ..._model.kube.objects import allocatable_gpus, name_of
from ..._model.node.load import Reference
from ..._model.work import is_held
from ..._plan.aks_cluster import Cluster, azure_name, nodes_of
from ..._verify.model import Evidence
from ..._verify.probes import measurement


def _is_idle(cluster: Cluster, node: Json) -> bool:
    if is_out(node) or is_held(node) or not allocatable_gpus(node):
        return False
    return not Occupants(cluster.client, name_of(node), "gpu", cluster.fleet.agent, ()).blockers(evict=False)


def _on_device(sample: Sample) -> Sample:
    """Copies differ from one host to the next, whatever the image."""
    return {**sample, "rates": {name: rate for name, rate in sample["rates"].items() if name in ON_DEVICE}}


def _of_pool(cluster: Cluster, pool: Pool) -> list[Reference]:
    """The speed of an idle node, or else what the pool's GPUs reached when they were last accepted."""
    client, fleet = cluster.client, cluster.fleet
    if idle := next((node for node in nodes_of(client, azure_name(pool)) if _is_idle(cluster, node)), None):
        evidence = inspection.read(client, fleet, idle)
        measured = speed_check.baseline(client, fleet, evidence, measurement.through_scheduler)
        if measured.samples:
            return slowdown.medians(list(map(_on_device, measured.samples)))
    return speed.references(gpu_history.read(client), pool.name)


def check(cluster: Cluster, pool: Pool, canary: Evidence) -> list[str]:
    """Fails a canary that is slower than its pool, or that computes wrongly. Returns warnings."""
    if not speed_check.is_wanted(cluster.fleet, canary):
        return []
    found = speed_check.compare(cluster.client, cluster.fleet, canary, _of_pool(cluster, pool))
    if found.measured.faults:
        raise FleetError(f"On {canary.name}, {listed(found.measured.faults.values(), 3)}.")
    if found.measured.gap:
        raise FleetError(
            f"Its speed was not measured: {found.measured.gap}. Run again, or {speed_check.NO_COMPARISON}."
        )
    if found.losses:
        raise FleetError(f"Its GPUs are slower than the pool's, in two runs: {found.losses[0]}.")
    if not found.changes:
        return [
            f"Pool {pool.name}: the canary's speed was not compared, since no node of the pool could be measured and "
            "none has earlier acceptance results. Run the accept playbook while a node is idle."
        ]
    return []
