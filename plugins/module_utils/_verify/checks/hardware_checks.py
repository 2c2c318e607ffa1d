"""The GPUs: how many, which, and whether they are healthy. From NVML, or else from the exporter. No I/O."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..._base.errors import not_none
from ..._base.text import listed
from ..._model.checks.check import Check
from ..._model.checks.registry import CheckId
from ..._model.kube.objects import labels_of
from ..._model.metrics.faults import SLOWDOWNS, SOFTWARE_SLOWDOWN, UNEXPLAINED_SLOWDOWN
from ..._model.node.evidence import DriverState
from ..._model.node.gpus import Gpu
from ..._model.status import Status, pass_if
from ..model import Evidence
from . import display_card
from .gpu_readings import readings_of

RESET = "Drain the node and reboot it. Replace the GPU if this comes back."
COOLING = "Check the node's cooling and power."
# A card has NVLinks only through a bridge, which is optional. A module on a baseboard always has them.
CARD = re.compile(r"PCIe|PCIE|NVL|RTX|Quadro|TITAN|GeForce|Active|\bA[34]0\b")
MODULE = re.compile(r"SXM|HBM3|PG5\d\d|\b(H20|H200|H800|G?B[123]00)\b")


@dataclass(frozen=True)
class Sample:
    """One GPU's readings, from either source. A reading that the source lacks is absent."""

    index: str
    uuid: str | None
    readings: Mapping[str, float]


class Fault(NamedTuple):
    """What is wrong with one GPU. `text` goes on from its name."""

    status: Status
    text: str
    remedy: str | None


class Condition(NamedTuple):
    """A check of each GPU that has the `reading`. `healthy` is what a pass says that they show."""

    id: CheckId
    reading: str
    judge: Callable[[Sample], Fault | None]
    healthy: str
    on_amd: bool = False


def _ecc(gpu: Sample) -> Fault | None:
    if count := gpu.readings["uncorrected_errors"]:
        return Fault("fail", f"has had {count:.0f} uncorrectable memory errors since the driver loaded", RESET)
    return None


def _remapping(gpu: Sample) -> Fault | None:
    if gpu.readings["remap_failed"]:
        return Fault("fail", "could not remap a bad memory row", "Replace the GPU.")
    if gpu.readings.get("remap_pending"):
        return Fault("warn", "waits for a reset to remap a bad memory row", "Drain the node and reboot it.")
    return None


def _thermal(gpu: Sample) -> Fault | None:
    reason = next((bit for bit in SLOWDOWNS if int(gpu.readings["clock_events"]) & bit), None)
    if not reason:
        return None
    heat = f" at {gpu.readings['temperature_c']:.0f} C" if gpu.readings.get("temperature_c") else ""
    if reason == UNEXPLAINED_SLOWDOWN:
        text = f"shows {SLOWDOWNS[reason]}{heat}, as it also does while its clocks change"
        return Fault("warn", text, "Run verify again. If it stays, check the node's cooling and power.")
    status: Status = "warn" if reason == SOFTWARE_SLOWDOWN else "fail"
    return Fault(status, f"is held down by {SLOWDOWNS[reason]}{heat}", COOLING)


CONDITIONS = [
    Condition("gpu.ecc", "uncorrected_errors", _ecc, "no uncorrectable memory error", on_amd=True),
    Condition("gpu.remapping", "remap_failed", _remapping, "no row that waits or has failed"),
    Condition("gpu.thermal", "clock_events", _thermal, "no slowdown by heat or hardware"),
]


def _samples(evidence: Evidence) -> list[Sample]:
    if evidence.gpus is not None:
        return [Sample(str(gpu["index"]), gpu["uuid"], readings_of(gpu)) for gpu in evidence.gpus if not gpu["error"]]
    exported = {uuid: series for (uuid, __), series in (evidence.exported or {}).items()}
    return [Sample(series.index, uuid, series.readings) for uuid, series in exported.items()]


def _of_condition(evidence: Evidence, condition: Condition, samples: list[Sample]) -> list[Check]:
    read = [gpu for gpu in samples if condition.reading in gpu.readings]
    if not read:
        return [evidence.check(condition.id, "skipped", "no source here reports it")]
    findings = [
        evidence.check(condition.id, fault.status, f"GPU {gpu.index} {fault.text}", fault.remedy, gpu.uuid)
        for gpu in read
        if (fault := condition.judge(gpu))
    ]
    return findings or [evidence.check(condition.id, "pass", f"{len(read)} GPUs show {condition.healthy}")]


def _conditions(evidence: Evidence) -> Iterator[Check]:
    samples = _samples(evidence)
    for condition in CONDITIONS:
        if condition.on_amd or not evidence.is_amd:
            yield from _of_condition(evidence, condition, samples)


def _amd_health(evidence: Evidence) -> Iterator[Check]:
    exported = evidence.exported or {}
    judged = [(uuid, series) for (uuid, __), series in exported.items() if "healthy" in series.readings]
    # Reversed, so that a card has the index of its first unhealthy partition.
    unhealthy = {uuid: series.index for uuid, series in reversed(judged) if not series.readings["healthy"]}
    for uuid, index in unhealthy.items():
        yield evidence.check("gpu.health", "fail", f"AMD's exporter holds GPU {index} as unhealthy", RESET, uuid)
    if judged and not unhealthy:
        yield evidence.check("gpu.health", "pass", f"AMD's exporter holds {len(judged)} devices as healthy")


