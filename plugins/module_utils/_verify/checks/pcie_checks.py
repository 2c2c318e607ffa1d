"""Each GPU's PCIe link: its width and its replays. No I/O.

The generation is not judged, since an idle GPU lowers it.
"""

from __future__ import annotations

import re

from ..._model.checks.advice import Advice
from ..._model.checks.check import Check
from ..._model.node.gpus import Gpu, Health
from ..._model.status import Status
from ..model import Evidence

RESEAT = Advice(
    "Reboot the node to retrain the link. If this persists, have the GPU reseated, or its riser replaced.",
    repairable=True,
)
REPLAYS = Advice("If the count still rises, have the GPU reseated, or its riser replaced.")
HIDDEN_SLOT = Advice(
    "That is normal in an x8 slot, but this machine does not report the slot's width. "
    "If the slot is wider, have the GPU reseated."
)
MAY_BE_IDLE = Advice(
    "This card may narrow its link while idle. If the link stays narrow under load, have the card reseated."
)
# A sound link has next to none.
MOST_REPLAYS_A_DAY = 100
# These reach their processor over NVLink-C2C, and their PCIe link is narrow by design.
SUPERCHIP = re.compile(r"\bG[HB]\d+\b")
# EC2's G families give some cards 8 lanes, and hide the slot.
EC2_GRAPHICS = re.compile(r"gr?\d\w*\.\w+")
# Servers often give these 8 lanes. DCGM accepts that of the T4, the A10G and the L40S.
SMALL_CARD = re.compile(r"\b(T4G?|A10G?|L4|L40S)\b")
# These may narrow their link while idle. No data-centre card is known to.
WORKSTATION = re.compile(r"GeForce|TITAN|Quadro|RTX(?!.*Server)|\bT\d{3,4}\b|Active|DGX Display")


def width_of(gpu: Gpu) -> int | None:
    """The lanes in use. None where they say nothing, as in a virtual machine that shows 0."""
    if not gpu["health"] or SUPERCHIP.search(gpu["name"] or ""):
        return None
    return gpu["health"].get("pcie_width") or None


def _product(evidence: Evidence) -> str:
    if evidence.answer and "product" in evidence.answer:
        return evidence.answer["product"]
    # An earlier release's agent does not send it.
    return evidence.instance_type or ""


def _fills_its_slot(evidence: Evidence, health: Health, width: int) -> bool:
    # NVML's maximum should allow for a narrow slot, and with some drivers is the card's own.
    if width == health.get("pcie_slot_width"):
        return True
    return width == 8 and bool(EC2_GRAPHICS.fullmatch(_product(evidence)))


def _weigh_narrow_link(model: str, health: Health) -> tuple[Status, Advice]:
    """The status, and the remedy."""
    if WORKSTATION.search(model):
        return "warn", MAY_BE_IDLE
    # A hypervisor shows no port above the GPU, or a made-up one such as x1 or x32.
    has_wide_slot = health.get("pcie_slot_width") == health["pcie_max_width"]
    if health["pcie_width"] == 8 and not has_wide_slot and SMALL_CARD.search(model):
        return "warn", HIDDEN_SLOT
    return "fail", RESEAT


def fault_of(evidence: Evidence, gpu: Gpu) -> Check | None:
    health, width = gpu["health"], width_of(gpu)
    if not health:
        return None
    name = f"GPU {gpu['index']} at {gpu['pci_bus_id']}"
    most = health.get("pcie_max_width")
    if width and most and width < most and not _fills_its_slot(evidence, health, width):
        status, remedy = _weigh_narrow_link(gpu["name"] or "", health)
        message = f"{name} has a PCIe link of x{width} instead of x{most}"
        return evidence.check("gpu.pcie", status, message, remedy, gpu["uuid"])
    replays = health.get("pcie_replays") or 0
    if replays > MOST_REPLAYS_A_DAY * evidence.days_up:
        message = f"{name} has had {replays} PCIe replays"
        return evidence.check("gpu.pcie", "warn", message, REPLAYS, gpu["uuid"])
    return None


def _has_known_width(gpu: Gpu) -> bool:
    return bool(width_of(gpu) and gpu["health"] and gpu["health"].get("pcie_max_width"))


def of_node(evidence: Evidence) -> list[Check]:
    gpus = evidence.gpus or []
    if findings := [finding for gpu in gpus if (finding := fault_of(evidence, gpu))]:
        return findings
    if judged := sum(map(_has_known_width, gpus)):
        return [evidence.check("gpu.pcie", "pass", f"{judged} GPUs have all the PCIe lanes of their slots")]
    return [evidence.check("gpu.pcie", "skipped", "no source on this node reports it")]
