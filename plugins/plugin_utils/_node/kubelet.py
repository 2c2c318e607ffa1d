"""The kubelet's root, and which devices it gave to which pod."""

from __future__ import annotations

import json
from pathlib import Path

from . import processes
from .common import Json, NodeError

DEFAULT_ROOT = "/var/lib/kubelet"
# This path is fixed in the kubelet, whatever its root.
CHECKPOINT = Path(DEFAULT_ROOT, "device-plugins/kubelet_internal_checkpoint")
GPU_RESOURCES = ("nvidia.com/gpu", "nvidia.com/mig-", "amd.com/gpu", *(f"amd.com/{mode}px_" for mode in "sdtqc"))


def root() -> str:
    return (processes.flag(processes.arguments_of("kubelet"), "--root-dir") or DEFAULT_ROOT).rstrip("/")


def parse_checkpoint(text: str) -> Json:
    """It keeps the allocations of finished pods too."""
    data = json.loads(text)["Data"]
    allocations = [
        {"pod_uid": entry["PodUID"], "resource": entry["ResourceName"], "ids": sorted({name for names in entry["DeviceIDs"].values() for name in names})}
        for entry in data.get("PodDeviceEntries") or []
        if entry["ResourceName"].startswith(GPU_RESOURCES)
    ]
    registered = [name for resource, names in (data.get("RegisteredDevices") or {}).items() if resource.startswith(GPU_RESOURCES) for name in names]
    names = registered + [name for allocation in allocations for name in allocation["ids"]]
    return {"allocations": allocations, "replicas": max((int(name.rpartition("::")[2]) + 1 for name in names if "::" in name), default=1)}


def read_checkpoint() -> Json:
    try:
        return parse_checkpoint(CHECKPOINT.read_text())
    except FileNotFoundError:
        return {"allocations": [], "replicas": 1}
    except (OSError, ValueError, KeyError, AttributeError, TypeError) as error:
        raise NodeError(f"{CHECKPOINT} cannot be read ({type(error).__name__})") from error


def has_live_allocation() -> bool:
    return any(Path(root(), "pods", allocation["pod_uid"]).exists() for allocation in read_checkpoint()["allocations"])