def _model_of(gpu: Gpu) -> str:
    return gpu["name"] or ""


def _links_up(gpu: Gpu) -> int:
    return int(readings_of(gpu)["active_nvlinks"])


def _should_have_links(gpu: Gpu) -> bool:
    # MIG turns the links off.
    if gpu["mig_mode"] == "enabled" or "active_nvlinks" not in readings_of(gpu):
        return False
    # A card with none up has no bridge.
    return bool(_links_up(gpu)) or not CARD.search(_model_of(gpu))


def _too_few_links(evidence: Evidence, gpu: Gpu, most: int) -> Check:
    message = f"GPU {gpu['index']} has {_links_up(gpu)} NVLinks up, and others have {most}"
    if _links_up(gpu) or MODULE.search(_model_of(gpu)) or not_none(gpu["health"])["fabric"]:
        return evidence.check("gpu.nvlink", "fail", message, RESET, gpu["uuid"])
    remedy = "That is right for a card with no bridge. Otherwise, drain the node and reboot it."
    return evidence.check("gpu.nvlink", "warn", message, remedy, gpu["uuid"])


def _nvlinks(evidence: Evidence, gpus: list[Gpu]) -> Iterator[Check]:
    """Each GPU's links, against those of the node's best GPU of the same model."""
    linked = [(gpu, _model_of(gpu), _links_up(gpu)) for gpu in gpus if _should_have_links(gpu)]
    most: dict[str, int] = {}
    for __, model, links in linked:
        most[model] = max(links, most.get(model, 0))
    findings = [_too_few_links(evidence, gpu, most[model]) for gpu, model, links in linked if links < most[model]]
    yield from findings
    if any(most.values()) and not findings:
        yield evidence.check("gpu.nvlink", "pass", f"each of {len(linked)} GPUs has {max(most.values())} NVLinks up")


def _expected_count(evidence: Evidence, count: int, source: str) -> Check:
    wanted = evidence.pool.expected_gpus
    message = f"{source} shows {count} working GPUs, and the pool expects {wanted}"
    if count - 1 == wanted and display_card.may_be_exported(evidence):
        return evidence.check("gpu.count", "warn", message, display_card.DOUBT)
    remedy = "Look at dmesg and lspci, or correct expect.gpus."
    return evidence.check("gpu.count", pass_if(count == wanted), message, remedy)


def _count(evidence: Evidence, working: list[Gpu], fitted: int) -> Check:
    wanted = evidence.pool.expected_gpus
    if wanted:
        # A description may count a display card, or leave it out.
        count = wanted if len(working) == wanted else len(display_card.left_out(working))
        return _expected_count(evidence, count, evidence.tool)
    message = f"{evidence.tool} shows {len(working)} working GPUs, of {fitted} in the node"
    return evidence.check("gpu.count", pass_if(working and len(working) == fitted), message, "Look at dmesg and lspci.")


def _last_known_uuid(evidence: Evidence, index: int, driver: DriverState) -> str | None:
    """The UUID of a lost GPU, which no longer tells it."""
    for (uuid, __), series in (evidence.exported or {}).items():
        if series.index == str(index):
            return uuid
    # If the kernel module knows just one more than NVML, it is that one.
    unanswered = set(driver["uuids"]) - {gpu["uuid"] for gpu in evidence.gpus or []}
    return unanswered.pop() if len(unanswered) == 1 else None


def _of_nvml(evidence: Evidence, gpus: list[Gpu], driver: DriverState) -> Iterator[Check]:
    for gpu in gpus:
        if gpu["error"]:
            uuid = gpu["uuid"] or _last_known_uuid(evidence, gpu["index"], driver)
            yield evidence.check("gpu.responds", "fail", f"GPU {gpu['index']}: {gpu['cause']}", gpu["remedy"], uuid)
    working = [gpu for gpu in gpus if not gpu["error"]]
    yield _count(evidence, working, fitted=max(len(gpus), driver["pci_gpus"]))
    yield from _nvlinks(evidence, working)


def _words(model: str) -> set[str]:
    return set(model.lower().replace("-", " ").split())


def _models(evidence: Evidence) -> list[str]:
    if evidence.gpus is not None:
        return sorted({_model_of(gpu) for gpu in display_card.left_out(evidence.gpus) if not gpu["error"]})
    labelled = labels_of(evidence.node).get("nvidia.com/gpu.product")
    return [labelled] if labelled else []


def _expected_model(evidence: Evidence, wanted: str) -> Check:
    models = _models(evidence)
    if not models:
        return evidence.check("gpu.model", "skipped", f"{evidence.tool} was not read")
    # By whole words, so that an A100 is no A10.
    matches = all(_words(wanted) <= _words(model) for model in models)
    message = f"the GPUs are {listed(models)}, and the pool expects {wanted}"
    return evidence.check("gpu.model", pass_if(matches), message, "Correct the selector or expect.model.")


def of_node(evidence: Evidence) -> Iterator[Check]:
    if evidence.answer and evidence.gpus is not None:
        yield from _of_nvml(evidence, evidence.gpus, evidence.answer["driver"])
    elif evidence.pool.expected_gpus and evidence.exported:
        cards = {uuid for uuid, __ in evidence.exported}
        yield _expected_count(evidence, len(cards), "the exporter")
    if evidence.pool.expected_model:
        yield _expected_model(evidence, evidence.pool.expected_model)
    yield from _conditions(evidence)
    yield from _amd_health(evidence)
