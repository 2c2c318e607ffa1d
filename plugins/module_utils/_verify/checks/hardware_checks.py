"""The GPUs: how many, which, and whether they are healthy. From NVML, or else from the exporter. No I/O."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..._base.text import listed
from ..._model.checks.advice import Advice
from ..._model.checks.check import Check
from ..._model.checks.registry import CheckId
from ..._model.kube.objects import labels_of
from ..._model.metrics.faults import SLOWDOWNS, SOFTWARE_SLOWDOWN, UNEXPLAINED_SLOWDOWN
from ..._model.node.evidence import DriverState
from ..._model.node.gpus import Gpu
from ..._model.status import Status, pass_if
from ..model import Evidence
from . import display_card, nvlink_checks
from .gpu_readings import last_known_uuid, readings_of
from .remedies import RESET

COOLING = Advice("Check the node's cooling and power.")
REPLACE = Advice("Replace the GPU.")
MISSING = Advice("Look at dmesg and lspci. A reboot may bring the GPU back.", repairable=True)
PENDING = Advice("Reset it when its jobs allow.", repairable=True)
# A GPU can retire 64 pages, and NVIDIA takes it back from this number on.
MOST_RETIRED_PAGES = 60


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
    advice: Advice


class Condition(NamedTuple):
    """A check of each GPU that has the `reading`. `healthy` is what a pass says that they show."""

    id: CheckId
    reading: str
    judge: Callable[[Sample], Fault | None]
    healthy: str
    on_amd: bool = False
    # Whether most models lack the reading, so that its absence is not worth a line.
    is_rare: bool = False


def _ecc(gpu: Sample) -> Fault | None:
    if count := gpu.readings["uncorrected_errors"]:
        return Fault("fail", f"has had {count:.0f} uncorrectable memory errors since the driver loaded", RESET)
    return None


def _remapping(gpu: Sample) -> Fault | None:
    if gpu.readings["remap_failed"]:
        return Fault("fail", "could not remap a bad memory row", REPLACE)
    if gpu.readings.get("remap_pending"):
        return Fault("warn", "waits for a reset to remap a bad memory row", PENDING)
    return None


def _retirement(gpu: Sample) -> Fault | None:
    pages = gpu.readings["retired_pages"]
    if pages >= MOST_RETIRED_PAGES:
        return Fault("fail", f"has retired {pages:.0f} bad pages of its memory", REPLACE)
    if gpu.readings.get("retirement_pending"):
        return Fault("warn", "waits for a reset to retire a bad page of its memory", PENDING)
    return None


def _thermal(gpu: Sample) -> Fault | None:
    reason = next((bit for bit in SLOWDOWNS if int(gpu.readings["clock_events"]) & bit), None)
    if not reason:
        return None
    heat = f" at {gpu.readings['temperature_c']:.0f} C" if gpu.readings.get("temperature_c") else ""
    if reason == UNEXPLAINED_SLOWDOWN:
        text = f"shows {SLOWDOWNS[reason]}{heat}, as it also does while its clocks change"
        return Fault("warn", text, Advice("If it persists, check the node's cooling and power."))
    status: Status = "warn" if reason == SOFTWARE_SLOWDOWN else "fail"
    return Fault(status, f"is throttled by {SLOWDOWNS[reason]}{heat}", COOLING)


CONDITIONS = [
    Condition("gpu.ecc", "uncorrected_errors", _ecc, "no uncorrectable memory error", on_amd=True),
    Condition("gpu.remapping", "remap_failed", _remapping, "no pending or failed row remapping"),
    Condition("gpu.retired_pages", "retired_pages", _retirement, "few or no retired pages", is_rare=True),
    Condition("gpu.thermal", "clock_events", _thermal, "no slowdown by heat or hardware"),
]


def _samples(evidence: Evidence) -> list[Sample]:
    if evidence.gpus is not None:
        return [Sample(str(gpu["index"]), gpu["uuid"], readings_of(gpu)) for gpu in evidence.gpus if not gpu["error"]]
    exported = {uuid: series for (uuid, __), series in (evidence.exported or {}).items()}
    return [Sample(series.index, uuid, series.readings) for uuid, series in exported.items()]


def _of_condition(evidence: Evidence, condition: Condition, samples: list[Sample]) -> list[Check]:
    read = [gpu for gpu in samples if condition.reading in gpu.readings]
    if not read and condition.is_rare:
        return []
    if not read:
        return [evidence.check(condition.id, "skipped", "no source on this node reports it")]
    findings = [
        evidence.check(condition.id, fault.status, f"GPU {gpu.index} {fault.text}", fault.advice, gpu.uuid)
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
        yield evidence.check("gpu.health", "fail", f"AMD's exporter reports GPU {index} as unhealthy", RESET, uuid)
    if judged and not unhealthy:
        yield evidence.check("gpu.health", "pass", f"AMD's exporter reports {len(judged)} devices as healthy")


def _model_of(gpu: Gpu) -> str:
    return gpu["name"] or ""


def _expected_count(evidence: Evidence, count: int, source: str) -> Check:
    wanted = evidence.pool.expected_gpus
    message = f"{source} shows {count} working GPUs, and the pool expects {wanted}"
    if count - 1 == wanted and display_card.may_be_exported(evidence):
        return evidence.check("gpu.count", "warn", message, display_card.DOUBT)
    if wanted and count > wanted:
        return evidence.check("gpu.count", "fail", message, "Correct the selector or expect.gpus.")
    remedy = Advice(f"{MISSING.text} Or correct expect.gpus.", repairable=True)
    return evidence.check("gpu.count", pass_if(count == wanted), message, remedy)


def _count(evidence: Evidence, working: list[Gpu], fitted: int) -> Check:
    wanted = evidence.pool.expected_gpus
    if wanted:
        # A description may count a display card, or leave it out.
        count = wanted if len(working) == wanted else len(display_card.left_out(working))
        return _expected_count(evidence, count, evidence.tool)
    message = f"{evidence.tool} shows {len(working)} working GPUs, of {fitted} in the node"
    return evidence.check("gpu.count", pass_if(working and len(working) == fitted), message, MISSING)


def _of_nvml(evidence: Evidence, gpus: list[Gpu], driver: DriverState) -> Iterator[Check]:
    for gpu in gpus:
        if gpu["error"]:
            uuid = gpu["uuid"] or last_known_uuid(evidence, gpu)
            advice = Advice(gpu["remedy"], repairable=True)
            yield evidence.check("gpu.responds", "fail", f"GPU {gpu['index']}: {gpu['cause']}", advice, uuid)
    working = [gpu for gpu in gpus if not gpu["error"]]
    yield _count(evidence, working, fitted=max(len(gpus), driver["pci_gpus"]))
    yield from nvlink_checks.of_node(evidence)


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
