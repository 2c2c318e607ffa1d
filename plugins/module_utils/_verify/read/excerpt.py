"""The parts of nodes and pods that are evidence.

Evidence may go into a support ticket, so it has no command, environment or annotation of a user's,
but for those that say which share of which GPU a pod has.
"""

from __future__ import annotations

from collections.abc import Iterable

from ..._base.types import Json
from ..._model import allocators, owners
from ..._model.kube import impact
from ..._model.kube.objects import OWN_GPUS, annotations_of, controller_of, is_ours, labels_of
from ..._model.kube.ownership import VERDICT
from ..._model.names import APP, MANAGED_BY

EXPORTER_SETTINGS = (
    "DCGM_EXPORTER_INTERVAL",
    "DCGM_EXPORTER_LISTEN",
    "DCGM_EXPORTER_KUBERNETES",
    "DCGM_EXPORTER_KUBERNETES_GPU_ID_TYPE",
    "KUBERNETES_ENABLE_DRA",
    "KUBERNETES_VIRTUAL_GPUS",
    "NVIDIA_RESOURCE_NAMES",
    "METRICS_EXPORTER_PORT",
)
CLAIM_NAMES = ("resourceClaimStatuses", "extendedResourceClaimStatus")


def only(item: Json, keys: Iterable[str]) -> Json:
    return {key: item[key] for key in keys if key in item}


def of_node(node: Json) -> Json:
    annotations = {key: value for key, value in annotations_of(node).items() if key.startswith("gpufleet/")}
    return {
        **only(node, (OWN_GPUS,)),
        "metadata": {**only(node["metadata"], ("name", "labels", "deletionTimestamp")), "annotations": annotations},
        "spec": only(node["spec"], ("taints", "unschedulable")),
        "status": only(node["status"], ("conditions", "allocatable", "capacity", "addresses", "nodeInfo")),
    }


def of_pod(pod: Json) -> Json:
    serves = bool(owners.part_of(pod))

    def container(entry: Json) -> Json:
        settings = [variable for variable in entry.get("env", []) if serves and variable["name"] in EXPORTER_SETTINGS]
        return {**only(entry, ("name", "image", "resources", "restartPolicy", "ports")), "env": settings}

    spec = {key: list(map(container, pod["spec"].get(key, []))) for key in ("containers", "initContainers")}
    volumes = [only(volume, ("name", "hostPath")) for volume in pod["spec"].get("volumes", []) if serves]
    # A container's last words are kept only for the plugin, the exporter and the agent.
    states = ("containerStatuses", "initContainerStatuses") if serves or is_ours(pod, "node-agent") else ()
    # A DaemonSet's selector tells why a label still waits.
    owner: Json = {}
    if impact.is_daemon(pod):
        owner = {"ownerReferences": [only(controller_of(pod), ("kind", "name", "controller"))]}
        spec |= only(pod["spec"], ("nodeSelector",))
    annotations = only(annotations_of(pod), allocators.ANNOTATIONS)
    spec |= only(pod["spec"], ("nodeName", "runtimeClassName", "resourceClaims", "schedulerName"))
    return {
        VERDICT: is_ours(pod),
        **only(pod, (OWN_GPUS,)),
        "metadata": {
            **only(pod["metadata"], ("name", "namespace", "uid", "deletionTimestamp")),
            **owner,
            **({"annotations": annotations} if annotations else {}),
            "labels": only(labels_of(pod), (APP, MANAGED_BY, "app", "name", *allocators.kai_groups(pod))),
        },
        "spec": {**spec, "volumes": volumes},
        "status": only(pod["status"], ("phase", "podIP", "conditions", *CLAIM_NAMES, *states)),
    }
