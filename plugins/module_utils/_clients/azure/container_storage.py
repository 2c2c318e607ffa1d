"""Azure Container Storage: the extension, and a StorageClass that keeps it to some pools."""

from __future__ import annotations

import json

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.types import Diff, Json, ModuleResult
from ..._model import predictions
from ..._model.azure import identity
from ..._model.kube import documents
from ..._model.kube.objects import annotations_of, is_ours, labels_of, name_of, selects_node
from ..._model.names import POOL, SYSTEM_NAMESPACE
from ..kube import apply
from ..kube.client import NODES, Client
from . import pool_plan, pools
from .client import Arm, Resource, Write

TITLE = "Azure Container Storage"
DRIVER = "localdisk.csi.acstor.io"
TYPE, OLD_TYPE = "microsoft.azurecontainerstoragev2", "microsoft.azurecontainerstorage"
ENABLED = "csiDriverConfigs.local-csi-driver.enabled"
AFFINITY = "storageoperator.acstor.io/nodeAffinity"
# On our StorageClass, where the extension was not there before it.
INSTALLED = "gpufleet/installed-extension"
SCOPE = "gpufleet.container-storage"
CLASS = "gpu-cache"
EXTENSIONS = "providers/Microsoft.KubernetesConfiguration/extensions"
API_VERSION = "2023-05-01"
NEW_EXTENSION = {
    "identity": {"type": "SystemAssigned"},
    "properties": {
        "extensionType": TYPE,
        "releaseTrain": "stable",
        "autoUpgradeMinorVersion": True,
        "scope": {"cluster": {"releaseNamespace": "kube-system"}},
        "configurationSettings": {ENABLED: "True"},
    },
}


def classes(client: Client) -> list[Json]:
    return [item for item in client.all_of("storage.k8s.io/v1", "StorageClass") if item["provisioner"] == DRIVER]


def _we_installed_it(every_class: list[Json]) -> bool:
    return any(is_ours(item) and INSTALLED in annotations_of(item) for item in every_class)


def is_set_from_here(item: Json, every_class: list[Json]) -> bool:
    """Whether we set the class's affinity: it is ours, or local-csi of an extension that we installed."""
    return is_ours(item) or (name_of(item) == "local-csi" and _we_installed_it(every_class))


def _limit_its_own_class(client: Client, names: list[str], check_mode: bool) -> bool:
    """Keeps the extension's class local-csi to the pools too, or it would take every node. True for a change."""
    found, affinity = classes(client), _affinity(names)
    brought = [item for item in found if is_set_from_here(item, found) and not is_ours(item)]
    loose = [item for item in brought if annotations_of(item).get(AFFINITY) != affinity]
    if not check_mode:
        patch = {"metadata": {"annotations": {AFFINITY: affinity}}}
        for item in loose:
            client.request("PATCH", client.path_of(item), patch, kind="application/merge-patch+json")
    return bool(loose)


def allows_node(storage_class: Json, labels: dict[str, str]) -> bool:
    """Whether it lets the driver run on a node with these labels. What cannot be read counts as no limit."""
    import yaml

    try:
        affinity = yaml.safe_load(annotations_of(storage_class).get(AFFINITY, "{}"))
        return selects_node({"affinity": {"nodeAffinity": affinity}}, {"metadata": {"name": "", "labels": labels}})
    except (yaml.YAMLError, AttributeError, KeyError, TypeError):
        return True


def _affinity(names: list[str]) -> str:
    term = {"matchExpressions": [{"key": identity.AGENT_POOL, "operator": "In", "values": sorted(names)}]}
    return json.dumps({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}})


def _storage_class(name: str, names: list[str], installed: bool) -> Json:
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {
            "name": name,
            "annotations": {AFFINITY: _affinity(names), **({INSTALLED: "true"} if installed else {})},
        },
        "provisioner": DRIVER,
        "reclaimPolicy": "Delete",
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowVolumeExpansion": True,
    }


