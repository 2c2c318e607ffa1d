"""Deployment Safeguards and AKS Automatic.

Azure is asked, since no dry run can tell before our namespaces and nodes exist.
"""

from __future__ import annotations

from .._base.errors import FleetError, not_none
from .._base.text import listed
from .._base.types import Json
from .._clients.azure.client import Arm
from .._clients.azure.errors import AzureError
from .._description.description import Fleet
from .._model.kube.objects import has_labels, labels_of
from .._model.names import MONITORING_NAMESPACE, POOL, SYSTEM_NAMESPACE

PATH = "providers/Microsoft.ContainerService/deploymentSafeguards/default"
API_VERSION = "2025-07-01"
LEAVE_AUTOMATIC = "Add a system pool of your own, and leave Automatic"


def _namespaces(fleet: Fleet) -> list[str]:
    return [SYSTEM_NAMESPACE, MONITORING_NAMESPACE, *(chart.namespace for chart in fleet.operator.values())]


def _pools_to_label(fleet: Fleet, nodes: list[Json]) -> list[str]:
    """The pools with a node that we have yet to label. Azure labels those of the pools that we make."""
    unlabelled = [node for node in nodes if POOL not in labels_of(node)]
    others = [pool for pool in fleet.pools if not pool.is_made_in_azure]
    in_scope = [pool for pool in others if fleet.scope.has_pool(pool.name)]
    return [pool.name for pool in in_scope if any(has_labels(node, pool.selector) for node in unlabelled)]


def check(arm: Arm, cluster: Json, fleet: Fleet, nodes: list[Json]) -> list[str]:
    """Refuses a cluster that would refuse our pods or labels. Returns warnings. `cluster` is Azure's resource."""
    group = not_none(fleet.aks)["resource_group"]
    target = f"--subscription {arm.sign_in.subscription_id} --resource-group '{group}' --name {cluster['name']}"
    leave_automatic = f"az aks update {target} --sku base"
    if (cluster["properties"].get("hostedSystemProfile") or {}).get("enabled"):
        raise FleetError(
            f"{arm.cluster.title} is AKS Automatic with a managed system pool, which refuses pods that tolerate every "
            f"taint, as gpufleet's must. Nothing was changed. {LEAVE_AUTOMATIC}: {leave_automatic}"
        )
    try:
        found = arm.get(arm.child("Deployment Safeguards", PATH, API_VERSION))
    except AzureError as error:
        return [
            "Azure did not say whether Deployment Safeguards would refuse gpufleet's pods. "
            f"{error} To see for yourself: az aks safeguards show {target}"
        ]
    settings = found["properties"] if found else {}
    is_automatic = cluster.get("sku", {}).get("name") == "Automatic"
    if settings.get("level") != "Enforce" and not is_automatic:
        return []

    subject = f"{arm.cluster.title} is AKS Automatic, and" if is_automatic else arm.cluster.title
    cause = f"{subject} enforces Deployment Safeguards"
    only_warn = f"az aks safeguards update {target} --level Warn"
    if pools := _pools_to_label(fleet, nodes):
        fix = f"{LEAVE_AUTOMATIC}: {leave_automatic} && " if is_automatic else "Have them only warn: "
        raise FleetError(
            f"{cause}, which refuse to label single nodes, as the pool {listed(pools)} needs. "
            f"Nothing was changed. {fix}{only_warn}"
        )
    theirs = settings.get("excludedNamespaces") or []
    excluded = [*theirs, *(settings.get("systemExcludedNamespaces") or [])]
    missing = [name for name in _namespaces(fleet) if name not in excluded]
    # Prometheus and Grafana need no privilege, and the dry run tries them.
    # The command names their namespace only to be safe.
    if refused := [name for name in missing if name != MONITORING_NAMESPACE]:
        # The command replaces the list, so it repeats what is there.
        raise FleetError(
            f"{cause}, which refuse gpufleet's pods in {listed(refused)}. Nothing was changed. Exclude these "
            f"namespaces: az aks safeguards update {target} --excluded-ns {' '.join([*theirs, *missing])}"
        )
    return [
        f"{cause}, which refuse any change of one node's labels or taints. "
        "Maintenance that pauses a node's device plugin, and MIG or time slicing through the GPU Operator, will fail."
    ]
