"""The GPUs: how many, which, and whether they are sound. From NVML, or else from the exporter. No I/O."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .._common import Json, listed
from .._kube.objects import labels_of
from .._metrics.faults import APPLICATION_XIDS, FATAL_XIDS, SLOWDOWNS
from .model import Check, Evidence, Gap, cause_and_remedy, verdict

RESET = "Drain the node and reboot it. Replace the GPU if this comes back."


@dataclass(frozen=True)
class Gpu:
    index: object
    uuid: str
    readings: Json
    # None where no source of them was read.
    xids: set[int] | None


class Fault(NamedTuple):
    status: str
    text: str
    remedy: str | None


def _gpus(evidence: Evidence) -> list[Gpu]:
    exported = {uuid: series for (uuid, __), series in (evidence.exported or {}).items()}
    last_xids = {uuid: {int(series.readings["xid"])} - {0} for uuid, series in exported.items() if "xid" in series.readings}
    if evidence.gpus is None or isinstance(evidence.host, Gap):
        return [Gpu(series.index, uuid, series.readings, last_xids.get(uuid)) for uuid, series in exported.items()]
    logged = evidence.host["driver"]["xids"]

    def xids(gpu: Json) -> set[int] | None:
        return last_xids.get(gpu["uuid"]) if logged is None else set(logged.get(gpu["pci_bus_id"], [])) | last_xids.get(gpu["uuid"], set())

    return [Gpu(gpu["index"], gpu["uuid"], gpu["health"], xids(gpu)) for gpu in evidence.gpus if not gpu["error"]]


def _xid(gpu: Gpu) -> Fault | None:
    codes = sorted(gpu.xids or ())
    if fatal := [code for code in codes if code in FATAL_XIDS]:
        return Fault("fail", f"has reported {listed(f'XID {code} ({FATAL_XIDS[code]})' for code in fatal)}", RESET)
    if others := [code for code in codes if code not in APPLICATION_XIDS]:
        return Fault("warn", f"has reported XID {listed(others)}", "Look the code up in NVIDIA's XID catalogue, and watch whether it repeats.")
    return Fault("pass", f"has reported XID {listed(codes)}, which is an application's fault and not the GPU's", None) if codes else None


def _ecc(gpu: Gpu) -> Fault | None:
    count = gpu.readings["uncorrected_errors"]
    return Fault("fail", f"has had {count:.0f} uncorrectable memory errors since the driver loaded", RESET) if count else None


def _remapping(gpu: Gpu) -> Fault | None:
    if gpu.readings["remap_failed"]:
        return Fault("fail", "could not remap a bad memory row", "Replace the GPU.")
    return Fault("warn", "waits for a reset to remap a bad memory row", "Drain the node and reboot it.") if gpu.readings.get("remap_pending") else None


def _thermal(gpu: Gpu) -> Fault | None:
    reason = next((bit for bit in SLOWDOWNS if int(gpu.readings["clock_events"]) & bit), None)
    heat = f" at {gpu.readings['temperature_c']:.0f} C" if gpu.readings.get("temperature_c") else ""
    return Fault("warn" if reason == 0x20 else "fail", f"is held down by {SLOWDOWNS[reason]}{heat}", "Check the node's cooling and power.") if reason else None


# The id, the reading that it needs, its judge, and what a pass says.
CONDITIONS: list[tuple[str, str | None, Callable[[Gpu], Fault | None], str]] = [
    ("gpu.xid", None, _xid, "no XID"),
    ("gpu.ecc", "uncorrected_errors", _ecc, "no uncorrectable memory error"),
    ("gpu.remapping", "remap_failed", _remapping, "no row that waits or has failed"),
    ("gpu.thermal", "clock_events", _thermal, "no slowdown by heat or hardware"),
]


def _conditions(evidence: Evidence) -> Iterator[Check]:
    gpus = _gpus(evidence)
    for check_id, reading, judge, sound in (condition for condition in CONDITIONS if not evidence.is_amd or condition[0] == "gpu.ecc"):
        read = [gpu for gpu in gpus if (gpu.readings.get(reading) if reading else gpu.xids) is not None]
        faults = [(gpu, fault) for gpu in read if (fault := judge(gpu))]
        yield from (evidence.check(check_id, fault.status, f"GPU {gpu.index} {fault.text}", fault.remedy, gpu.uuid) for gpu, fault in faults)
        if not faults:
            yield (
                evidence.check(check_id, "pass", f"{len(read)} GPUs show {sound}") if read else evidence.check(check_id, "skipped", "no source here reports it")
            )


def _amd_health(evidence: Evidence) -> Iterator[Check]:
    judged = [(uuid, series) for (uuid, __), series in (evidence.exported or {}).items() if "healthy" in series.readings]
    sick = {uuid: series.index for uuid, series in reversed(judged) if not series.readings["healthy"]}
    yield from (evidence.check("gpu.health", "fail", f"AMD's exporter holds GPU {index} as unhealthy", RESET, uuid) for uuid, index in sick.items())
    if judged and not sick:
        yield evidence.check("gpu.health", "pass", f"AMD's exporter holds {len(judged)} devices as healthy")


def _nvlinks(evidence: Evidence, gpus: list[Json]) -> Iterator[Check]:
    """MIG turns the links off. A card with no bridge has none up, so the measure is the node's best GPU."""
    linked = [gpu for gpu in gpus if gpu["mig_mode"] != "enabled" and gpu["health"]["active_nvlinks"] is not None]
    linked = [gpu for gpu in linked if gpu["health"]["active_nvlinks"] or not any(form in gpu["name"] for form in ("PCIe", "PCIE", "NVL"))]
    most = {gpu["name"]: max(other["health"]["active_nvlinks"] for other in linked if other["name"] == gpu["name"]) for gpu in linked}
    short = [gpu for gpu in linked if gpu["health"]["active_nvlinks"] < most[gpu["name"]]]
    for gpu in short:
        message = f"GPU {gpu['index']} has {gpu['health']['active_nvlinks']} NVLinks up, and others have {most[gpu['name']]}"
        yield evidence.check("gpu.nvlink", "fail", message, RESET, gpu["uuid"])
    if any(most.values()) and not short:
        yield evidence.check("gpu.nvlink", "pass", f"each of {len(linked)} GPUs has {max(most.values())} NVLinks up")