def _extension(arm: Arm) -> tuple[Resource, Json | None]:
    """Where the extension is or would be, and what is there. It may be installed under any name."""
    by_type = {
        item["properties"]["extensionType"].lower(): item
        for item in arm.each(arm.child(arm.cluster.title, EXTENSIONS, API_VERSION))
    }
    if OLD_TYPE in by_type:
        raise FleetError(
            f"{arm.cluster.title} has version 1 of Azure Container Storage, and version 2 cannot run beside it."
            " Remove it first."
        )
    found = by_type.get(TYPE)
    name = found["name"] if found else "acstor"
    return arm.child(TITLE, f"{EXTENSIONS}/{name}", API_VERSION), found


def _write(current: Json | None) -> Write | None:
    if not current:
        return Write("PUT", NEW_EXTENSION)
    settings = current["properties"].get("configurationSettings") or {}
    if str(settings.get(ENABLED)).lower() == "true" and not pool_plan.has_failed(current):
        return None
    return Write("PATCH", {"properties": {"configurationSettings": {**settings, ENABLED: "True"}}})


def _fleet_pools_in(client: Client, name: str, pool: Json) -> set[str]:
    """The fleet's pools that an AKS pool's definition or one of its nodes names."""
    defined = pool.get("properties", {}).get("nodeLabels") or {}
    on_nodes = map(labels_of, client.each(NODES, f"{identity.AGENT_POOL}={name}"))
    return {labels[POOL] for labels in (defined, *on_nodes) if POOL in labels}


def _refuse_local_caches(client: Client, found: dict[str, Json], names: list[str]) -> None:
    for name in names:
        for pool in _fleet_pools_in(client, name, found.get(name, {})):
            # The agent formats a new node's disks while this ConfigMap exists.
            if client.get(f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/configmaps/nvme-cache-{pool}"):
                raise FleetError(
                    f"Pool {pool} has a local cache on the same disks."
                    " Remove it first: run site with the backend local and state: absent."
                )


def install(arm: Arm, client: Client, names: list[str], class_name: str, check_mode: bool) -> ModuleResult:
    found = pools.by_name(arm)
    if (missing := [name for name in names if name not in found]) and not check_mode:
        raise FleetError(f"{arm.cluster.title} has no pool {listed(missing)}. It has: {listed(found, 20)}.")
    _refuse_local_caches(client, found, names)
    resource, extension = _extension(arm)
    earlier = classes(client)
    installed = not extension or _we_installed_it(earlier)
    items = documents.prepare(_storage_class(class_name, names, installed), SCOPE)
    changes, write = apply.plan(client, items, check_mode), _write(extension)
    if not check_mode:
        # The class goes first, so that the driver never starts on other pools.
        apply.write(client, items, changes, [], None)
        done = arm.converge(resource, _write)
        if not done or pool_plan.has_failed(done):
            raise FleetError(
                "Azure Container Storage did not start. Look at the cluster's extensions in Azure, and run again."
            )
    limited = _limit_its_own_class(client, names, check_mode)
    diff = [documents.diff_of(change.before, change.after) for change in changes]
    if write:
        diff.append(Diff(before="", after="Azure Container Storage, with its local NVMe driver\n"))
    predicted = apply.predict(changes, [])
    if write or limited:
        predicted.append(predictions.change("change" if extension else "add", "azure", "AKS extension", TITLE))
    return {"changed": bool(changes or write or limited), "diff": diff, "predictions": predicted}


def _refuse_volumes(client: Client) -> None:
    volumes = client.all_of("v1", "PersistentVolume")
    if names := [name_of(item) for item in volumes if item["spec"].get("csi", {}).get("driver") == DRIVER]:
        raise FleetError(
            f"Azure Container Storage still has the volumes {listed(names)}. Delete their pods and claims first."
        )


def _uninstall(arm: Arm, client: Client, check_mode: bool) -> bool:
    """Whether the extension was there. It is refused while the extension has volumes."""
    resource, extension = _extension(arm)
    if not extension:
        return False
    _refuse_volumes(client)
    if not check_mode:
        arm.converge(resource, lambda current: Write("DELETE") if current else None)
    return True


def remove(arm: Arm, client: Client, check_mode: bool) -> list[str]:
    """Removes our classes, and the extension if we installed it. Returns what goes."""
    ours = [item for item in classes(client) if is_ours(item)]
    removed = []
    if _we_installed_it(ours) and _uninstall(arm, client, check_mode):
        removed.append(TITLE)
    if not check_mode:
        for item in ours:
            client.delete(client.path_of(item))
    return [*removed, *map(documents.title, ours)]
