"""A node's exporter shows true and fresh values, and Prometheus scrapes it once. No I/O."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime

from ..._base.text import listed
from ..._model import owners
from ..._model.checks.check import Check
from ..._model.kube.objects import full_name
from ..._model.metrics.scrape import Scrape
from ..._model.node.gpus import Gpu
from ..._model.status import Status
from ..._verify.checks.exporter_checks import exporter
from ..._verify.checks.gpu_readings import readings_of
from ..._verify.checks.remedies import RESTART_EXPORTER
from ..._verify.model import Evidence, Gap, Stored, is_skipped

DAY = 86400

Readings = dict[str, float]


def _is_beside_aks(evidence: Evidence) -> bool:
    return bool(evidence.exporters) and owners.has_aks_exporter(evidence.node)


def _restarts(evidence: Evidence) -> Iterator[Check]:
    remedy = "Raise its memory limit to at least 1Gi. Each restart leaves a gap in the metrics."
    for pod in evidence.exporters:
        for container in pod["status"].get("containerStatuses", []):
            ended = container.get("lastState", {}).get("terminated", {})
            if ended.get("reason") != "OOMKilled":
                continue
            if evidence.time - datetime.fromisoformat(ended["finishedAt"]).timestamp() < DAY:
                message = (
                    f"the exporter {full_name(pod)} was OOM-killed at {ended['finishedAt']}, "
                    f"and has restarted {container['restartCount']} times"
                )
                yield evidence.check("monitoring.restarts", "warn", message, remedy)


def _both_readings(evidence: Evidence, scrape: Scrape) -> Iterator[tuple[Gpu, Readings, Readings]]:
    """Each working GPU, with the exporter's readings and the node's. Under MIG, any instance has the card's."""
    for gpu in evidence.gpus or []:
        series = next((series for (uuid, __), series in scrape.devices.items() if uuid == gpu["uuid"]), None)
        if series and not gpu["error"]:
            yield gpu, series.readings, readings_of(gpu)


def _energy_lag(evidence: Evidence, scrape: Scrape) -> float | None:
    """How many seconds of a GPU's present power the exporter's energy counter lacks, at the least."""
    lags = [
        (actual["energy_j"] - exported["energy_j"]) / actual["power_w"]
        for __, exported, actual in _both_readings(evidence, scrape)
        if exported.get("energy_j") and actual.get("energy_j") and actual.get("power_w")
    ]
    return min(lags, default=None)


def _frozen(evidence: Evidence, scrape: Scrape) -> Check:
    backend = "its GPU agent" if evidence.is_amd else "DCGM"
    remedy = f"{RESTART_EXPORTER} It has probably lost its connection to {backend}."
    lag = _energy_lag(evidence, scrape)
    if evidence.energy_still_for is None or (lag is not None and lag <= evidence.interval + 5):
        return evidence.check("monitoring.frozen", "pass", "the exporter's energy counters are current")
    if isinstance(evidence.stored, Stored) and evidence.stored.frozen:
        message = "the exporter answers, and its energy counters have not changed for five minutes"
        return evidence.check("monitoring.frozen", "fail", message, remedy)
    if lag is None:
        message = f"the energy counters could not be compared with {evidence.tool}'s"
        return evidence.check("monitoring.frozen", "skipped", message)
    status: Status = "fail" if evidence.energy_still_for > evidence.interval + 2 else "unknown"
    message = f"the exporter answers, and its energy counters are {lag:.0f} s behind {evidence.tool}'s"
    return evidence.check("monitoring.frozen", status, message, remedy)


def _tolerances(gpu: Gpu) -> Readings:
    """How far the exporter may differ from the node. The two are read up to an interval apart."""
    if gpu["mig_devices"]:
        return {"temperature_c": 20.0}
    return {"temperature_c": 20.0, "utilisation": 0.6, "memory_used_mib": (gpu["memory_mib"] or 0) / 4}


