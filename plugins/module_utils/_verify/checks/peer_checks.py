"""What only a comparison with the pool's other nodes shows. No I/O."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from statistics import median_high
from typing import Literal, NamedTuple

from ..._base.text import listed
from ..._model.checks.advice import Advice
from ..._model.checks.check import Check
from ..._model.node.gpus import Gpu
from ..model import Evidence
from . import nvlink_checks, pcie_checks, rdma_peers


class Setting(NamedTuple):
    """What a pool's GPUs of one model should share. `text` has a place for the value."""

    key: Literal["power_limit_w", "vbios", "ecc_mode"]
    text: str
    remedy: str


POWER_LIMIT = Setting("power_limit_w", "a power limit of {:g} W", "Give the pool's GPUs one power limit.")
VBIOS = Setting("vbios", "VBIOS {}", "Ask the vendor for the VBIOS that the pool should have.")
ECC_MODE = Setting("ecc_mode", "ECC {}", "Set the mode with nvidia-smi -e, and reboot the node.")


def _grouped(nodes: list[Evidence], key: Callable[[Evidence], Hashable]) -> Iterable[list[Evidence]]:
    groups = defaultdict(list)
    for evidence in nodes:
        groups[key(evidence)].append(evidence)
    return groups.values()


def _build_of(evidence: Evidence) -> Hashable:
    """What nodes share whose links should be the same. A pool may have several kinds of machine."""
    gpus = evidence.gpus or []
    return evidence.instance_type, len(gpus), frozenset(gpu["name"] for gpu in gpus if gpu["name"])


def _value_of(gpu: Gpu, setting: Setting) -> str | float | None:
    return gpu["inventory"][setting.key] if "inventory" in gpu else None


def _tally(nodes: list[Evidence], setting: Setting) -> dict[str | None, Counter[str | float]]:
    """For each model, how many GPUs have each value."""
    tally: dict[str | None, Counter[str | float]] = defaultdict(Counter)
    for evidence in nodes:
        for gpu in evidence.gpus or []:
            if value := _value_of(gpu, setting):
                tally[gpu["name"]][value] += 1
    return tally


def _differing(
    nodes: list[Evidence], setting: Setting, model: str | None, counts: Counter[str | float]
) -> Iterator[Check]:
    # In a tie the higher limit, the later VBIOS and `enabled` count as the pool's.
    count, usual = max((count, value) for value, count in counts.items())
    most = f"{count} of the pool's {counts.total()} have {setting.text.format(usual)}"
    for evidence in nodes:
        by_value = defaultdict(list)
        for gpu in evidence.gpus or []:
            if gpu["name"] == model and (value := _value_of(gpu, setting)) and value != usual:
                by_value[value].append(gpu)
        for value, gpus in by_value.items():
            indices = listed((gpu["index"] for gpu in gpus), 16)
            subject = f"GPU {indices} has" if len(gpus) == 1 else f"the GPUs {indices} have"
            message = f"{subject} {setting.text.format(value)}, and {most}"
            yield evidence.check_of_gpus("gpu.uniform", "warn", message, setting.remedy, gpus)


def _settings(nodes: list[Evidence]) -> list[Check]:
    pool = nodes[0].pool
    # A described limit is the measure already.
    settings = [VBIOS, ECC_MODE] if pool.power_limit_watts else [POWER_LIMIT, VBIOS, ECC_MODE]
    findings: list[Check] = []
    compared = 0
    for setting in settings:
        for model, counts in _tally(nodes, setting).items():
            compared = max(compared, counts.total())
            if len(counts) > 1:
                findings += _differing(nodes, setting, model, counts)
    if findings or compared < 2:
        return findings
    return [Check("gpu.uniform", "pass", "the GPUs of each model have the same settings", pool=pool.name)]


def _narrow_slots(nodes: list[Evidence]) -> Iterator[Check]:
    """The GPUs that have all the lanes of their slot, and fewer than the GPU of that index has elsewhere."""
    widths = [(node, gpu, width) for node in nodes for gpu in node.gpus or [] if (width := pcie_checks.width_of(gpu))]
    by_index = defaultdict(list)
    for __, gpu, width in widths:
        by_index[gpu["index"]].append(width)
    usual = {index: median_high(found) for index, found in by_index.items()}
    for evidence, gpu, width in widths:
        others = usual[gpu["index"]]
        if width < others and not pcie_checks.fault_of(evidence, gpu):
            message = f"GPU {gpu['index']} has a PCIe link of x{width}, and on the pool's other nodes of x{others}"
            remedy = Advice("Check which slot it is in, and how the BIOS splits that slot's lanes.")
            yield evidence.check("gpu.pcie", "warn", message, remedy, gpu["uuid"])


def _most_links(evidence: Evidence) -> int | None:
    counts = (nvlink_checks.links_up(gpu) for gpu in evidence.gpus or [])
    return max((count for count in counts if count is not None), default=None)


def _fewer_nvlinks(nodes: list[Evidence]) -> Iterator[Check]:
    """The nodes whose GPUs agree with each other, and all have fewer links than those of the other nodes."""
    linked = [(evidence, links) for evidence in nodes if (links := _most_links(evidence)) is not None]
    usual = median_high([links for __, links in linked] or [0])
    for evidence, links in linked:
        if links >= usual or nvlink_checks.has_other_cause(evidence):
            continue
        if any(check.status != "pass" for check in nvlink_checks.of_node(evidence)):
            continue
        gpus = [gpu for gpu in evidence.gpus or [] if nvlink_checks.links_up(gpu) is not None]
        message = f"the GPUs have {links} NVLinks up, and those of the pool's other nodes {usual}"
        if links and nvlink_checks.has_part_of_v100_board(evidence):
            yield evidence.check_of_gpus("gpu.nvlink", "warn", message, nvlink_checks.PART_OF_BOARD, gpus)
        elif links:
            yield evidence.check_of_gpus("gpu.nvlink", "fail", message, nvlink_checks.BASEBOARD, gpus)
        else:
            yield evidence.check_of_gpus("gpu.nvlink", "warn", message, nvlink_checks.NO_BRIDGE, gpus)


def of_fleet(nodes: list[Evidence]) -> Iterator[Check]:
    """The findings that `judge.machine` cannot make. `merged` joins the two."""
    read = [evidence for evidence in nodes if evidence.answer]
    for members in _grouped(read, lambda evidence: evidence.pool.name):
        yield from _settings(members)
        for alike in _grouped(members, _build_of):
            yield from _narrow_slots(alike)
            yield from _fewer_nvlinks(alike)
            yield from rdma_peers.of_alike(alike)


def _is_outdone(check: Check, finding: Check) -> bool:
    if check.status == "pass":
        return True
    if finding.status != "fail":
        return False
    # The node alone knew that a port is missing, and not which. Or it had only a doubt of this device.
    return check.device is None or check.device == finding.device


def merged(own: list[Check], of_peers: Iterable[Check]) -> list[Check]:
    """The nodes' own checks and those of `of_fleet`, without the ones that a comparison has overturned."""
    compared = list(of_peers)
    by_place = defaultdict(list)
    for finding in compared:
        by_place[finding.id, finding.node].append(finding)

    def stands(check: Check) -> bool:
        return not any(_is_outdone(check, finding) for finding in by_place.get((check.id, check.node), ()))

    return [*filter(stands, own), *compared]
