"""Keeping autoscalers from deleting a node that we have emptied, which looks unneeded to them. No I/O."""

from __future__ import annotations

from ..._base.types import Json
from ..kube.managers import is_set_by_another
from ..kube.objects import annotations_of

AUTOSCALER = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
KARPENTER = "karpenter.sh/do-not-disrupt"
# Both take this exact value, and no other.
ON = "true"
# AKS sets the autoscaler's annotation too while it upgrades a node, and gives its reason in this one.
AKS_REASON = "kubernetes.azure.com/azure-cluster-autoscaler-scale-down-disabled-reason"


def unprotected(node: Json) -> dict[str, str | None]:
    """The annotations that are still to be set, with the values that they have now."""
    present = annotations_of(node)
    return {key: present.get(key) for key in (AUTOSCALER, KARPENTER) if present.get(key) != ON}


def _is_still_ours(node: Json, key: str) -> bool:
    if key == AUTOSCALER and AKS_REASON in annotations_of(node):
        return False
    return annotations_of(node).get(key) == ON and not is_set_by_another(node, "metadata", "annotations", key)


def restored(node: Json, replaced: dict[str, str | None]) -> dict[str, str | None]:
    """The annotations of a patch that puts the earlier values back. One that another has set since then stays."""
    return {key: value for key, value in replaced.items() if _is_still_ours(node, key)}
