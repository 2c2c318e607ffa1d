"""Another team's pod, reduced to what the checks need: its GPUs, and its part in the GPU stack. No I/O.

Each field is taken by name, so that one that the evidence gains later stays out.
"""

from __future__ import annotations

from ..._base.types import Json
from ..._model import allocators, owners
from ..._model.kube import impact
from ..._model.kube.objects import OWN_GPUS, full_name, is_gpu_resource, is_ours, labels_of, own_gpus
from ..._model.kube.ownership import VERDICT
from ..read.excerpt import only
from .aliases import HIDDEN, Aliases


def _resources(pod: Json, container: Json) -> Json:
    def of_gpus(amounts: Json) -> Json:
        names = (name for name in amounts if is_gpu_resource(name, own_gpus(pod)) or name in allocators.SHARES)
        return only(amounts, names)

    resources = container.get("resources", {})
    claims = {"claims": [{"name": HIDDEN}]} if resources.get("claims") else {}
    return {key: of_gpus(resources[key]) for key in ("limits", "requests") if key in resources} | claims


def _stack_containers(pod: Json) -> set[str]:
    """The names of those that run a device plugin, an exporter or an allocator."""
    names = {container["name"] for container in pod["spec"]["containers"] if allocators.of_container(container)}
    if owners.part_of(pod):
        names.add(owners.serving_container(pod)["name"])
    return names


def _container_names(pod: Json) -> dict[str, str]:
    of_stack = _stack_containers(pod)
    names = [container["name"] for key in ("containers", "initContainers") for container in pod["spec"].get(key, [])]
    return {name: name if name in of_stack else f"{HIDDEN}-{index}" for index, name in enumerate(names)}


def _spec(pod: Json, names: dict[str, str]) -> Json:
    spec, of_stack = pod["spec"], _stack_containers(pod)

    def container(entry: Json) -> Json:
        if entry["name"] in of_stack:
            return entry
        hidden = {"name": names[entry["name"]], "image": HIDDEN, "resources": _resources(pod, entry)}
        return hidden | only(entry, ("restartPolicy",))

    reduced = only(spec, ("nodeName", "nodeSelector"))
    reduced |= {key: list(map(container, spec.get(key, []))) for key in ("containers", "initContainers")}
    reduced["volumes"] = [only(volume, ("hostPath",)) for volume in spec.get("volumes", [])]
    if spec.get("resourceClaims"):
        reduced["resourceClaims"] = [{"name": HIDDEN}]
    if spec.get("schedulerName") == allocators.KAI_SCHEDULER:
        reduced["schedulerName"] = allocators.KAI_SCHEDULER
    return reduced


def _status(pod: Json, names: dict[str, str]) -> Json:
    status = pod["status"]
    reduced = only(status, ("phase",))
    reduced["conditions"] = [only(entry, ("type", "status")) for entry in status.get("conditions", [])]
    for key in ("containerStatuses", "initContainerStatuses"):
        reduced[key] = [entry for entry in status.get(key, []) if entry["name"] in _stack_containers(pod)]
    if extended := status.get("extendedResourceClaimStatus"):
        served = [{"containerName": names.get(entry["containerName"])} for entry in extended.get("requestMappings", [])]
        reduced["extendedResourceClaimStatus"] = {"resourceClaimName": HIDDEN, "requestMappings": served}
    return reduced


def _role(pod: Json) -> tuple[bool, ...]:
    return tuple(owners.serves(pod, part, vendor) for part in owners.OUR_APPS.values() for vendor in ("nvidia", "amd"))


def hidden(pod: Json, aliases: Aliases) -> Json:
    namespace, __, name = aliases.name(full_name(pod)).partition("/")
    metadata = {
        "namespace": namespace,
        "name": name,
        "uid": aliases.uid(pod["metadata"]["uid"]),
        "labels": allocators.kai_groups(pod),
        # The evidence has only the allocators' annotations, which name GPUs.
        **only(pod["metadata"], ("annotations", "deletionTimestamp")),
    }
    if impact.is_daemon(pod):
        metadata["ownerReferences"] = [{"kind": "DaemonSet", "name": HIDDEN, "controller": True}]
    names = _container_names(pod)
    reduced = {VERDICT: is_ours(pod), "metadata": metadata, "spec": _spec(pod, names), "status": _status(pod, names)}
    # Some exporters and plugins are known only by a label.
    if _role(reduced) != _role(pod):
        metadata["labels"] = labels_of(pod)
    return reduced | only(pod, (OWN_GPUS,))