def _is_model(name: str, wanted: str) -> bool:
    """By whole words, so that an A100 is no A10."""
    return set(wanted.lower().replace("-", " ").split()) <= set(name.lower().replace("-", " ").split())


def _count(evidence: Evidence, count: int, source: str, fitted: int) -> Check:
    wanted = evidence.pool.expected_gpus
    message = f"{source} shows {count} working GPUs" + (f", and the pool expects {wanted}" if wanted else f", of {fitted} in the node")
    return evidence.check("gpu.count", verdict(count and count == (wanted or fitted)), message, "Look at dmesg and lspci, or correct expect.gpus.")


def of_node(evidence: Evidence) -> Iterator[Check]:
    pool, gpus = evidence.pool, evidence.gpus
    models = list(filter(None, [labels_of(evidence.node).get("nvidia.com/gpu.product")]))
    if gpus is not None and not isinstance(evidence.host, Gap):
        for gpu in (gpu for gpu in gpus if gpu["error"]):
            cause, remedy = cause_and_remedy(gpu["error"])
            yield evidence.check("gpu.responds", "fail", f"GPU {gpu['index']}: {cause}", remedy, gpu["uuid"] or _last_known_uuid(evidence, gpu["index"]))
        working = [gpu for gpu in gpus if not gpu["error"]]
        models = sorted({gpu["name"] for gpu in working})
        yield _count(evidence, len(working), evidence.tool, max(len(gpus), evidence.host["driver"]["pci_gpus"]))
        yield from _nvlinks(evidence, working)
    elif pool.expected_gpus and evidence.exported:
        yield _count(evidence, len({uuid for uuid, __ in evidence.exported}), "the exporter", 0)
    if pool.expected_model and models:
        right = all(_is_model(name, pool.expected_model) for name in models)
        yield evidence.check(
            "gpu.model", verdict(right), f"the GPUs are {listed(models)}, and the pool expects {pool.expected_model}", "Correct the selector or expect.model."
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
