"""Each GPU's NVLinks, against the node's best GPU of its model, and against what the model has. No I/O."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from ..._base.errors import not_none
from ..._model.checks.advice import Advice
from ..._model.checks.check import Check
from ..._model.node.gpus import Gpu
from ..model import Evidence
from .remedies import RESET

# A card has NVLinks only through a bridge, which is optional. A module on a baseboard always has them.
CARD = re.compile(r"PCIe|PCIE|NVL|RTX|Quadro|TITAN|GeForce|Active|\bA[34]0\b")
MODULE = re.compile(r"SXM|HBM3|PG5\d\d|\b(H20|H200|H800|G?B[123]00)\b")
# The modules that use all their links on every baseboard. Others, such as the H800, leave some down by design.
ALL_LINKS = {re.compile(r"A100-SXM"): 12, re.compile(r"H100 .*HBM3|\b(H200|G?B[23]00)\b"): 18}
# Without switches a GPU's links lead to the board's other GPUs, so a virtual machine with a part of it has fewer.
SMALLEST_BOARD = 4
V100 = re.compile(r"\bV100\b")
V100S_ON_A_BOARD = 8
# One superchip has no other GPU to link to, and several are joined in many ways.
GRACE_HOPPER = "GH200"
NO_BRIDGE = Advice("That is normal for a card with no NVLink bridge. Otherwise, have the bridge checked.")
PART_OF_BOARD = Advice(
    "That is normal for a virtual machine that has only some of a board's GPUs. Otherwise, have the board checked."
)
BASEBOARD = Advice("The node needs a reboot. If this persists, have the baseboard checked.", repairable=True)


def _model_of(gpu: Gpu) -> str:
    return gpu["name"] or ""


def links_up(gpu: Gpu) -> int | None:
    """None where the GPU does not tell, or MIG has turned its links off."""
    if not gpu["health"] or gpu["mig_mode"] == "enabled":
        return None
    return gpu["health"]["active_nvlinks"]


def _should_have_links(gpu: Gpu) -> bool:
    links = links_up(gpu)
    if links is None:
        return False
    # A card with none up has no bridge.
    return bool(links) or not CARD.search(_model_of(gpu))


def has_part_of_v100_board(evidence: Evidence) -> bool:
    """Some pairs of V100s have one link, some two and some none, so the GPUs of such a part differ."""
    gpus = evidence.gpus or []
    return len(gpus) < V100S_ON_A_BOARD and any(V100.search(_model_of(gpu)) for gpu in gpus)


def _has_fabric(evidence: Evidence, gpus: list[Gpu]) -> bool:
    has_switches = bool(evidence.answer and evidence.answer["driver"]["fabric_manager"])
    return has_switches or any(not_none(gpu["health"])["fabric"] for gpu in gpus)


def _too_few_links(evidence: Evidence, gpu: Gpu, most: int) -> Check:
    message = f"GPU {gpu['index']} has {links_up(gpu)} NVLinks up, and others have {most}"
    if links_up(gpu) and V100.search(_model_of(gpu)) and has_part_of_v100_board(evidence):
        return evidence.check("gpu.nvlink", "warn", message, PART_OF_BOARD, gpu["uuid"])
    if links_up(gpu) or MODULE.search(_model_of(gpu)) or not_none(gpu["health"])["fabric"]:
        return evidence.check("gpu.nvlink", "fail", message, RESET, gpu["uuid"])
    return evidence.check("gpu.nvlink", "warn", message, NO_BRIDGE, gpu["uuid"])


def has_other_cause(evidence: Evidence) -> bool:
    """Whether links may be down on all GPUs because their other end is, or no fabric manager has trained them."""
    if any(gpu["error"] or gpu["mig_mode"] == "enabled" for gpu in evidence.gpus or []):
        return True
    manager = evidence.answer["driver"]["fabric_manager"] if evidence.answer else None
    return bool(manager and not manager["running"])


def _down_on_all(evidence: Evidence, model: str, gpus: list[Gpu], links: int) -> Iterator[Check]:
    # A module that is alone in its virtual machine has its links turned off.
    if len(gpus) < 2 or CARD.search(model) or GRACE_HOPPER in model or has_other_cause(evidence):
        return
    wanted = next((count for pattern, count in ALL_LINKS.items() if pattern.search(model)), 0)
    if not links and MODULE.search(model):
        message = f"all NVLinks are down on each of {len(gpus)} GPUs"
    elif links < wanted and (len(gpus) >= SMALLEST_BOARD or _has_fabric(evidence, gpus)):
        message = f"each of {len(gpus)} GPUs has only {links} of its {wanted} NVLinks up"
    else:
        return
    yield evidence.check_of_gpus("gpu.nvlink", "fail", message, BASEBOARD, gpus)


def _of_model(evidence: Evidence, model: str, gpus: list[Gpu]) -> list[Check]:
    most = max(links_up(gpu) or 0 for gpu in gpus)
    findings = [_too_few_links(evidence, gpu, most) for gpu in gpus if links_up(gpu) != most]
    return findings or list(_down_on_all(evidence, model, gpus, most))


def of_node(evidence: Evidence) -> list[Check]:
    linked = list(filter(_should_have_links, evidence.gpus or []))
    by_model = defaultdict(list)
    for gpu in linked:
        by_model[_model_of(gpu)].append(gpu)
    if findings := [finding for model, gpus in by_model.items() for finding in _of_model(evidence, model, gpus)]:
        return findings
    if most := max((links_up(gpu) or 0 for gpu in linked), default=0):
        return [evidence.check("gpu.nvlink", "pass", f"each of {len(linked)} GPUs has {most} NVLinks up")]
    return []
