"""The GPUs: how many, which, and whether they are sound. From NVML, or else from the exporter. No I/O."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..._base.text import listed
from ..._base.types import Json
from ..._model.kube.objects import labels_of
from ..._model.metrics.faults import SLOWDOWNS, SOFTWARE_SLOWDOWN, UNEXPLAINED_SLOWDOWN
from ..model import Check, Evidence, Gap, cause_and_remedy, verdict
from . import display_card

RESET = "Drain the node and reboot it. Replace the GPU if this comes back."
COOLING = "Check the node's cooling and power."
# A card has NVLinks only through a bridge, which is optional. A module on a baseboard always has them.
CARD = re.compile(r"PCIe|PCIE|NVL|RTX|Quadro|TITAN|GeForce|Active|\bA[34]0\b")
MODULE = re.compile(r"SXM|HBM3|PG5\d\d|\b(H20|H200|H800|G?B[123]00)\b")


@dataclass(frozen=True)
class Gpu:
    index: object
    uuid: str
    readings: Json


class Fault(NamedTuple):
    status: str
    text: str
    remedy: str | None


def _gpus(evidence: Evidence) -> list[Gpu]:
    if evidence.gpus is not None:
        return [Gpu(gpu["index"], gpu["uuid"], gpu["health"]) for gpu in evidence.gpus if not gpu["error"]]
    exported = {uuid: series for (uuid, __), series in (evidence.exported or {}).items()}
    return [Gpu(series.index, uuid, series.readings) for uuid, series in exported.items()]


def _ecc(gpu: Gpu) -> Fault | None:
    count = gpu.readings["uncorrected_errors"]
    return (
        Fault("fail", f"has had {count:.0f} uncorrectable memory errors since the driver loaded", RESET)
        if count
        else None
    )


def _remapping(gpu: Gpu) -> Fault | None:
    if gpu.readings["remap_failed"]:
        return Fault("fail", "could not remap a bad memory row", "Replace the GPU.")
    return (
        Fault("warn", "waits for a reset to remap a bad memory row", "Drain the node and reboot it.")
        if gpu.readings.get("remap_pending")
        else None
    )


def _thermal(gpu: Gpu) -> Fault | None:
    reason = next((bit for bit in SLOWDOWNS if int(gpu.readings["clock_events"]) & bit), None)
    if not reason:
        return None
    heat = f" at {gpu.readings['temperature_c']:.0f} C" if gpu.readings.get("temperature_c") else ""
    if reason == UNEXPLAINED_SLOWDOWN:
        text = f"shows {SLOWDOWNS[reason]}{heat}, as it also does while its clocks change"
        return Fault("warn", text, "Run verify again. If it stays, check the node's cooling and power.")
    return Fault(
        "warn" if reason == SOFTWARE_SLOWDOWN else "fail", f"is held down by {SLOWDOWNS[reason]}{heat}", COOLING
    )


# The id, the reading that it needs, its judge, and what a pass says.
CONDITIONS: list[tuple[str, str, Callable[[Gpu], Fault | None], str]] = [
    ("gpu.ecc", "uncorrected_errors", _ecc, "no uncorrectable memory error"),
    ("gpu.remapping", "remap_failed", _remapping, "no row that waits or has failed"),
    ("gpu.thermal", "clock_events", _thermal, "no slowdown by heat or hardware"),
]


def _conditions(evidence: Evidence) -> Iterator[Check]:
    gpus = _gpus(evidence)
    for check_id, reading, judge, sound in (
        condition for condition in CONDITIONS if not evidence.is_amd or condition[0] == "gpu.ecc"
    ):
        read = [gpu for gpu in gpus if gpu.readings.get(reading) is not None]
        faults = [(gpu, fault) for gpu in read if (fault := judge(gpu))]
        yield from (
            evidence.check(check_id, fault.status, f"GPU {gpu.index} {fault.text}", fault.remedy, gpu.uuid)
            for gpu, fault in faults
        )
        if not faults:
            yield (
                evidence.check(check_id, "pass", f"{len(read)} GPUs show {sound}")
                if read
                else evidence.check(check_id, "skipped", "no source here reports it")
            )


def _amd_health(evidence: Evidence) -> Iterator[Check]:
    judged = [
        (uuid, series) for (uuid, __), series in (evidence.exported or {}).items() if "healthy" in series.readings
    ]
    sick = {uuid: series.index for uuid, series in reversed(judged) if not series.readings["healthy"]}
    yield from (
        evidence.check("gpu.health", "fail", f"AMD's exporter holds GPU {index} as unhealthy", RESET, uuid)
        for uuid, index in sick.items()
    )
    if judged and not sick:
        yield evidence.check("gpu.health", "pass", f"AMD's exporter holds {len(judged)} devices as healthy")


def _links_up(gpu: Json) -> int:
    return int(gpu["health"]["active_nvlinks"])


def _should_have_links(gpu: Json) -> bool:
    """MIG turns the links off, and a card with none up has no bridge."""
    if gpu["mig_mode"] == "enabled" or gpu["health"]["active_nvlinks"] is None:
        return False
    return bool(_links_up(gpu)) or not CARD.search(gpu["name"])


def _too_few_links(evidence: Evidence, gpu: Json, most: int) -> Check:
    message = f"GPU {gpu['index']} has {_links_up(gpu)} NVLinks up, and others have {most}"
    if _links_up(gpu) or MODULE.search(gpu["name"]) or gpu["health"]["fabric"]:
        return evidence.check("gpu.nvlink", "fail", message, RESET, gpu["uuid"])
    remedy = "That is right for a card with no bridge. Otherwise, drain the node and reboot it."
    return evidence.check("gpu.nvlink", "warn", message, remedy, gpu["uuid"])


def _nvlinks(evidence: Evidence, gpus: list[Json]) -> Iterator[Check]:
    """The measure is the node's best GPU of the same model."""
    linked = list(filter(_should_have_links, gpus))
    most = {gpu["name"]: max(_links_up(other) for other in linked if other["name"] == gpu["name"]) for gpu in linked}
    short = [gpu for gpu in linked if _links_up(gpu) < most[gpu["name"]]]
    yield from (_too_few_links(evidence, gpu, most[gpu["name"]]) for gpu in short)
    if any(most.values()) and not short:
        yield evidence.check("gpu.nvlink", "pass", f"each of {len(linked)} GPUs has {max(most.values())} NVLinks up")


