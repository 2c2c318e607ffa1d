"""A pool's variants: one for each kubelet root and NVIDIA runtime that its nodes have. No I/O."""

from __future__ import annotations

from typing import NamedTuple

from .._base.digests import digest
from .._base.types import Json
from .._model.azure.identity import AGENT_POOL, NODE_GROUP
from .._model.kube.objects import has_labels, labels_of
from .._model.names import SETUP

GKE_GPUS = ("cloud.google.com/gke-accelerator", "cloud.google.com/gke-nodepool", "cloud.google.com/compute-class")
GKE_WITHOUT_PLUGIN = "gke-no-default-nvidia-gpu-device-plugin"
GKE_DRIVER_ROOT = "/home/kubernetes/bin/nvidia"


class Setup(NamedTuple):
    kubelet_root: str
    runtime_class: str | None
    # The folder that a pod must mount, where no runtime adds the driver.
    driver_root: str | None = None

    @property
    def id(self) -> str:
        """It is in nodes' labels and DaemonSets' names, so a field that is not set does not change it."""
        return digest(self if self.driver_root else (self.kubelet_root, self.runtime_class))


def _has_googles_stack(node: Json) -> bool:
    """Google's plugin mounts the driver into pods, and there is no NVIDIA runtime."""
    labels = labels_of(node)
    return any(key in labels for key in GKE_GPUS) and labels.get(GKE_WITHOUT_PLUGIN) != "true"


def future_node(pool: Json) -> Json:
    """What is known of the first node of an empty pool."""
    on_aks = pool["aks"] or AGENT_POOL in pool["selector"]
    return {"metadata": {"labels": {**pool["selector"], **({NODE_GROUP: ""} if on_aks else {})}}}


def setup_of(pool: Json, node: Json, facts: Json, class_of_handler: dict[str, str]) -> Setup:
    kubelet_root = (pool["kubelet_root"] or facts.get("kubelet_root", "/var/lib/kubelet")).rstrip("/")
    if _has_googles_stack(node) and not pool["runtime_class"]:
        return Setup(kubelet_root, None, GKE_DRIVER_ROOT)
    if pool.get("vendor") == "amd":
        runtime_class: str | None = None
    elif (
        pool["driver"]
        and pool["owners"]["driver"] != "external"
        and (facts.get("named_nvidia") or facts.get("toolkit") is False)
    ):
        # The driver role makes this handler, and it stays whichever runtime is the default.
        runtime_class = class_of_handler.get("nvidia", "nvidia")
    elif "handler" in facts:
        runtime_class = facts["handler"] and class_of_handler.get(facts["handler"], facts["handler"])
    else:
        # AKS makes NVIDIA's runtime the default, and has no handler named nvidia.
        runtime_class = None if NODE_GROUP in labels_of(node) else class_of_handler.get("nvidia")
    if pool["runtime_class"]:
        runtime_class = None if pool["runtime_class"] == "default" else pool["runtime_class"]
    return Setup(kubelet_root, runtime_class)


def variant(pool: Json, setup: Setup, usual: bool, shared: bool) -> Json:
    # A node that joins later has no label of ours, and so gets the usual set-up.
    expression = (
        {"key": SETUP, "operator": "DoesNotExist"} if usual else {"key": SETUP, "operator": "In", "values": [setup.id]}
    )
    return {
        "name": pool["name"] + ("" if usual else f"-{setup.id[:6]}"),
        "pool": pool,
        "expression": expression,
        "shared": shared,
        **setup._asdict(),
    }


def likely_variant(pool: Json, nodes: list[Json]) -> Json:
    """Before any agent has answered. It names no RuntimeClass, since that may not be made yet."""
    node = next((node for node in nodes if has_labels(node, pool["selector"])), future_node(pool))
    setup = setup_of(pool, node, {}, {})._replace(runtime_class=None)
    return variant({**pool, "nodes": []}, setup, usual=True, shared=(pool["replicas"] or 1) > 1)
