"""Nodes that are made from an image, and get a new driver or OS with a new image. No I/O."""

from __future__ import annotations

from ..._base.types import Json
from ..._model.azure.identity import NODE_GROUP
from ..._model.kube.objects import labels_of
from ..._plan.model import PoolPlan

# The first label that a node has names the owner. Karpenter is last, since AKS and EKS run it under their own names.
MANAGED_IMAGES = {
    NODE_GROUP: "AKS",
    "cloud.google.com/gke-nodepool": "GKE",
    "eks.amazonaws.com/nodegroup": "EKS",
    "alpha.eksctl.io/nodegroup-name": "EKS",
    "node.openshift.io/os_id": "OpenShift",
    "doks.digitalocean.com/node-pool": "DigitalOcean",
    "worker.gardener.cloud/pool": "Gardener",
    "karpenter.sh/nodepool": "Karpenter",
}
# Its other value `hybrid` marks the user's own machines.
EKS_COMPUTE_TYPE = "eks.amazonaws.com/compute-type"
IMMUTABLE_SYSTEMS = ("Bottlerocket", "Talos", "Flatcar")
# These also run plain distributions, which have no driver until someone installs one.
TAKE_OWN_IMAGES = ("EKS", "Karpenter", "DigitalOcean", "Gardener")


def owner_of(node: Json, pool: PoolPlan) -> str | None:
    """Whose image holds the node's driver and OS. A pool says with owners.driver that the image is the user's own."""
    owner = _maker(node)
    if pool.owners.get("driver") == "gpufleet" and owner in TAKE_OWN_IMAGES:
        return _immutable_system(node)
    return owner


def _immutable_system(node: Json) -> str | None:
    name = node.get("status", {}).get("nodeInfo", {}).get("osImage", "")
    return next((system for system in IMMUTABLE_SYSTEMS if name.startswith(system)), None)


def _maker(node: Json) -> str | None:
    labels = labels_of(node)
    if labels.get(EKS_COMPUTE_TYPE) == "auto":
        return "EKS"
    for label, owner in MANAGED_IMAGES.items():
        if label in labels:
            return owner
    # A self-managed group of EKS has no label.
    is_on_ec2 = node.get("spec", {}).get("providerID", "").startswith("aws://")
    kubelet_version = node.get("status", {}).get("nodeInfo", {}).get("kubeletVersion", "")
    if is_on_ec2 and "-eks-" in kubelet_version:
        return "EKS"
    return _immutable_system(node)
