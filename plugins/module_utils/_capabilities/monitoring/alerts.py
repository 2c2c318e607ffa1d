"""The alerts, over the recorded series. Each has an entry in docs/alerts.md."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

from ..._base.types import Json
from ..._model.acceptance import gate
from ..._model.checks.advice import Playbook, instruction
from ..._model.metrics import xids
from ..._model.metrics.faults import SLOWDOWNS, SOFTWARE_SLOWDOWN
from ..._model.metrics.promql import quoted
from ..._model.metrics.raw import EXPORTER_JOBS, NODE_JOB
from ..._model.names import SYSTEM_NAMESPACE

RUNBOOK = "https://github.com/gpufleet/cluster/blob/main/docs/alerts.md"
GPU = "GPU {{ $labels.gpu }} of {{ $labels.node }}"
DEVICE = "{{ if $labels.slice }}MIG instance {{ $labels.slice }} on {{ end }}" + GPU
MOST_PODS = 8


class Pods(NamedTuple):
    """The pods of a hardware alert. `series` is PromQL, with %q for the alert's `label`."""

    series: str
    label: str
    title: str


# A fault often ends the job before its alert fires.
ON_GPU = Pods("last_over_time(gpufleet:pod:allocated_gpus{uuid=%q}[5m])", "uuid", "On this GPU in the last 5 minutes")
ON_LOST_GPUS = Pods(
    "last_over_time(gpufleet:pod:allocated_gpus{node=%q}[1h]) unless on (uuid) gpufleet:gpu:info",
    "node",
    "On the missing GPUs in the last hour",
)


class Alert(NamedTuple):
    """An alerting rule. Its expression must hold for `minutes` before it fires."""

    name: str
    severity: Literal["critical", "warning", "info"]
    minutes: int
    expression: str
    summary: str
    description: str
    # Whether it also waits for as long as a new node may take to test itself.
    awaits_self_test: bool = False
    # A hardware alert has the playbook to run, and names its pods.
    playbook: Playbook | None = None
    pods: Pods = ON_GPU


def _slowed_by(bits: Iterable[int]) -> str:
    """The cards that have one of these bits set, with the value 1."""
    return " or ".join(f"floor((gpufleet:gpu:clock_events >= {bit}) / {bit}) % 2 == 1" for bit in bits)


XID, RECENT_XID, NEW_XID = "gpufleet:gpu:xid", "gpufleet:gpu:recent_xid", "gpufleet:gpu:new_xid"
# Its last term serves in the first hour of these rules.
EARLIER_XID = f"max by (uuid) (last_over_time({RECENT_XID}[6h] offset 1h) or {XID} offset 1h > 0)"
# The gauge keeps the last code, so a code that has stood for an hour is not new, even after a gap in the series.
OLD_XID = f"{RECENT_XID} == on (uuid) group_left () {EARLIER_XID} unless changes({RECENT_XID}[1h]) > 0"
RECORDED = {
    # Hours of this series are read, so it has only the few cards that have had a code in those hours.
    RECENT_XID: f"{XID} > 0 or {XID} and on (uuid) max_over_time({RECENT_XID}[7h]) > 0",
    NEW_XID: f"{RECENT_XID} > 0 unless on (uuid) ({OLD_XID})",
}


def _new_xid(codes: list[int]) -> str:
    return f"({' or '.join(f'{NEW_XID} == {code}' for code in codes)})"


# The gauge has no severity for these codes. They page only where one has replaced a fatal code whose alert had begun.
UNCLEAR_XID = _new_xid([code for code in xids.with_severity(xids.Severity.BY_LINE) if code != xids.RECOVERY_XID])
# From driver 565 on, a fault that needs a reset is followed at once by the recovery XID, so a scrape sees only that.
PAGING_XID = _new_xid([*xids.with_severity(xids.Severity.FATAL), xids.RECOVERY_XID])
FATAL_XID_ALERT = 'ALERTS{alertname="GpuFatalXid"}'
NEW_FATAL_XID = f"{PAGING_XID} or ({UNCLEAR_XID} and on (uuid) {FATAL_XID_ALERT})"

