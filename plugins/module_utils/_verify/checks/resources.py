"""The Kubernetes resources that NVIDIA's device plugin makes of a node's GPUs. No I/O."""

from __future__ import annotations

from collections import Counter

from ..._base.types import Json
from ..._description import mig_layout
from ..._model.node.gpus import Gpu
from . import display_card

WHOLE = "nvidia.com/gpu"
SLICE = "nvidia.com/mig-"


def unshared(gpus: list[Gpu], strategy: str) -> Counter[str]:
    """The count of each resource under a MIG strategy, before time slicing."""
    counts: Counter[str] = Counter()
    for gpu in display_card.left_out(gpus):
        if strategy == "none" or gpu["mig_mode"] != "enabled":
            counts[WHOLE] += 1
        elif strategy == "single":
            counts.update(WHOLE for __ in gpu["mig_devices"])
        else:
            counts.update(mig_layout.resource_of(device["profile"]) for device in gpu["mig_devices"])
    return counts


def advertised(gpus: list[Gpu], config: Json) -> dict[str, int]:
    """The count of each resource under this configuration of the plugin."""
    counts = unshared(gpus, config.get("flags", {}).get("migStrategy", "none"))
    shared = config.get("sharing", {}).get("timeSlicing", {}).get("resources", [])
    replicas = {entry["name"]: entry["replicas"] for entry in shared}
    return {name: count * replicas.get(name, 1) for name, count in counts.items()}
