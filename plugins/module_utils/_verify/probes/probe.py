"""The probe: a pod that holds a GPU where no job does, so that there is something to attribute."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from ..._base import clock
from ..._base.errors import FleetError
from ..._base.types import Json
from ..._description.description import ProbeScope
from ..._model.checks.check import Check
from ..._model.dra import NodeDra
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
from ..._model.node.gpus import Usage
from ..._model.records.maintenance_record import HOLD
from ..._model.status import Status
from ..checks import grants
from ..checks.remedies import RUN_VERIFY
from ..model import Evidence, Findings, Gap
from ..read.access import IS_A_WRITE
from ..read.stores import Stores
from . import claims, load_container
from .probe_pods import NO_AMD_PROBE, ProbePods, can_probe, pod_for

# How long a pod that is in trouble may still take to start.
TROUBLE_SECONDS = 20


def _devices(evidence: Evidence) -> list[Usage]:
    devices: list[Usage] = []
    for gpu in evidence.gpus or []:
        devices += gpu["mig_devices"] or [gpu]
    return devices


def _free_class(evidence: Evidence, state: NodeDra) -> str | None:
    claimed = [entry for entry in state["claimed"] if not entry["admin"]]
    holding = {uid for entry in claimed for uid in entry["pod_uids"]}
    if any(process["pod_uid"] not in holding for device in _devices(evidence) for process in device["processes"] or []):
        return None
    return min(claims.by_dra(evidence, taken={entry["device"] for entry in claimed}), default=None)


def free_resource(evidence: Evidence) -> str | None:
    """A resource that a probe may take. The kubelet picks the device, so None while it could pick one in use."""
    if HOLD in annotations_of(evidence.node):
        return None
    if evidence.dra_state and not allocatable_gpus(evidence.node):
        return _free_class(evidence, evidence.dra_state)
    if any(grant.source != grants.PLUGIN for grant in grants.of_node(evidence)):
        return None
    free = Counter(allocatable_gpus(evidence.node))
    devices = _devices(evidence)
    asking = {pod["metadata"]["uid"] for pod in evidence.pods if requested_gpus(pod)}
    is_shared = free.total() > len(devices or evidence.exported or ())
    if is_shared and asking:
        return None
    if any(process["pod_uid"] not in asking for device in devices for process in device["processes"] or []):
        return None
    for pod in evidence.pods:
        free -= Counter(requested_gpus(pod))
    return min(free, default=None)


def _runs_gpu_pod(evidence: Evidence) -> bool:
    claiming = {grant.pod for grant in grants.of_dra(evidence) if grant.device}
    running = (pod for pod in evidence.pods if pod["status"].get("phase") == "Running")
    return any(requested_gpus(pod) or full_name(pod) in claiming for pod in running)


def _check(
    evidence: Evidence, status: Status, message: str, remedy: str | None = None, device: str | None = None
) -> Check:
    return evidence.check("attribution.probe", status, message, remedy, device)


@dataclass
class Probe:
    """One node's probe. Its node is read again until the `deadline`."""

    name: str
    deadline: float
    load: load_container.Load
    refusal: Gap | None = None
    running: bool = False
    # Whether its pod has been followed to its series.
    followed: bool = False

    def give_up(self) -> None:
        self.deadline = 0


def _cannot_run(evidence: Evidence, probe: Probe, pod: Json, trouble: str | None) -> Check | None:
    """The check of a pod that is not worth waiting for."""
    load = probe.load
    if load_container.lacks_program(pod):
        remedy = f"Set gpufleet_images.{load.image}."
        return _check(evidence, "unknown", f"the probe pod did not start: {trouble}", remedy)
    disrupted = any(entry["type"] == "DisruptionTarget" for entry in pod["status"].get("conditions", []))
    if "terminated" in load_container.state_of(pod) and not disrupted:
        message = f"{load.stack} does not run in a pod: {trouble or 'the load ended at once'}"
        return _check(evidence, "fail", message, load.advice)
    if condition(pod, "PodScheduled").get("reason") == "Unschedulable" and not free_resource(evidence):
        return _check(evidence, "skipped", "a job took the node's last free device first")
    return None


