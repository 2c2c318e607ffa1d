"""Why the exporter or Prometheus names other pods than it should, as a remedy. No I/O."""

from __future__ import annotations

from pathlib import PurePosixPath

from ..._model.kube.objects import full_name, is_ours, labels_of, requested_gpus
from ..._model.owners import AKS_EXPORTER
from ..model import Evidence
from . import grants
from .remedies import RESTART_EXPORTER

RELABELLED = (
    "Look for metric_relabel_configs that drop or rewrite pod and namespace, or exported_pod and exported_namespace."
)
OF_AKS = (
    "AKS starts its exporter without --kubernetes, so it names no pod. "
    "Remove the pool's owners.exporter and run the site playbook, to run gpufleet's exporter beside it."
)
OF_SLICES = (
    "The exporter cannot match MIG devices to their instances. Check that it runs privileged, or else upgrade it."
)


def of_intruder(evidence: Evidence, holds_another: bool) -> str:
    """The remedy for a pod that runs on a device that it was not given."""
    if holds_another and evidence.is_amd:
        return "The pod was given another device. It sees them all if it is privileged, or mounts /dev/dri."
    if holds_another:
        return (
            "The pod was given another device. Look at its NVIDIA_VISIBLE_DEVICES and CUDA_VISIBLE_DEVICES, and at MPS."
        )
    if evidence.is_amd:
        return "Make the pod request its GPUs. Being privileged, or mounting /dev/kfd, bypasses the scheduler."
    return "Make the pod request its GPUs. NVIDIA_VISIBLE_DEVICES=all bypasses the scheduler."


def of_sharers(evidence: Evidence) -> str:
    """The remedy where only some of a shared device's pods are named."""
    if _is_on(evidence, "KUBERNETES_VIRTUAL_GPUS"):
        return (
            "The exporter has KUBERNETES_VIRTUAL_GPUS=true already."
            " Read its log, and check that its version knows that setting."
        )
    return "Set KUBERNETES_VIRTUAL_GPUS=true on the exporter: without it, a shared GPU gets the name of one pod."


def _is_on(evidence: Evidence, setting: str) -> bool:
    return (evidence.exporter_setting(setting) or "").lower() in ("true", "t", "1")


def _unlisted_resource(evidence: Evidence, holders: set[str]) -> str | None:
    counted = ["nvidia.com/gpu", *(evidence.exporter_setting("NVIDIA_RESOURCE_NAMES") or "").split(",")]
    asked = (name for pod in evidence.pods if full_name(pod) in holders for name in requested_gpus(pod))
    name = next((name for name in asked if name not in counted and not name.startswith("nvidia.com/mig-")), None)
    if not name:
        return None
    return f"Add {name} to NVIDIA_RESOURCE_NAMES on the exporter: it ignores every resource that is not listed."


def _id_type(evidence: Evidence) -> str | None:
    allocations = evidence.answer["kubelet"].get("allocations") if evidence.answer else None
    if not allocations:
        return None
    by_name = any(name.startswith("nvidia") for allocation in allocations for name in allocation["ids"])
    needed = "device-name" if by_name else "uid"
    if (evidence.exporter_setting("DCGM_EXPORTER_KUBERNETES_GPU_ID_TYPE") or "uid") == needed:
        return None
    return (
        f"Set DCGM_EXPORTER_KUBERNETES_GPU_ID_TYPE={needed} on the exporter: that is how the device plugin names GPUs."
    )


def _of_claims(evidence: Evidence, is_slice: bool) -> str:
    """The remedy for a claimed device on which the exporter names no pod."""
    if evidence.exporters and not _is_on(evidence, "KUBERNETES_ENABLE_DRA"):
        ours = " The site playbook does that." if any(map(is_ours, evidence.exporters)) else ""
        return f"Set KUBERNETES_ENABLE_DRA=true on the exporter, and let it get, list and watch resourceslices.{ours}"
    if _is_on(evidence, "KUBERNETES_VIRTUAL_GPUS"):
        return "Turn KUBERNETES_VIRTUAL_GPUS off on the exporter: with it, 4.8 does not look at claims."
    if evidence.exporter_setting("DCGM_EXPORTER_KUBERNETES_GPU_ID_TYPE") == "device-name":
        return "Set DCGM_EXPORTER_KUBERNETES_GPU_ID_TYPE=uid on the exporter: it looks a claim up by the GPU's UUID."
    if mount := _mount(evidence) if evidence.exporters else None:
        return mount
    if is_slice:
        return "Check that the exporter is 4.8.3 or later: an earlier one names no pod on a claimed MIG slice."
    return (
        "Check that the exporter has a token that may get, list and watch resourceslices,"
        " and that it is 4.8.3 or later: an earlier one reads only resource.k8s.io/v1beta1."
    )


