"""Azure Container Storage serves the nodes whose pools use it."""

from __future__ import annotations

from ..._base.types import Json
from ..._clients.azure import container_storage
from ..._clients.kube.client import ApiError, Client
from ..._model.checks.check import Check
from ..._model.kube.objects import is_ready, labels_of, name_of
from ..._verify.checks.remedies import RUN_SITE
from ..._verify.model import Evidence
from ..._verify.read.access import NOT_FOR_AUDITOR, Access


def _of_node(evidence: Evidence, classes: list[Json], drivers: list[Json]) -> Check:
    local = evidence.answer.get("cache") if evidence.answer else None
    if local and local["mounted"]:
        message = "the node's disks are in use by a local cache"
        remedy = "Run site with the backend local and state: absent."
    elif not any(container_storage.allows_node(item, labels_of(evidence.node)) for item in classes):
        message = "no StorageClass of Azure Container Storage applies to the node"
        remedy = RUN_SITE
    elif not any(driver["name"] == container_storage.DRIVER for driver in drivers):
        message = "Azure Container Storage's driver has not registered with the kubelet"
        remedy = "Look at its pods in kube-system, and run verify again."
    else:
        return evidence.check("cache.container_storage", "pass", "Azure Container Storage's driver serves the node")
    return evidence.check("cache.container_storage", "fail", message, remedy)


def of_nodes(client: Client, nodes: list[Evidence], access: Access) -> list[Check]:
    users = [evidence for evidence in nodes if evidence.pool.container_storage and is_ready(evidence.node)]
    if not users:
        return []
    try:
        classes = container_storage.classes(client)
        csi_nodes = client.all_of("storage.k8s.io/v1", "CSINode")
        drivers = {name_of(item): item["spec"].get("drivers") or [] for item in csi_nodes}
    except ApiError as error:
        if not access.refusal(
            error, "list storageclasses and csinodes", "Azure Container Storage was not checked", NOT_FOR_AUDITOR
        ):
            raise
        return []
    return [_of_node(evidence, classes, drivers.get(evidence.name, [])) for evidence in users]
