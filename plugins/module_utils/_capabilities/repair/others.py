"""Whether NVSentinel or a cloud is already acting on a node. Two that repair at once undo each other. No I/O."""

from __future__ import annotations

from datetime import datetime

from ..._base.types import Json
from ..._model.kube.objects import annotations_of, condition, labels_of, taints_of

NVSENTINEL_EVENT = "quarantineHealthEvent"
NVSENTINEL_STATE = "dgxc.nvidia.com/nvsentinel-state"
NVSENTINEL_MANAGES = "k8saas.nvidia.com/ManagedByNVSentinel"
# In these it is at work whatever the label says, which only keeps it from starting.
NVSENTINEL_BUSY = ("draining", "remediating")
NVSENTINEL_ENDED = ("drain-failed", "remediation-failed", "remediation-succeeded")
# By the start of a taint's key, what it says.
TAINTS = {
    "remediator.kubernetes.azure.com/": "AKS is repairing it",
    "cloud.google.com/impending-node-termination": "GKE is about to stop it",
    "cloud.google.com/maintenance-window-started": "GKE is maintaining its host",
    # Not its rebalance-recommendation, after which the machine may run on for ever.
    "aws-node-termination-handler/spot-itn": "AWS is about to stop it",
    "aws-node-termination-handler/scheduled-maintenance": "AWS has scheduled maintenance for it",
    "aws-node-termination-handler/asg-lifecycle-termination": "AWS is about to stop it",
    "karpenter.sh/disrupted": "Karpenter is removing it",
    "ToBeDeletedByClusterAutoscaler": "the autoscaler is removing it",
    "node.cloudprovider.kubernetes.io/shutdown": "the cloud has shut it down",
    "node.kubernetes.io/out-of-service": "it is marked as out of service",
}
# EKS repairs a node after 10 minutes, if its repair is on. The node does not tell whether it is.
EKS_SECONDS = 30 * 60


def _nvsentinel(node: Json) -> str | None:
    labels = labels_of(node)
    state = labels.get(NVSENTINEL_STATE) or ("quarantined" if annotations_of(node).get(NVSENTINEL_EVENT) else None)
    if not state or state in NVSENTINEL_ENDED:
        return None
    why = f"NVSentinel is handling it ({state})"
    if state in NVSENTINEL_BUSY:
        return why
    if labels.get(NVSENTINEL_MANAGES) == "false":
        return None
    return (
        f"{why}. If NVSentinel is not set up to repair it, "
        f"label the node {NVSENTINEL_MANAGES}=false until it is repaired"
    )


def _by_taint(node: Json) -> str | None:
    for taint in taints_of(node):
        for start, meaning in TAINTS.items():
            if taint["key"].startswith(start):
                return f"{meaning} (the taint {taint['key']}). Remove that if it is stale"
    return None


def _by_condition(node: Json, now: float) -> str | None:
    if condition(node, "VMEventScheduled").get("status") == "True":
        return "Azure has scheduled maintenance for it (the condition VMEventScheduled)"
    hardware = condition(node, "AcceleratedHardwareReady")
    if hardware.get("status") != "False" or not hardware.get("lastTransitionTime"):
        return None
    left = datetime.fromisoformat(hardware["lastTransitionTime"]).timestamp() + EKS_SECONDS - now
    if left <= 0:
        return None
    return f"EKS has seen the fault, and may repair it. If it has not in {left // 60 + 1:.0f} minutes, run again"


def acting_on(node: Json, now: float) -> str | None:
    return _nvsentinel(node) or _by_taint(node) or _by_condition(node, now)
