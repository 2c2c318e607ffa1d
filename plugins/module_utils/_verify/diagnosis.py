"""Why the exporter or Prometheus names other pods than it should, as a remedy. No I/O."""

from __future__ import annotations

from .._fleet.owners import AKS_EXPORTER
from .._kube.objects import full_name, labels_of, requested_gpus
from .model import Evidence, Gap

RELABELLED = "Look for metric_relabel_configs that drop or rewrite pod and namespace, or exported_pod and exported_namespace."
OF_AKS = "AKS starts its exporter without --kubernetes, so it names no pod. Use an unmanaged pool, or waive this check and attribution.probe for the pool."
SHARERS = "Set KUBERNETES_VIRTUAL_GPUS=true on the exporter: without it, a shared GPU gets the name of one pod."
# For a pod on a device that it was not given: one that holds another, and one that asked for none.
TRESPASS = {
    "nvidia": (
        "The pod was given another device. Look at its NVIDIA_VISIBLE_DEVICES and CUDA_VISIBLE_DEVICES, and at MPS.",
        "Make the pod request its GPUs. NVIDIA_VISIBLE_DEVICES=all gets it past the scheduler.",
    ),
    "amd": (
        "The pod was given another device. It sees them all if it is privileged, or mounts /dev/dri.",
        "Make the pod request its GPUs. Being privileged, or mounting /dev/kfd, gets it past the scheduler.",
    ),
}


def _unlisted_resource(evidence: Evidence, holders: set[str]) -> str | None:
    counted = ["nvidia.com/gpu", *(evidence.exporter_setting("NVIDIA_RESOURCE_NAMES") or "").split(",")]
    asked = (name for pod in evidence.pods if full_name(pod) in holders for name in requested_gpus(pod))
    name = next((name for name in asked if name not in counted and not name.startswith("nvidia.com/mig-")), None)
    return name and f"Add {name} to NVIDIA_RESOURCE_NAMES on the exporter: it ignores every resource that is not listed."


def _id_type(evidence: Evidence) -> str | None:
    allocations = [] if isinstance(evidence.host, Gap) else evidence.host["kubelet"].get("allocations", [])
    by_name = any(name.startswith("nvidia") for allocation in allocations for name in allocation["ids"])
    needed = "device-name" if by_name else "uid"
    if (evidence.exporter_setting("DCGM_EXPORTER_KUBERNETES_GPU_ID_TYPE") or "uid") == needed:
        return None
    return f"Set DCGM_EXPORTER_KUBERNETES_GPU_ID_TYPE={needed} on the exporter: that is how the device plugin names GPUs."


def _socket(evidence: Evidence) -> str:
    root = "the kubelet's root" if isinstance(evidence.host, Gap) else evidence.host["kubelet"]["root"]
    paths = [volume["hostPath"]["path"].rstrip("/") for pod in evidence.exporters for volume in pod["spec"].get("volumes", []) if "hostPath" in volume]
    mounted = next((path for path in paths if path.endswith("/pod-resources")), None)
    if mounted and not isinstance(evidence.host, Gap) and mounted != f"{root}/pod-resources":
        return f"The exporter mounts {mounted}, and the kubelet's socket is in {root}/pod-resources. Mount that. For ours, run the site playbook."
    setting = "" if evidence.is_amd else ", and DCGM_EXPORTER_KUBERNETES=true"
    return f"The exporter needs {root}/pod-resources mounted{setting}. For ours, run the site playbook."


def of_exporter(evidence: Evidence, holders: set[str], named: set[str], is_slice: bool) -> str:
    if named - {full_name(pod) for pod in evidence.pods}:
        return "That pod has finished, and the kubelet still lists it to the exporter. Delete the pod."
    if evidence.is_amd:
        return "Restart the exporter on this node." if named else _socket(evidence)
    if named & set(map(full_name, evidence.exporters)):
        return "The exporter asks for a GPU itself. Remove that request: it needs only NVIDIA_VISIBLE_DEVICES=all."
    if named:
        return SHARERS if named < holders else "Restart the exporter on this node."
    others_named = any(series.pods for series in (evidence.exported or {}).values())
    if labels_of(evidence.node).get(AKS_EXPORTER) == "enabled" and not others_named:
        return OF_AKS
    slices = "The exporter cannot match MIG devices to their instances. Upgrade it, and run it privileged."
    return (
        _unlisted_resource(evidence, holders)
        or (slices if is_slice and others_named else None)
        or (None if is_slice else _id_type(evidence))
        or _socket(evidence)
    )
