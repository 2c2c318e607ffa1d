"""Where no pod holds a GPU there is nothing to attribute, so a probe pod stands in for one."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from ..._base import clock
from ..._base.errors import FleetError
from ..._base.types import Json
from ..._model.kube.objects import (
    allocatable_gpus,
    annotations_of,
    condition,
    full_name,
    is_cordoned,
    is_ready,
    requested_gpus,
)
from ..._model.kube.pod_trouble import IMAGE_REASONS, trouble_of
from ..._model.records.record import HOLD
from ..checks.chain import claiming_pods
from ..model import Check, Evidence, Findings, Gap
from ..read.stores import Stores
from . import load_container
from .probe_pods import NO_AMD_PROBE, ProbePods, can_probe, pod_for


def free_resource(evidence: Evidence) -> str | None:
    """The kubelet picks the device, so there is none while it could pick one that something uses."""
    free = Counter(allocatable_gpus(evidence.node))
    asking = {pod["metadata"]["uid"] for pod in evidence.pods if requested_gpus(pod)}
    devices = [device for gpu in evidence.gpus or [] for device in gpu["mig_devices"] or [gpu]]
    shared = free.total() > len(devices or evidence.exported or ())
    unasked = any(process["pod_uid"] not in asking for device in devices for process in device["processes"] or [])
    if (shared and asking) or unasked or claiming_pods(evidence) or HOLD in annotations_of(evidence.node):
        return None
    for pod in evidence.pods:
        free -= Counter(requested_gpus(pod))
    return min(free, default=None)


def _runs_gpu_pod(evidence: Evidence) -> bool:
    return any(requested_gpus(pod) and pod["status"].get("phase") == "Running" for pod in evidence.pods)


@dataclass
class Probe:
    name: str
    deadline: float
    load: load_container.Load
    refusal: Gap | None = None
    running: bool = False
    followed: bool = False


class Probes(ProbePods):
    def __init__(self, stores: Stores, namespace: str, mode: str) -> None:
        self.stores, self.mode = stores, mode
        self.settings = stores.fleet.verification
        super().__init__(stores.client, namespace, self.settings.probe_timeout + (self.settings.settle or 0) + 300)
        self.by_node: dict[str, Probe] = {}
        self.served_pools: set[str] = set()

    def _start(self, evidence: Evidence, resource: str) -> None:
        load = load_container.choose(evidence, self.stores.fleet, resource)
        probe = self.by_node[evidence.name] = Probe("", clock.monotonic() + self.settings.probe_timeout, load)
        if not can_probe(evidence, self.stores.fleet):
            probe.refusal, probe.deadline = Gap("skipped", NO_AMD_PROBE), 0
            return
        try:
            probe.name = self.start(pod_for(evidence, self.stores.fleet, resource, self.seconds))
        except FleetError as error:
            refused = Gap(
                "unknown", f"the probe pod was refused: {error}", "Allow it, or set gpufleet_verify_probe=none."
            )
            probe.refusal, probe.deadline = (
                self.stores.access.refusal(error, "create a pod and a PriorityClass", "no probe was run") or refused,
                0,
            )

    def start_where_needed(self, evidence: list[Evidence]) -> None:
        self.served_pools |= {entry.pool.name for entry in evidence if _runs_gpu_pod(entry) and is_ready(entry.node)}
        for entry in evidence:
            needed = (
                free_resource(entry)
                if self.mode == "node"
                else self.mode == "pool" and entry.pool.name not in self.served_pools
            )
            if (
                needed
                and entry.name not in self.by_node
                and is_ready(entry.node)
                and not is_cordoned(entry.node)
                and (resource := free_resource(entry))
            ):
                self.served_pools.add(entry.pool.name)
                self._start(entry, resource)

    def _not_running(self, evidence: Evidence, probe: Probe, pod: Json | None) -> Check:
        if not pod:
            probe.deadline = 0
            return evidence.check(
                "attribution.probe", "unknown", "the probe pod was preempted or removed", "Run verify again."
            )
        trouble = trouble_of(pod, self.client.all_of("v1", "Event", self.namespace))
        state, load = load_container.state_of(pod), probe.load
        if load_container.lacks_program(pod):
            probe.deadline = 0
            return evidence.check(
                "attribution.probe",
                "unknown",
                f"the probe pod did not start: {trouble}",
                f"Set gpufleet_images.{load.image}.",
            )
        disrupted = any(entry["type"] == "DisruptionTarget" for entry in pod["status"].get("conditions", []))
        if "terminated" in state and not disrupted:
            probe.deadline = 0
            return evidence.check(
                "attribution.probe",
                "fail",
                f"{load.stack} does not run in a pod: {trouble or 'the load ended at once'}",
                load.advice,
            )
        if condition(pod, "PodScheduled").get("reason") == "Unschedulable" and not free_resource(evidence):
            probe.deadline = 0
            return evidence.check("attribution.probe", "skipped", "a job took the node's last free device first")
        if "running" in state:
            return evidence.check(
                "attribution.probe", "unknown", "the probe pod runs, and its GPU has given no result yet", load.advice
            )
        if trouble:
            probe.deadline = min(probe.deadline, clock.monotonic() + 20)
        remedy = (
            f"Set gpufleet_images.{load.image}."
            if state.get("waiting", {}).get("reason") in IMAGE_REASONS
            else "Run verify again, or raise gpufleet_verify_probe_timeout."
        )
        return evidence.check(
            "attribution.probe", "unknown", f"the probe pod did not start: {trouble or 'it is still pending'}", remedy
        )

    def check(self, evidence: Evidence, findings: Findings, patience: float) -> Check:
        probe = self.by_node[evidence.name]
        if probe.refusal:
            return evidence.gap("attribution.probe", probe.refusal)
        pod = self.get(probe.name)
        if not pod or not is_ready(pod):
            return self._not_running(evidence, probe, pod)
        if not probe.running:
            probe.running, probe.deadline = True, clock.monotonic() + max(patience, 2 * evidence.interval + 10)
        rows = [
            row
            for row in findings.devices
            if full_name(pod) in row.pods and row.attribution in ("exact", "shared", "consistent")
        ]
        if not rows:
            return evidence.check(
                "attribution.probe",
                "unknown",
                f"the probe {full_name(pod)} runs, and could not be followed to its series",
            )
        probe.followed = True
        if not self.stores.prometheus or isinstance(evidence.stored, Gap):
            return evidence.check(
                "attribution.probe", "pass", f"the exporter names the probe {full_name(pod)}", device=rows[0].uuid
            )
        try:
            activity = self.stores.prometheus.activity_of(self.namespace, probe.name)
        except FleetError as error:
            return evidence.check("attribution.probe", "unknown", f"Prometheus does not answer: {error}")
        if activity == 0:
            return evidence.check(
                "attribution.probe",
                "fail",
                "the probe loads its GPU, and Prometheus shows it as idle",
                "Restart the exporter.",
                rows[0].uuid,
            )
        shown = (
            "names the probe, and holds no utilisation" if activity is None else "shows the probe's load under its name"
        )
        return evidence.check(
            "attribution.probe", "pass", f"Prometheus {shown} ({full_name(pod)})", device=rows[0].uuid
        )
