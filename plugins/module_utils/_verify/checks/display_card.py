"""A DGX Station's display card, which NVML and the exporter list, and NVIDIA's plugin skips. No I/O."""

from __future__ import annotations

from ..._model.node.gpus import Gpu
from ..model import Evidence

NAMES = ("DGX Display", "NVIDIA DGX Display")
# Four GPUs, and that card.
CARDS_OF_A_STATION = 5
DOUBT = (
    "Only NVML can tell whether one is a display card."
    " Run the site playbook with the node agent, or look at nvidia-smi -L."
)


def left_out(gpus: list[Gpu]) -> list[Gpu]:
    """The GPUs without a display card."""
    return [gpu for gpu in gpus if gpu["name"] not in NAMES]


def may_be_exported(evidence: Evidence) -> bool:
    """Whether one of the exporter's cards may be a display card. Where NVML was not read, they have no names."""
    cards = {uuid for uuid, __ in evidence.exported or {}}
    return evidence.gpus is None and not evidence.is_amd and len(cards) == CARDS_OF_A_STATION
