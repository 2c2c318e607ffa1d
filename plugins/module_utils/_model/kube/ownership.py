"""Whether an object is ours. Labels never decide, since every copy has them too. No I/O.

The evidence, strongest first:

1. The annotation `gpufleet/object`, which names the object that we wrote.
   It outlives a backup, and a copy gives itself away by it.
2. Our record of the objects that we applied, for a caller that has read it.
3. The field manager of our label. What an earlier release made has only this.

A pod is ours if one of our workloads controls it.
"""

from __future__ import annotations

from ..._base.types import Json
from ..names import APP, MANAGED_BY, MONITORING_NAMESPACE, OURS, POOL, SCOPE, SYSTEM_NAMESPACE
from .managers import OUR_MANAGER

STAMP = "gpufleet/object"
# The stamp with which a user hands an object to us. The next apply replaces it.
ADOPT = "adopt"
OUR_SCOPES = "gpufleet."
# A pod's template, and its excerpt in the evidence, cannot be judged alone. They carry the answer under this key.
VERDICT = "ours"


def _labels(item: Json) -> dict[str, str]:
    return item.get("metadata", {}).get("labels") or {}


def _stamp(item: Json) -> str | None:
    return (item.get("metadata", {}).get("annotations") or {}).get(STAMP)


def _address(item: Json) -> str:
    metadata = item.get("metadata", {})
    return "/".join(filter(None, (metadata.get("namespace"), metadata.get("name"))))


def has_our_label(item: Json) -> bool:
    """Whether it has our managed-by label. That is a hint for where to look, and no proof."""
    return _labels(item).get(MANAGED_BY) == OURS[MANAGED_BY]


def has_our_scope(item: Json) -> bool:
    """Whether its scope is the fleet's. Users' own playbooks name theirs, with the manifests module."""
    return _labels(item).get(SCOPE, OUR_SCOPES).startswith(OUR_SCOPES)


def stamped(item: Json) -> Json:
    annotations = {**(item["metadata"].get("annotations") or {}), STAMP: _address(item)}
    return {**item, "metadata": {**item["metadata"], "annotations": annotations}}


def _is_pod(item: Json) -> bool:
    return "containers" in item.get("spec", {})


def _we_set_the_label(item: Json) -> bool:
    # All that has a scope was applied. The ledger, a generated Secret and the probes were created.
    is_created = SCOPE not in _labels(item) and (not _is_pod(item) or _labels(item).get(APP) == "probe")
    for entry in item.get("metadata", {}).get("managedFields") or []:
        labels = entry.get("fieldsV1", {}).get("f:metadata", {}).get("f:labels", {})
        if (
            entry.get("manager") == OUR_MANAGER
            and f"f:{MANAGED_BY}" in labels
            and (entry["operation"] == "Apply" or is_created)
        ):
            return True
    return False


def is_managed(item: Json, is_recorded: bool = False) -> bool:
    """Whether this collection wrote the object, for the fleet or for a user's own playbook."""
    stamp = _stamp(item)
    if stamp in (_address(item), ADOPT):
        return True
    if not has_our_label(item):
        return False
    return is_recorded or (not stamp and _we_set_the_label(item))


def _controller_of_ours(pod: Json) -> tuple[str, str] | None:
    """The kind and the name of our workload that makes pods with these labels."""
    labels, namespace = _labels(pod), pod["metadata"].get("namespace")
    if namespace == SYSTEM_NAMESPACE:
        return "DaemonSet", f"{labels.get(APP)}-{labels.get('app.kubernetes.io/instance') or labels.get(POOL)}"
    if namespace == MONITORING_NAMESPACE:
        return "ReplicaSet", f"{labels.get(APP)}-{labels.get('pod-template-hash')}"
    return None


def _stands_in_our_place(item: Json) -> bool:
    """Whether it has the name and labels of a DaemonSet of ours, as one has that was restored with no proof.

    It must not pass for an external plugin. So it counts as a part of the fleet: applying it is tried, and is refused
    with the way to adopt it.
    """
    template = item.get("spec", {}).get("template")
    if not template or not has_our_label(item):
        return False
    pod = {"metadata": {"namespace": item["metadata"].get("namespace"), "labels": _labels(template)}}
    return _controller_of_ours(pod) == ("DaemonSet", item["metadata"]["name"])


def _is_the_fleets(item: Json) -> bool:
    if VERDICT in item:
        return bool(item[VERDICT])
    owners = item.get("metadata", {}).get("ownerReferences") or []
    controller = next((owner for owner in owners if owner.get("controller")), None)
    if controller and _is_pod(item):
        return has_our_label(item) and (controller["kind"], controller.get("name")) == _controller_of_ours(item)
    return (is_managed(item) or _stands_in_our_place(item)) and has_our_scope(item)


def is_ours(item: Json, app: str | None = None) -> bool:
    """Whether the object or the pod is a part of the fleet, and of this app if one is named."""
    return app in (None, _labels(item).get(APP)) and _is_the_fleets(item)


def kubectl_target(item: Json) -> str:
    namespace = item["metadata"].get("namespace")
    target = f"{item['kind'].lower()}/{item['metadata']['name']}"
    return f"--namespace={namespace} {target}" if namespace else target


def adoption_command(item: Json) -> str:
    return f"kubectl annotate --overwrite {kubectl_target(item)} {STAMP}={ADOPT}"