def _is_model(name: str, wanted: str) -> bool:
    """By whole words, so that an A100 is no A10."""
    return set(wanted.lower().replace("-", " ").split()) <= set(name.lower().replace("-", " ").split())


def _expected_count(evidence: Evidence, count: int, source: str) -> Check:
    wanted = evidence.pool.expected_gpus
    message = f"{source} shows {count} working GPUs, and the pool expects {wanted}"
    if count - 1 == wanted and display_card.may_be_exported(evidence):
        return evidence.check("gpu.count", "warn", message, display_card.DOUBT)
    return evidence.check(
        "gpu.count", verdict(count == wanted), message, "Look at dmesg and lspci, or correct expect.gpus."
    )


def _count(evidence: Evidence, working: list[Json], fitted: int) -> Check:
    wanted = evidence.pool.expected_gpus
    if wanted:
        # A description may count a display card, or leave it out.
        count = wanted if len(working) == wanted else len(display_card.left_out(working))
        return _expected_count(evidence, count, evidence.tool)
    message = f"{evidence.tool} shows {len(working)} working GPUs, of {fitted} in the node"
    return evidence.check("gpu.count", verdict(working and len(working) == fitted), message, "Look at dmesg and lspci.")


def of_node(evidence: Evidence) -> Iterator[Check]:
    pool, gpus = evidence.pool, evidence.gpus
    models = list(filter(None, [labels_of(evidence.node).get("nvidia.com/gpu.product")]))
    if gpus is not None and not isinstance(evidence.host, Gap):
        for gpu in (gpu for gpu in gpus if gpu["error"]):
            cause, remedy = cause_and_remedy(gpu["error"])
            yield evidence.check(
                "gpu.responds",
                "fail",
                f"GPU {gpu['index']}: {cause}",
                remedy,
                gpu["uuid"] or _last_known_uuid(evidence, gpu["index"]),
            )
        working = [gpu for gpu in gpus if not gpu["error"]]
        models = sorted({gpu["name"] for gpu in display_card.left_out(working)})
        yield _count(evidence, working, max(len(gpus), evidence.host["driver"]["pci_gpus"]))
        yield from _nvlinks(evidence, working)
    elif pool.expected_gpus and evidence.exported:
        yield _expected_count(evidence, len({uuid for uuid, __ in evidence.exported}), "the exporter")
    if pool.expected_model and models:
        right = all(_is_model(name, pool.expected_model) for name in models)
        yield evidence.check(
            "gpu.model",
            verdict(right),
            f"the GPUs are {listed(models)}, and the pool expects {pool.expected_model}",
            "Correct the selector or expect.model.",
        )
    elif pool.expected_model:
        yield evidence.check("gpu.model", "skipped", f"{evidence.tool} was not read")
    yield from _conditions(evidence)
    yield from _amd_health(evidence)


def _last_known_uuid(evidence: Evidence, index: int) -> str | None:
    """A lost GPU does not tell its UUID. If the kernel module knows just one more than NVML, it is that one."""
    exported = [uuid for (uuid, __), series in (evidence.exported or {}).items() if series.index == str(index)]
    registered = [] if isinstance(evidence.host, Gap) else evidence.host["driver"]["uuids"]
    unanswered = set(registered) - {gpu["uuid"] for gpu in evidence.gpus or []}
    return next(iter(exported or (unanswered if len(unanswered) == 1 else ())), None)
