"""The exporter shows every device, and Prometheus scrapes it once. No I/O."""

from __future__ import annotations

from collections.abc import Iterator

from .._common import Json, listed
from .._metrics.scrape import DeviceKey
from .model import Check, Evidence, Gap, verdict


def keys_of(gpu: Json) -> set[DeviceKey]:
    return {(gpu["uuid"], device["gpu_instance_id"]) for device in gpu["mig_devices"]} or {(gpu["uuid"], None)}


def exporter(evidence: Evidence) -> Check:
    if isinstance(evidence.scrape, Gap):
        return evidence.gap("monitoring.exporter", evidence.scrape)
    exported = set(evidence.scrape.devices)
    remedy = "Restart the exporter on this node: it finds GPUs and MIG instances only when it starts."
    if evidence.gpus is None:
        return evidence.check("monitoring.exporter", verdict(exported), f"the exporter shows {len(exported)} devices", remedy)
    # A GPU that does not answer has a failure of its own.
    sick = {gpu["uuid"] for gpu in evidence.gpus if gpu["error"]}
    exported = {key for key in exported if key[0] not in sick}
    present = {key for gpu in evidence.gpus if not gpu["error"] for key in keys_of(gpu)}
    gone = f", and {len(exported - present)} that NVML does not have" if exported - present else ""
    return evidence.check(
        "monitoring.exporter", verdict(exported == present), f"the exporter shows {len(exported & present)} of {len(present)} devices{gone}", remedy
    )


def target(evidence: Evidence) -> Iterator[Check]:
    if isinstance(evidence.stored, Gap):
        # The fleet's own check says that Prometheus is broken, once.
        yield evidence.check("monitoring.target", "skipped" if evidence.stored.status == "skipped" else "unknown", "Prometheus was not read")
        return
    if isinstance(evidence.scrape, Gap) or not evidence.scrape.witness:
        return
    stored = evidence.stored.devices.get(evidence.scrape.witness, {})
    uuids = {uuid for uuid, _ in evidence.scrape.devices}
    targets = sorted({name for key in evidence.scrape.devices if key in stored for name in stored[key].targets})
    if not targets:
        cause = evidence.stored.scrape_errors.get(evidence.name)
        message = f"Prometheus has no series of this node's {len(uuids)} GPUs" + (f": {cause}" if cause else "")
        yield evidence.check("monitoring.target", "fail", message, "Look at Prometheus's targets, and at network policies between it and the exporter.")
    elif len(targets) > 1:
        yield evidence.check(
            "monitoring.target", "fail", f"Prometheus scrapes this node {len(targets)} times: {listed(targets)}", "Remove all but one, or sums double."
        )
    else:
        yield evidence.check("monitoring.target", "pass", f"Prometheus scrapes it once, as {targets[0]}")