PHYSICAL = "max by (node,pool) (gpufleet:node:physical_gpus)"
VISIBLE = "sum by (node) (gpufleet:node:visible_gpus)"
ANSWERING = f"group by (node) (up{{{EXPORTER_JOBS}}} == 1)"
CORDONED = "kube_node_spec_unschedulable == 1"
MISSING = f"{PHYSICAL} - on (node) group_left () ({VISIBLE} or 0 * {ANSWERING}) > 0 unless on (node) {CORDONED}"
EXPECTED = (
    f"{PHYSICAL}"
    f" or on (node) group by (node,pool) (up{{{NODE_JOB}}})"
    f' or on (node) group by (node,pool) (up{{{EXPORTER_JOBS},node!=""}} == 0)'
)
SILENT = f"({EXPECTED}) unless on (node) ({VISIBLE} or ({ANSWERING} and on (node) {PHYSICAL}) or {CORDONED})"

GATE_JOB = "gpufleet-gate"
# Where a Prometheus lacks that job, kube-state-metrics tells the same. Only it knows a node's taints.
AT_GATE = f'kube_pod_init_container_status_running{{namespace="{SYSTEM_NAMESPACE}",container="{gate.CONTAINER}"}} == 1'
HELD = (
    f'group by (node,pool) (up{{job="{GATE_JOB}"}})'
    f" or on (node) group by (node) (kube_pod_info and on (namespace,pod) {AT_GATE})"
    f' or on (node) group by (node) (kube_node_spec_taint{{key="{gate.TAINT}"}})'
)

OUT_OF_SERVICE_JOB = "gpufleet-out-of-service"
# A pattern of the node's maintenance record. In the phase cordoned its jobs may still run, and a fault still counts.
OUT_OF_SERVICE = '.*("quarantine":[{]|"phase":"(drained|changing|changed|reverting|failed)").*'
# kube-state-metrics tells the same, where it is allowed to show that annotation.
MUTED = (
    f'up{{job="{OUT_OF_SERVICE_JOB}"}}'
    f" or kube_node_annotations{{annotation_gpufleet_maintenance=~{quoted(OUT_OF_SERVICE)}}}"
)

ALERTS = [
    Alert(
        name="GpuFatalXid",
        severity="critical",
        minutes=1,
        expression=NEW_FATAL_XID,
        summary="A GPU has reported a fatal XID.",
        description=GPU + " has reported XID {{ $value }}.",
        playbook="repair",
    ),
    Alert(
        name="GpuUncorrectableMemoryErrors",
        severity="critical",
        minutes=1,
        expression="gpufleet:gpu:ecc_uncorrected_total > 0",
        summary="A GPU has had uncorrectable memory errors.",
        description=GPU + " has had {{ $value }} since the driver loaded.",
        playbook="repair",
    ),
    Alert(
        name="GpuUnhealthy",
        severity="critical",
        minutes=5,
        expression="gpufleet:gpu:healthy == 0 unless on (uuid) gpufleet:gpu:ecc_uncorrected_total > 0",
        summary="AMD's exporter reports a GPU as unhealthy.",
        description=GPU + " is marked as unhealthy.",
        playbook="repair",
    ),
    Alert(
        name="GpuRowRemappingFailed",
        severity="critical",
        minutes=1,
        expression="gpufleet:gpu:remap_failed > 0",
        summary="A GPU could not remap a bad memory row.",
        description=GPU + " has bad memory that it cannot retire. It must be replaced.",
        playbook="quarantine",
    ),
    Alert(
        name="GpuHardwareSlowdown",
        severity="critical",
        minutes=5,
        expression=_slowed_by(bit for bit in SLOWDOWNS if bit != SOFTWARE_SLOWDOWN),
        summary="A GPU is in hardware slowdown.",
        description=GPU + " is protecting itself from heat or a power fault. Check the node's cooling and power.",
        playbook="quarantine",
    ),
    Alert(
        name="GpuMissing",
        severity="critical",
        minutes=15,
        expression=MISSING,
        summary="A node has lost a GPU.",
        description=(
            "The exporter of {{ $labels.node }} is up, but {{ $value }} of the node's GPUs no longer report metrics."
        ),
        playbook="repair",
        pods=ON_LOST_GPUS,
    ),
    Alert(
        name="GpuExporterGone",
        severity="warning",
        minutes=30,
        expression=SILENT,
        summary="A node reports no GPU metrics.",
        description="{{ $labels.node }} is in the cluster, but sends no GPU metrics. No other alert can fire for them.",
    ),
    Alert(
        name="GpuNodeHeldBack",
        severity="warning",
        minutes=5,
        expression=HELD,
        summary="A new node is held back, and takes no GPU job.",
        description="{{ $labels.node }} has not passed acceptance. Run the verify playbook for the cause.",
        awaits_self_test=True,
    ),
    Alert(
        name="GpuXidMayBeFatal",
        severity="warning",
        minutes=1,
        expression=f"{UNCLEAR_XID} unless on (uuid) {FATAL_XID_ALERT}",
        summary="A GPU has reported an XID of unknown severity.",
        description=GPU + " has reported XID {{ $value }}. Check the node's kernel log for its severity.",
        playbook="diagnose",
    ),
    Alert(
        name="GpuRowRemappingPending",
        severity="warning",
        minutes=5,
        expression="gpufleet:gpu:remap_pending > 0",
        summary="A GPU waits for a reset to remap a bad memory row.",
        description=GPU + " needs a reset when its jobs allow.",
        playbook="repair",
    ),
    Alert(
        name="GpuHot",
        severity="warning",
        minutes=10,
        expression="gpufleet:gpu:temperature_celsius > 85 or gpufleet:gpu:memory_temperature_celsius > 95",
        summary="A GPU is hot.",
        description=GPU + ", or its memory, is at {{ $value }} C. Check the node's cooling.",
        playbook="diagnose",
    ),
    Alert(
        name="GpuThermalThrottling",
        severity="warning",
        minutes=10,
        expression=_slowed_by([SOFTWARE_SLOWDOWN]),
        summary="The driver slows a GPU to keep it cool.",
        description=GPU + " runs below its clocks because of heat. Check the node's cooling.",
        playbook="diagnose",
    ),
    Alert(
        name="GpuMemoryNearlyFull",
        severity="warning",
        minutes=15,
        expression="gpufleet:device:memory_used_bytes / (gpufleet:device:memory_total_bytes > 0) > 0.95",
        summary="A GPU's memory is nearly full.",
        description=DEVICE + " has {{ $value | humanizePercentage }} of its memory in use.",
    ),
    Alert(
        name="GpuBusyButUnattributed",
        severity="warning",
        minutes=15,
        expression="gpufleet:device:utilisation_ratio > 0.1 unless on (uuid,slice) gpufleet:pod:allocated_gpus",
        summary="A GPU is busy, but no pod is attributed to it.",
        description=DEVICE + " is {{ $value | humanizePercentage }} busy, and the exporter names no pod that holds it.",
    ),
    Alert(
        name="GpuImpossibleSamples",
        severity="warning",
        minutes=15,
        expression="gpufleet:gpu:impossible_samples > 0",
        summary="An exporter reports impossible values.",
        description="{{ $value }} of the metrics of " + GPU + " are being dropped. Restart the node's exporter.",
    ),
    Alert(
        name="GpuAllocatedButIdle",
        severity="info",
        minutes=60,
        expression="gpufleet:pod:utilisation_ratio < 0.05",
        summary="A pod holds a GPU that it does not use.",
        description="{{ $labels.namespace }}/{{ $labels.pod }} has left " + DEVICE + " idle for an hour or more.",
    ),
]


