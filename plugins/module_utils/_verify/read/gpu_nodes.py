"""Which nodes have or had GPUs, whatever the description says. No I/O."""

from __future__ import annotations

from dataclasses import dataclass

from ..._base.types import Json
from ..._description import amd
from ..._description.pools import KARPENTER_POOL, Pool
from ..._model.azure.identity import AGENT_POOL
from ..._model.kube.objects import (
    GPU_PREFIXES,
    annotations_of,
    full_name,
    has_labels,
    is_gpu_resource,
    is_ours,
    labels_of,
    name_of,
    own_gpus,
    taints_of,
)
from ..._model.names import APP, POOL, SETUP
from ..._model.owners import Vendor
from ..._model.records import marks
from ..._model.records.fleet_record import FleetRecord

POOL_LABELS = (POOL, AGENT_POOL, "cloud.google.com/gke-nodepool", "eks.amazonaws.com/nodegroup", KARPENTER_POOL)
# Our pods that run only on a pool's nodes.
NODE_APPS = ("node-agent", "device-plugin", "gpu-exporter")
# Any value counts: the GPU Operator sets gpu.present to false on a node that has lost its GPUs.
GPU_LABELS = (
    "nvidia.com/gpu.present",
    "nvidia.com/gpu.product",
    "nvidia.com/gpu.count",
    "feature.node.kubernetes.io/pci-10de.present",
    "feature.node.kubernetes.io/pci-0300_10de.present",
    "feature.node.kubernetes.io/pci-0302_10de.present",
    "cloud.google.com/gke-accelerator",
)
# Their value starts with the vendor's name. They may also name an accelerator that is no GPU.
VENDOR_LABELS = (
    "kubernetes.azure.com/accelerator",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-manufacturer",
    "karpenter.azure.com/sku-gpu-manufacturer",
    "eks.amazonaws.com/instance-gpu-manufacturer",
)
AMD_LABELLER = ("amd.com/gpu.", "beta.amd.com/gpu.")


@dataclass(frozen=True)
class GpuNode:
    """A node that has or had GPUs. `sign` says what shows them. `our_pool` is the pool that it is in, or was."""

    node: Json
    sign: str
    our_pool: str | None

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    def pool(self) -> Pool:
        """The pool that its labels suggest, for a run with no description."""
        labels = labels_of(self.node)
        vendor: Vendor = "amd" if _shows_amd(self.node) else "nvidia"
        unnamed = "amd-nodes" if vendor == "amd" else "gpu-nodes"
        by_label = next((labels[key] for key in POOL_LABELS if key in labels), unnamed)
        return Pool(self.our_pool or by_label, {}, vendor=vendor)


def _shows_amd(node: Json) -> bool:
    labels = labels_of(node)
    is_named = any(labels.get(key, "").startswith("amd") for key in VENDOR_LABELS)
    return amd.shows_on(node) or is_named or any(key.startswith(AMD_LABELLER) for key in labels)


def _is_gpu_label(key: str, value: str) -> bool:
    if key in VENDOR_LABELS:
        return value.startswith(("nvidia", "amd"))
    return key in GPU_LABELS or key.startswith(AMD_LABELLER) or amd.LABELS.get(key) == value


def _own_sign(node: Json) -> str | None:
    for resource, count in node["status"].get("capacity", {}).items():
        if is_gpu_resource(resource, own_gpus(node)):
            return f"its capacity of {resource} is {count}"
    for key, value in labels_of(node).items():
        if _is_gpu_label(key, value):
            return f"it has the label {key}={value}"
    for taint in taints_of(node):
        if taint["key"].startswith(GPU_PREFIXES):
            return f"it has the taint {taint['key']}"
    return None


def _sign(node: Json, our_pod: Json | None, recorded_pool: str | None) -> str | None:
    if sign := _own_sign(node):
        return sign
    if our_pod:
        return f"{full_name(our_pod)} runs on it"
    if POOL in labels_of(node) or {marks.RECORD, SETUP} & set(annotations_of(node)):
        return "it has a pool's labels or taints"
    if recorded_pool:
        return f"it matches the recorded selector of the pool {recorded_pool}"
    return None


def in_doubt(nodes: list[Json]) -> list[str]:
    """The nodes of which our pods may tell more. The others show their GPUs and their pool themselves."""
    return [name_of(node) for node in nodes if not (labels_of(node).get(POOL) and _own_sign(node))]


def find(nodes: list[Json], our_pods: list[Json], record: FleetRecord) -> list[GpuNode]:
    """The GPU nodes. One that joined after the last run has no marks: only its pool's selector and our pods show it."""
    node_pods = [pod for pod in our_pods if is_ours(pod) and labels_of(pod).get(APP) in NODE_APPS]
    pods = {pod["spec"].get("nodeName"): pod for pod in node_pods}
    selectors = {name: pool["selector"] for name, pool in record.get("pools", {}).items() if pool["selector"]}
    found = []
    for node in nodes:
        pod = pods.get(name_of(node))
        recorded_pool = next((name for name, selector in selectors.items() if has_labels(node, selector)), None)
        if sign := _sign(node, pod, recorded_pool):
            our_pool = labels_of(node).get(POOL) or labels_of(pod or {}).get(POOL) or recorded_pool
            found.append(GpuNode(node, sign, our_pool))
    return found