def _kubelet_root(evidence: Evidence) -> str | None:
    return evidence.answer["kubelet"]["root"] if evidence.answer else None


def _mount(evidence: Evidence) -> str | None:
    """What is wrong with the exporter's way to the kubelet's socket, as far as the evidence shows."""
    volumes = [volume for pod in evidence.exporters for volume in pod["spec"].get("volumes", [])]
    paths = [volume["hostPath"]["path"].rstrip("/") for volume in volumes if "hostPath" in volume]
    mounted = next((path for path in paths if "/pod-resources" in path), None)
    root = _kubelet_root(evidence)
    if not root:
        may_have_it = mounted or any(path.endswith("/kubelet") for path in paths)
        return None if may_have_it else "The exporter needs the kubelet's folder pod-resources mounted."
    socket = PurePosixPath(root, "pod-resources/kubelet.sock")
    if any(socket.is_relative_to(path) for path in paths):
        return None
    if mounted:
        return f"The exporter mounts {mounted}, and the kubelet's socket is in {socket.parent}. Mount that."
    return f"The exporter needs {socket.parent} mounted."


def _socket(evidence: Evidence) -> str:
    """The remedy for an exporter that names no pod at all."""
    if not evidence.exporters:
        return "Check that the exporter is set to name pods, and can reach the kubelet's pod-resources socket."
    lacking = []
    if mount := _mount(evidence):
        lacking.append(mount)
    if not evidence.is_amd and not _is_on(evidence, "DCGM_EXPORTER_KUBERNETES"):
        lacking.append("Set DCGM_EXPORTER_KUBERNETES=true on the exporter, unless it has the argument --kubernetes.")
    if lacking and any(map(is_ours, evidence.exporters)):
        lacking.append("The site playbook does that.")
    if lacking:
        return " ".join(lacking)
    remedy = (
        "The exporter is set to name pods, and has a volume for the kubelet's socket. Read its log, and restart it."
    )
    if not _kubelet_root(evidence):
        remedy += " The node was not read, so check too that the volume is under the kubelet's --root-dir."
    return remedy


def of_exporter(evidence: Evidence, holders: set[str], named: frozenset[str], is_slice: bool) -> str:
    """The remedy for a device that `holders` hold, and on which the exporter has `named`."""
    if named - {full_name(pod) for pod in evidence.pods}:
        return "That pod has finished, and the kubelet still lists it to the exporter. Delete the pod."
    if evidence.is_amd:
        return RESTART_EXPORTER if named else _socket(evidence)
    if named & {full_name(pod) for pod in evidence.exporters if requested_gpus(pod)}:
        return "The exporter asks for a GPU itself. Remove that request: it needs only NVIDIA_VISIBLE_DEVICES=all."
    if named:
        return of_sharers(evidence) if named < holders else RESTART_EXPORTER
    if holders & {grant.pod for grant in grants.of_dra(evidence) if grant.device}:
        return _of_claims(evidence, is_slice)
    others_named = any(series.pods for series in (evidence.exported or {}).values())
    if labels_of(evidence.node).get(AKS_EXPORTER) == "enabled" and not evidence.exporters and not others_named:
        return OF_AKS
    if unlisted := _unlisted_resource(evidence, holders):
        return unlisted
    if is_slice and others_named:
        return OF_SLICES
    if others_named:
        return "The exporter names other pods here, so it reaches the kubelet. Read its log, and restart it."
    id_type = None if is_slice else _id_type(evidence)
    return id_type or _socket(evidence)