def _seconds(alert: Alert, self_test: int) -> int:
    return alert.minutes * 60 + (self_test if alert.awaits_self_test else 0)


def _naming(pods: Pods) -> str:
    """A template that asks for the pods, so that they are no part of the alert's labels or of its condition."""
    query = f'printf "group by (namespace,pod) ({pods.series})" $labels.{pods.label} | query'
    parts = [
        pods.title + ": ",
        "{{ range $place, $row := " + query + ' | sortByLabel "pod" }}',
        "{{ if lt $place " + str(MOST_PODS) + " }}",
        "{{ if $place }}, {{ end }}{{ $row.Labels.namespace }}/{{ $row.Labels.pod }}",
        "{{ else if eq $place " + str(MOST_PODS) + " }} and more{{ end }}",
        "{{ else }}no known pod{{ end }}",
    ]
    return "".join(parts)


def _annotations(alert: Alert) -> dict[str, str]:
    annotations = {"summary": alert.summary, "description": alert.description}
    if alert.playbook:
        annotations["description"] += " " + instruction(alert.playbook, "{{ $labels.node }}")
        # Apart from the description, which then survives a ruler that cannot run a query in a template.
        annotations["pods"] = _naming(alert.pods)
    return {**annotations, "runbook_url": f"{RUNBOOK}#{alert.name.lower()}"}


def rules(interval: int, self_test: int) -> list[Json]:
    """The alerts as Prometheus's rules. A sample stands until the next scrape, so each waits two intervals or more."""
    return [
        {
            "alert": alert.name,
            "expr": f"({alert.expression}) unless on (node) ({MUTED})",
            "for": f"{max(_seconds(alert, self_test), 2 * interval)}s",
            "labels": {"severity": alert.severity},
            "annotations": _annotations(alert),
        }
        for alert in ALERTS
    ]
