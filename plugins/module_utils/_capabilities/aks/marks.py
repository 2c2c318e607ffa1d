"""What the new labels and taints of an AKS pool would do to its pods. Azure puts them on the running nodes."""

from __future__ import annotations

from dataclasses import replace

from ..._base import syntax
from ..._base.errors import not_none
from ..._base.text import listed
from ..._base.types import Json
from ..._clients.azure import pool_marks
from ..._description.pools import Pool
from ..._model.kube import impact
from ..._model.kube.objects import name_of, taints_of
from ..._plan import residents
from ..._plan.aks_cluster import Cluster, azure_name, desired_pool, nodes_of


def _node_changes(cluster: Cluster, pool: Pool) -> list[tuple[Json, Json]]:
    """Each node that would change, before and after."""
    current = cluster.pools.get(azure_name(pool))
    if not current or not pool.is_made_in_azure:
        return []
    found = current["properties"]
    merged = pool_marks.merge(found, desired_pool(pool))
    old, new = found.get("nodeLabels") or {}, merged["nodeLabels"]
    labels = {key: new.get(key) for key in {*old, *new} if old.get(key) != new.get(key)}
    added = [text for text in merged["nodeTaints"] if text not in (found.get("nodeTaints") or [])]
    if not labels and not added:
        return []
    taints = syntax.taints(added, f"The taints of pool {pool.name}")
    return [
        (node, impact.with_marks(node, labels, taints_of(node) + taints))
        for node in nodes_of(cluster.client, azure_name(pool))
    ]


def _guarded(cluster: Cluster, pool: Pool) -> Pool:
    changes = _node_changes(cluster, pool)
    pods, templates = residents.read_residents(cluster.client, [name_of(node) for node, __ in changes])
    keys = {
        key
        for before, after in changes
        for key in impact.ending_labels(before, after, pods[name_of(before)], templates)
    }
    return replace(pool, aks={**not_none(pool.aks), "guarded_labels": sorted(keys)}) if keys else pool


def guard(cluster: Cluster) -> Cluster:
    """The cluster, with each pool's labels noted whose change would end a DaemonSet's pod.

    Like a NoExecute taint, such a change is deferred until evictions are allowed.
    """
    guarded = {pool.name: _guarded(cluster, pool) for pool in cluster.pools_in_scope()}
    pools = [guarded.get(pool.name, pool) for pool in cluster.fleet.pools]
    return replace(cluster, fleet=replace(cluster.fleet, pools=pools))


def warnings(cluster: Cluster, pool: Pool) -> list[str]:
    changes = _node_changes(cluster, pool)
    pods, templates = residents.read_residents(cluster.client, [name_of(node) for node, __ in changes])
    impacts = [impact.of_node_change(before, after, pods[name_of(before)], templates) for before, after in changes]
    notes = residents.stranding_warning(pool.name, impact.names(pod for found in impacts for pod in found.stranded))
    if ended := impact.names(pod for found in impacts for pod in found.ended):
        notes.append(f"Pool {pool.name}: setting its new labels and taints will stop {listed(ended, 10)}.")
    return notes
