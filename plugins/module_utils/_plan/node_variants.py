"""A pool's variants: one for each kubelet root and NVIDIA runtime that its nodes have. No I/O."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from .._base.digests import digest
from .._base.types import Json
from .._model.azure.identity import AGENT_POOL, NODE_GROUP
from .._model.kube.objects import has_labels, labels_of
from .._model.names import SETUP
from .._model.node import setup as node_program
from .._model.records.setup_record import SetupRecord
from .model import PoolPlan, Variant

GKE_GPUS = ("cloud.google.com/gke-accelerator", "cloud.google.com/gke-nodepool", "cloud.google.com/compute-class")
GKE_WITHOUT_PLUGIN = "gke-no-default-nvidia-gpu-device-plugin"
GKE_DRIVER_ROOT = "/home/kubernetes/bin/nvidia"
USUAL_KUBELET_ROOT = "/var/lib/kubelet"

# What a node's agent has said, in this run or an earlier one. Empty until then.
Facts = node_program.Setup | SetupRecord


class Setup(NamedTuple):
    """What a node's plugin and exporter must know about it."""

    kubelet_root: str
    runtime_class: str | None
    # The folder that a pod must mount, where no runtime adds the driver.
    driver_root: str | None = None

    @property
    def id(self) -> str:
        """A digest for nodes' labels and DaemonSets' names. A field that is not set must not change it."""
        return digest(self if self.driver_root else (self.kubelet_root, self.runtime_class))


def _has_googles_stack(node: Json) -> bool:
    """Whether Google's plugin mounts the driver into pods. There is then no NVIDIA runtime."""
    labels = labels_of(node)
    return any(key in labels for key in GKE_GPUS) and labels.get(GKE_WITHOUT_PLUGIN) != "true"


def future_node(pool: PoolPlan) -> Json:
    """What is known of the first node of an empty pool."""
    labels = dict(pool.selector)
    if pool.aks or AGENT_POOL in pool.selector:
        labels[NODE_GROUP] = ""
    return {"metadata": {"labels": labels}}


def _runtime_class(pool: PoolPlan, node: Json, facts: Facts, class_of_handler: dict[str, str]) -> str | None:
    """The RuntimeClass that gives a pod the node's GPUs, or None if the default runtime does."""
    if pool.runtime_class:
        return None if pool.runtime_class == "default" else pool.runtime_class
    if pool.vendor == "amd":
        return None
    has_our_driver = pool.driver and pool.owners["driver"] != "external"
    if has_our_driver and (facts.get("named_nvidia") or facts.get("toolkit") is False):
        # The driver role makes this handler, and it stays whichever runtime is the default.
        return class_of_handler.get("nvidia", "nvidia")
    if "handler" in facts:
        handler = facts["handler"]
        return handler and class_of_handler.get(handler, handler)
    # AKS makes NVIDIA's runtime the default, and has no handler named nvidia.
    return None if NODE_GROUP in labels_of(node) else class_of_handler.get("nvidia")


def setup_of(pool: PoolPlan, node: Json, facts: Facts, class_of_handler: dict[str, str]) -> Setup:
    kubelet_root = (pool.kubelet_root or facts.get("kubelet_root", USUAL_KUBELET_ROOT)).rstrip("/")
    if _has_googles_stack(node) and not pool.runtime_class:
        return Setup(kubelet_root, None, GKE_DRIVER_ROOT)
    return Setup(kubelet_root, _runtime_class(pool, node, facts, class_of_handler))


def variant(pool: PoolPlan, setup: Setup, usual: bool, shared: bool) -> Variant:
    if usual:
        # A node that joins later has no label of ours, and so gets the usual set-up.
        name = pool.name
        expression: Json = {"key": SETUP, "operator": "DoesNotExist"}
    else:
        name = f"{pool.name}-{setup.id[:6]}"
        expression = {"key": SETUP, "operator": "In", "values": [setup.id]}
    return Variant(name, pool, expression, shared, setup.kubelet_root, setup.runtime_class, setup.driver_root)


def likely_variant(pool: PoolPlan, nodes: list[Json]) -> Variant:
    """A guess before any agent has answered. It names no RuntimeClass, since that may not be made yet."""
    node = next((node for node in nodes if has_labels(node, pool.selector)), future_node(pool))
    setup = setup_of(pool, node, {}, {})._replace(runtime_class=None)
    return variant(replace(pool, nodes=[]), setup, usual=True, shared=(pool.replicas or 1) > 1)