def _values(evidence: Evidence, scrape: Scrape) -> list[Check]:
    compared = 0
    findings = []
    for gpu, exported, actual in _both_readings(evidence, scrape):
        tolerances = _tolerances(gpu)
        names = [name for name in tolerances if name in exported and name in actual]
        compared += len(names)
        if name := next((name for name in names if abs(exported[name] - actual[name]) > tolerances[name]), None):
            message = (
                f"the exporter gives GPU {gpu['index']} a {name} of {exported[name]:g},"
                f" and {evidence.tool} {actual[name]:g}"
            )
            remedy = f"{RESTART_EXPORTER} If the difference persists, upgrade the exporter."
            findings.append(evidence.check("monitoring.values", "fail", message, remedy, gpu["uuid"]))
    if not compared:
        return [evidence.check("monitoring.values", "skipped", f"{evidence.tool} gave nothing to compare")]
    return findings or [evidence.check("monitoring.values", "pass", f"{compared} readings agree with {evidence.tool}")]


def _samples(evidence: Evidence, scrape: Scrape) -> Iterator[Check]:
    impossible = [(uuid, series, name) for (uuid, __), series in scrape.devices.items() for name in series.impossible]
    if not impossible:
        return
    uuid, series, name = impossible[0]
    message = f"{name} of GPU {series.index} is {series.impossible[name]}, which is impossible"
    if len(impossible) > 1:
        message += f" ({len(impossible)} such samples)"
    remedy = "Drop out-of-range samples in queries. Upgrade the exporter if they are frequent."
    yield evidence.check("monitoring.samples", "warn", message, remedy, uuid)


def _utilisation(evidence: Evidence, scrape: Scrape) -> Iterator[Check]:
    # A GPU in MIG mode with no instance has no load to report.
    usable = [
        (uuid, series)
        for (uuid, __), series in scrape.devices.items()
        if series.profile or "memory_used_mib" in series.readings
    ]
    lacking = [(uuid, series) for uuid, series in usable if series.load is None and not series.impossible]
    if not lacking:
        return
    if _is_beside_aks(evidence):
        message = f"the utilisation of {len(lacking)} devices is left to AKS's exporter, and was not read there"
        yield evidence.check("monitoring.utilisation", "skipped", message)
        return
    if evidence.is_amd:
        remedy = "Collect GPU_GFX_ACTIVITY, and for partitions GPU_GFX_BUSY_INSTANTANEOUS."
    else:
        remedy = (
            "Collect DCGM_FI_PROF_GR_ENGINE_ACTIVE, which needs SYS_ADMIN. Under MIG it is the only utilisation metric."
        )
    uuid, series = lacking[0]
    message = f"{len(lacking)} devices have no utilisation, from GPU {series.index} on"
    yield evidence.check("monitoring.utilisation", "warn", message, remedy, uuid)


def _target(evidence: Evidence) -> Check:
    stored = evidence.stored
    if is_skipped(stored):
        return evidence.check("monitoring.target", "skipped", "Prometheus was not read")
    if isinstance(stored, Gap):
        # The fleet's own check says what is wrong with Prometheus, once.
        return evidence.check("monitoring.target", "unknown", "Prometheus was not read", behind="monitoring.prometheus")
    targets = sorted({name for series in stored.devices.values() for name in series.targets})
    missing = "Prometheus has no series of this node's GPUs"
    if _is_beside_aks(evidence):
        # The rules join the two by UUID. Only the pod's series name the jobs.
        targets = [name for name in targets if not name.endswith(f":{owners.AKS_EXPORTER_PORT}")]
        missing = f"Prometheus has no series from the exporter {full_name(evidence.exporters[0])}"
    if not targets:
        message = f"{missing}: {stored.scrape_error}" if stored.scrape_error else missing
        remedy = "Look at Prometheus's targets, and at network policies between it and the exporter."
        return evidence.check("monitoring.target", "fail", message, remedy)
    if len(targets) > 1:
        message = f"Prometheus scrapes this node {len(targets)} times: {listed(targets)}"
        return evidence.check(
            "monitoring.target", "fail", message, "Remove all but one of these targets, or the GPUs are counted twice."
        )
    return evidence.check("monitoring.target", "pass", f"Prometheus scrapes it once, as {targets[0]}")


def of_node(evidence: Evidence) -> Iterator[Check]:
    yield exporter(evidence)
    yield from _restarts(evidence)
    if isinstance(evidence.scrape, Scrape):
        yield _frozen(evidence, evidence.scrape)
        yield from _values(evidence, evidence.scrape)
        yield from _samples(evidence, evidence.scrape)
        yield from _utilisation(evidence, evidence.scrape)
    yield _target(evidence)