class Probes(ProbePods):
    """The probes of one run: one for each pool, one for each node, or none."""

    def __init__(self, stores: Stores, namespace: str, scope: ProbeScope) -> None:
        self.stores = stores
        self.scope = scope
        self.settings = stores.fleet.verification
        super().__init__(stores.client, namespace, self.settings.probe_timeout + (self.settings.settle or 0) + 300)
        self.by_node: dict[str, Probe] = {}
        # The pools in which a job or a probe holds a GPU.
        self.served_pools: set[str] = set()

    def _refusal(self, error: FleetError) -> Gap:
        permission = "create a pod and a PriorityClass"
        if refusal := self.stores.access.refusal(error, permission, "no probe was run", IS_A_WRITE):
            return refusal
        return Gap("unknown", f"the probe pod was refused: {error}", "Allow it, or set gpufleet_verify_probe=none.")

    def _start(self, evidence: Evidence, resource: str) -> Probe:
        fleet = self.stores.fleet
        load = load_container.choose(evidence, fleet, resource)
        if not can_probe(evidence, fleet):
            return Probe("", 0, load, refusal=Gap("skipped", NO_AMD_PROBE))
        deadline = clock.monotonic() + self.settings.probe_timeout
        try:
            name = self.start(pod_for(evidence, fleet, resource, self.seconds))
        except FleetError as error:
            return Probe("", 0, load, refusal=self._refusal(error))
        return Probe(name, deadline, load)

    def _is_needed(self, evidence: Evidence) -> bool:
        if evidence.name in self.by_node or not is_ready(evidence.node) or is_cordoned(evidence.node):
            return False
        if self.scope == "pool":
            return evidence.pool.name not in self.served_pools
        return self.scope == "node"

    def start_where_needed(self, nodes: list[Evidence]) -> None:
        self.served_pools |= {entry.pool.name for entry in nodes if _runs_gpu_pod(entry) and is_ready(entry.node)}
        for evidence in nodes:
            if self._is_needed(evidence) and (resource := free_resource(evidence)):
                self.served_pools.add(evidence.pool.name)
                self.by_node[evidence.name] = self._start(evidence, resource)

    def _not_ready(self, evidence: Evidence, probe: Probe, pod: Json) -> Check:
        trouble = trouble_of(pod, self.client.all_of("v1", "Event", self.namespace))
        if check := _cannot_run(evidence, probe, pod, trouble):
            probe.give_up()
            return check
        state = load_container.state_of(pod)
        if "running" in state:
            message = "the probe pod runs, and its GPU has given no result yet"
            return _check(evidence, "unknown", message, probe.load.advice)
        if trouble:
            probe.deadline = min(probe.deadline, clock.monotonic() + TROUBLE_SECONDS)
        if state.get("waiting", {}).get("reason") in IMAGE_REASONS:
            remedy = f"Set gpufleet_images.{probe.load.image}."
        else:
            remedy = "Run verify again, or raise gpufleet_verify_probe_timeout."
        return _check(evidence, "unknown", f"the probe pod did not start: {trouble or 'it is still pending'}", remedy)

    def _of_load(self, evidence: Evidence, probe: Probe, title: str, device: str | None) -> Check:
        """Whether the probe's load shows under its name, which is `title` with its namespace."""
        if not self.stores.prometheus or isinstance(evidence.stored, Gap):
            return _check(evidence, "pass", f"the exporter names the probe {title}", device=device)
        try:
            activity = self.stores.prometheus.activity_of(self.namespace, probe.name)
        except FleetError as error:
            return _check(evidence, "unknown", f"Prometheus does not answer: {error}")
        if activity == 0:
            message = "the probe loads its GPU, and Prometheus shows it as idle"
            return _check(evidence, "fail", message, "Restart the exporter.", device)
        if activity is None:
            message = f"Prometheus names the probe, but has no utilisation for it ({title})"
        else:
            message = f"Prometheus shows the probe's load under its name ({title})"
        return _check(evidence, "pass", message, device=device)

    def check(self, evidence: Evidence, findings: Findings, patience: float) -> Check:
        """The check of the node's probe. It also moves the probe's deadline, by what it sees."""
        probe = self.by_node[evidence.name]
        if probe.refusal:
            return evidence.gap("attribution.probe", probe.refusal)
        pod = self.get(probe.name)
        if not pod:
            probe.give_up()
            return _check(evidence, "unknown", "the probe pod was preempted or removed", RUN_VERIFY)
        if not is_ready(pod):
            return self._not_ready(evidence, probe, pod)
        if not probe.running:
            probe.running = True
            probe.deadline = clock.monotonic() + max(patience, 2 * evidence.interval + 10)
        title = full_name(pod)
        for row in findings.devices:
            if title in row.pods and row.attribution in ("exact", "shared", "consistent"):
                probe.followed = True
                return self._of_load(evidence, probe, title, row.uuid)
        return _check(evidence, "unknown", f"the probe {title} runs, but its metrics could not be checked")
