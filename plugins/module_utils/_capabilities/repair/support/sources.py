"""Reading all that goes into a bundle. A source that cannot be read becomes a gap, and the others are still read."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from ...._base import replies
from ...._base.errors import FleetError
from ...._base.types import Json
from ...._clients.kube import agent, gpu_history
from ...._clients.kube.client import PODS, Client
from ...._clients.prometheus import Prometheus
from ...._description.description import Fleet
from ...._description.pools import Pool
from ...._model.kube.objects import has_labels, is_ours, is_ready, labels_of, name_of
from ...._model.metrics.scrape import DeviceKey, Series, by_device
from ...._model.names import POOL
from ...._model.node.support import BugReport, BugReportRequest, Logs, MemoryErrors, MemoryRequest
from ...._model.records import maintenance_record
from ...._model.records.fleet_record import FleetRecord
from ...._model.records.gpu_history import History
from ...._plan import survey
from ...._verify.model import Evidence, Gap
from ...._verify.read import excerpt
from ...._verify.read.access import Access
from ...._verify.read.evidence import NOT_ASKED, Reader
from ...._verify.read.gpu_nodes import GpuNode
from ...._verify.read.stores import Stores

METRICS = "the last hour's metrics"
METRICS_SECONDS = 3600
METRICS_STEP = 30
PROMETHEUS_TIMEOUT = 20
BUG_REPORT_SECONDS = 300
BUG_REPORT_BYTES = 64 * replies.MIB
BUG_REPORT = "nvidia-bug-report.log.gz"


@dataclass
class Sources:
    """What was read of one node. The node and the pods are whole, so none of them may be written out as it is."""

    node: Json
    evidence: Evidence
    history: History
    gaps: list[str]
    # Also the finished ones: a job that the fault has killed is the one that matters.
    pods: list[Json] = field(default_factory=list)
    logs: Logs | None = None
    memory_errors: dict[str, MemoryErrors] = field(default_factory=dict)
    # As Prometheus answers a range query.
    metrics: list[Json] = field(default_factory=list)
    bug_report: bytes | None = None

    @property
    def devices_of_last_hour(self) -> dict[DeviceKey, Series]:
        return by_device(series["metric"] for series in self.metrics)


@contextmanager
def or_gap(gaps: list[str], what: str) -> Iterator[None]:
    try:
        yield
    except FleetError as error:
        gaps.append(f"{what}: {error}")


def _pool_of(fleet: Fleet, node: Json) -> Pool:
    described = (pool for pool in fleet.pools if has_labels(node, pool.selector))
    return next(described, GpuNode(node, "", labels_of(node).get(POOL)).pool)


def _gaps_in(evidence: Evidence) -> Iterator[str]:
    if not is_ready(evidence.node):
        yield "the GPUs and the logs: the node is not Ready"
        return
    if isinstance(evidence.host, Gap):
        yield f"the GPUs: {evidence.host.reason}"
    elif error := evidence.host["nvml"]["error"]:
        yield f"the GPUs: {error}"
    for gpu in evidence.gpus or []:
        if gpu["error"]:
            yield f"GPU {gpu['index']}: {gpu['cause']}"
    if isinstance(evidence.scrape, Gap):
        yield f"the exporter's readings: {evidence.scrape.reason}"


def _drop_damaged_record(sources: Sources) -> None:
    """The checks read this record too, and a damaged one must not cost the GPUs' serials."""
    node = sources.evidence.node
    try:
        maintenance_record.read(node)
    except FleetError as error:
        sources.gaps.append(f"the quarantine's reason: {error}")
        del node["metadata"]["annotations"][maintenance_record.MAINTENANCE]


def _all_answer(evidence: Evidence) -> bool:
    return evidence.gpus is not None and not any(gpu["error"] for gpu in evidence.gpus)


def _unread(pool: Pool, node: Json, reason: str) -> Evidence:
    gap = Gap("unknown", reason)
    return Evidence(pool, excerpt.of_node(node), [], gap, gap, NOT_ASKED, NOT_ASKED)


