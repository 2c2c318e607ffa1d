"""The exporter shows every device with true and fresh values, and Prometheus scrapes it once. No I/O."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime

from ..._base.text import listed
from ..._base.types import Json
from ..._model import owners
from ..._model.kube.objects import full_name
from ..._model.metrics.scrape import DeviceKey, Scrape
from ..model import Check, Evidence, Gap, verdict

RESTART = "Restart the exporter on this node."
DAY = 86400


def keys_of(gpu: Json) -> set[DeviceKey]:
    return {(gpu["uuid"], device["gpu_instance_id"]) for device in gpu["mig_devices"]} or {(gpu["uuid"], None)}


def _is_beside_aks(evidence: Evidence) -> bool:
    return bool(evidence.exporters) and owners.has_aks_exporter(evidence.node)


def exporter(evidence: Evidence) -> Check:
    if isinstance(evidence.scrape, Gap):
        return evidence.gap("monitoring.exporter", evidence.scrape)
    exported = set(evidence.scrape.devices)
    remedy = "Restart the exporter on this node: it finds GPUs and MIG instances only when it starts."
    if evidence.gpus is None:
        return evidence.check(
            "monitoring.exporter", verdict(exported), f"the exporter shows {len(exported)} devices", remedy
        )
    # A GPU that does not answer has a failure of its own.
    sick = {str(gpu["index"]) for gpu in evidence.gpus if gpu["error"]}
    exported = {key for key in exported if evidence.scrape.devices[key].index not in sick}
    present = {key for gpu in evidence.gpus if not gpu["error"] for key in keys_of(gpu)}
    gone = f", and {len(exported - present)} that {evidence.tool} does not have" if exported - present else ""
    message = f"the exporter shows {len(exported & present)} of {len(present)} devices{gone}"
    return evidence.check(
        "monitoring.exporter",
        verdict(exported == present),
        message,
        remedy,
        min((uuid for uuid, __ in present - exported), default=None),
    )


def _restarts(evidence: Evidence) -> Iterator[Check]:
    for pod in evidence.exporters:
        for status in pod["status"].get("containerStatuses", []):
            ended = status.get("lastState", {}).get("terminated", {})
            if (
                ended.get("reason") == "OOMKilled"
                and evidence.time - datetime.fromisoformat(ended["finishedAt"]).timestamp() < DAY
            ):
                message = (
                    f"the exporter {full_name(pod)} was killed for memory at {ended['finishedAt']}, and has restarted"
                    f" {status['restartCount']} times"
                )
                yield evidence.check(
                    "monitoring.restarts",
                    "warn",
                    message,
                    "Raise its memory limit: 1Gi is the least. Each restart leaves a gap in the metrics.",
                )


def _whole_gpu_readings(evidence: Evidence, scrape: Scrape) -> Iterator[tuple[Json, dict[str, float]]]:
    """Each working GPU, with the exporter's readings. Under MIG, any instance has the card's."""
    for gpu in evidence.gpus or []:
        series = next((series for (uuid, __), series in scrape.devices.items() if uuid == gpu["uuid"]), None)
        if series and not gpu["error"]:
            yield gpu, series.readings


def _frozen(evidence: Evidence, scrape: Scrape) -> Check:
    remedy = f"{RESTART} It has probably lost its connection to {'its GPU agent' if evidence.is_amd else 'DCGM'}."
    # How many seconds of the GPU's present power the exporter's energy counter lacks.
    lags = [
        (gpu["health"]["energy_j"] - readings["energy_j"]) / gpu["health"]["power_w"]
        for gpu, readings in _whole_gpu_readings(evidence, scrape)
        if readings.get("energy_j") and gpu["health"]["energy_j"] and gpu["health"]["power_w"]
    ]
    if evidence.energy_still_for is None or (lags and min(lags) <= evidence.interval + 5):
        return evidence.check("monitoring.frozen", "pass", "the exporter's energy counters are current")
    if not isinstance(evidence.stored, Gap) and evidence.stored.frozen:
        return evidence.check(
            "monitoring.frozen",
            "fail",
            "the exporter answers, and its energy counters have stood still for five minutes",
            remedy,
        )
    if not lags:
        return evidence.check(
            "monitoring.frozen", "skipped", f"the energy counters could not be held against {evidence.tool}'s"
        )
    status = "fail" if evidence.energy_still_for > evidence.interval + 2 else "unknown"
    return evidence.check(
        "monitoring.frozen",
        status,
        f"the exporter answers, and its energy counters stand {min(lags):.0f} s behind {evidence.tool}'s",
        remedy,
    )


def _disagreements(evidence: Evidence, scrape: Scrape) -> Iterator[Check]:
    """The two are read up to an interval apart, so only a wide difference counts, and only if it lasts."""
    compared, differing = 0, []
    for gpu, readings in _whole_gpu_readings(evidence, scrape):
        tolerances = {"temperature_c": 20.0} | (
            {} if gpu["mig_devices"] else {"utilisation": 0.6, "memory_used_mib": (gpu["memory_mib"] or 0) / 4}
        )
        pairs = {
            role: (readings[role], gpu["health"][role])
            for role in tolerances
            if role in readings and gpu["health"][role] is not None
        }
        compared += len(pairs)
        differing += [(gpu, role, *pair) for role, pair in pairs.items() if abs(pair[0] - pair[1]) > tolerances[role]][
            :1
        ]
    for gpu, role, exported, true in differing:
        message = f"the exporter gives GPU {gpu['index']} a {role} of {exported:g}, and {evidence.tool} {true:g}"
        yield evidence.check("monitoring.values", "fail", message, f"{RESTART} If it stays, upgrade it.", gpu["uuid"])
    if not differing:
        yield evidence.check(
            "monitoring.values",
            "pass" if compared else "skipped",
            (
                f"{compared} readings agree with {evidence.tool}"
                if compared
                else f"{evidence.tool} gave nothing to compare"
            ),
        )


def _samples(evidence: Evidence, scrape: Scrape) -> Iterator[Check]:
    odd = [(uuid, series, name) for (uuid, __), series in scrape.devices.items() for name in series.impossible]
    if odd:
        uuid, series, name = odd[0]
        message = f"{name} of GPU {series.index} is {series.impossible[name]}, which is impossible" + (
            f" ({len(odd)} such samples)" if odd[1:] else ""
        )
        yield evidence.check(
            "monitoring.samples",
            "warn",
            message,
            "Drop out-of-range samples in queries. Upgrade the exporter if they are frequent.",
            uuid,
        )
    # A GPU in MIG mode with no instance has no load to report.
    usable = {
        key: series for key, series in scrape.devices.items() if series.profile or "memory_used_mib" in series.readings
    }
    if blind := [(key, series) for key, series in usable.items() if series.load is None and not series.impossible]:
        (uuid, __), series = blind[0]
        if _is_beside_aks(evidence):
            message = f"the utilisation of {len(blind)} devices is left to AKS's exporter, and was not read there"
            yield evidence.check("monitoring.utilisation", "skipped", message)
            return
        remedy = "Collect DCGM_FI_PROF_GR_ENGINE_ACTIVE, which needs SYS_ADMIN. Under MIG it is the only utilisation."
        remedy = (
            "Collect GPU_GFX_ACTIVITY, and for partitions GPU_GFX_BUSY_INSTANTANEOUS." if evidence.is_amd else remedy
        )
        yield evidence.check(
            "monitoring.utilisation",
            "warn",
            f"{len(blind)} devices have no utilisation, from GPU {series.index} on",
            remedy,
            uuid,
        )


def _target(evidence: Evidence) -> Check:
    if isinstance(evidence.stored, Gap):
        # The fleet's own check says what is wrong with Prometheus, once.
        skipped = evidence.stored.status == "skipped"
        return evidence.check(
            "monitoring.target",
            "skipped" if skipped else "unknown",
            "Prometheus was not read",
            behind=None if skipped else "monitoring.prometheus",
        )
    targets = sorted({name for series in evidence.stored.devices.values() for name in series.targets})
    missing = "Prometheus has no series of this node's GPUs"
    if _is_beside_aks(evidence):
        # The rules join the two by UUID. Only the pod's series name the jobs.
        targets = [name for name in targets if not name.endswith(f":{owners.AKS_EXPORTER_PORT}")]
        missing = f"Prometheus has no series from the exporter {full_name(evidence.exporters[0])}"
    if not targets:
        message = missing + (f": {evidence.stored.scrape_error}" if evidence.stored.scrape_error else "")
        return evidence.check(
            "monitoring.target",
            "fail",
            message,
            "Look at Prometheus's targets, and at network policies between it and the exporter.",
        )
    if len(targets) > 1:
        message = f"Prometheus scrapes this node {len(targets)} times: {listed(targets)}"
        return evidence.check("monitoring.target", "fail", message, "Remove all but one, or sums double.")
    return evidence.check("monitoring.target", "pass", f"Prometheus scrapes it once, as {targets[0]}")


def of_node(evidence: Evidence) -> Iterator[Check]:
    yield exporter(evidence)
    yield from _restarts(evidence)
    if not isinstance(evidence.scrape, Gap):
        yield _frozen(evidence, evidence.scrape)
        yield from _disagreements(evidence, evidence.scrape)
        yield from _samples(evidence, evidence.scrape)
    yield _target(evidence)