class Collector:
    """Reads what the nodes share, and their evidence, at once. `read` adds the rest of one node."""

    def __init__(self, client: Client, fleet: Fleet, nodes: list[Json]) -> None:
        self.client = client
        # Measuring the cache would write to a node that runs jobs.
        self.fleet = replace(fleet, verification=replace(fleet.verification, throughput=False))
        self.gaps: list[str] = []
        self.record: FleetRecord = {}
        self.history: History = {}
        self.prometheus: Prometheus | None = None
        with or_gap(self.gaps, "the fleet's record"):
            self.record = survey.read_fleet_record(client, fleet)
        with or_gap(self.gaps, "the GPUs' history"):
            self.history = gpu_history.read_by_name(client)
        self.evidence = self._read_evidence(nodes)
        with or_gap(self.gaps, METRICS):
            self._open_prometheus()

    def _read_evidence(self, nodes: list[Json]) -> dict[str, Evidence]:
        pools = {name_of(node): _pool_of(self.fleet, node) for node in nodes}
        try:
            found, reason = Reader(self.client, self.fleet, self.record, Access()).nodes(pools), "the node is gone"
        except FleetError as error:
            found, reason = [], str(error)
        unread = [_unread(pools[name_of(node)], node, reason) for node in nodes]
        return {evidence.name: evidence for evidence in (*unread, *found)}

    def _open_prometheus(self) -> None:
        """Its series stand in for an exporter that may not be asked."""
        stores = Stores(self.client, self.fleet, Access())
        if stores.prometheus:
            stores.prometheus.timeout = PROMETHEUS_TIMEOUT
        with_series, answers = stores.add_series(list(self.evidence.values()))
        if answers.status != "pass":
            raise FleetError(answers.message)
        self.prometheus = stores.prometheus
        self.evidence = {evidence.name: evidence for evidence in with_series}

    def _agent(self, evidence: Evidence) -> Json:
        pods = (pod for pod in evidence.pods if is_ours(pod, "node-agent") and is_ready(pod))
        pod = next(pods, None)
        if not self.fleet.agent or not pod:
            raise FleetError("no node agent is available")
        return pod

    def _add_logs(self, sources: Sources) -> None:
        sources.logs = agent.ask(self.client, self._agent(sources.evidence), "logs")
        if sources.logs["kernel"] is None:
            sources.gaps.append("the kernel's log: /dev/kmsg cannot be opened")

    def _add_memory_errors(self, sources: Sources) -> None:
        uuids = [gpu["uuid"] for gpu in sources.evidence.gpus or [] if gpu["uuid"] and not gpu["error"]]
        if not uuids or sources.evidence.is_amd:
            return
        request: MemoryRequest = {"uuids": uuids, "timeout": self.fleet.verification.nvml_timeout}
        pod = self._agent(sources.evidence)
        sources.memory_errors = agent.ask(self.client, pod, "memory errors", request, request["timeout"] + 30)["gpus"]
        if silent := [uuid for uuid in uuids if uuid not in sources.memory_errors]:
            raise FleetError(f"NVML gave none for {', '.join(silent)}")

    def _add_bug_report(self, sources: Sources) -> None:
        if not self.fleet.incidents.bug_report or sources.evidence.is_amd:
            return
        request: BugReportRequest = {
            "safe_mode": not _all_answer(sources.evidence),
            "seconds": BUG_REPORT_SECONDS,
            "most_bytes": BUG_REPORT_BYTES,
        }
        pod = self._agent(sources.evidence)
        # Base64 adds a third.
        answer: BugReport = agent.exchange(
            self.client, pod, "bug report", request, BUG_REPORT_SECONDS + 60, most=2 * BUG_REPORT_BYTES
        )
        sources.bug_report = base64.b64decode(answer["content"])
        if answer["cut"]:
            sources.gaps.append(f"the end of {BUG_REPORT}: {answer['cut']}")

    def _add_from_agent(self, sources: Sources) -> None:
        with or_gap(sources.gaps, "the kernel's and the fabric manager's logs"):
            self._add_logs(sources)
        with or_gap(sources.gaps, "the counts of memory errors"):
            self._add_memory_errors(sources)
        with or_gap(sources.gaps, BUG_REPORT):
            self._add_bug_report(sources)

    def _add_metrics(self, sources: Sources, now: int) -> None:
        if not self.prometheus:
            return
        evidence = sources.evidence
        uuids = {gpu["uuid"] for gpu in evidence.gpus or [] if gpu["uuid"]}
        uuids |= {uuid for uuid, __ in evidence.exported or evidence.in_prometheus or {}}
        sources.metrics = self.prometheus.series_of_node(evidence.name, uuids, now - METRICS_SECONDS, now, METRICS_STEP)
        if not sources.metrics:
            raise FleetError("Prometheus has none of this node's GPUs")

    def read(self, node: Json, now: int) -> Sources:
        evidence = self.evidence[name_of(node)]
        sources = Sources(node, evidence, self.history, [*_gaps_in(evidence), *self.gaps])
        _drop_damaged_record(sources)
        with or_gap(sources.gaps, "the pods"):
            sources.pods = list(self.client.each(PODS, fields=f"spec.nodeName={evidence.name}"))
        if is_ready(evidence.node):
            self._add_from_agent(sources)
        with or_gap(sources.gaps, METRICS):
            self._add_metrics(sources, now)
        return sources
