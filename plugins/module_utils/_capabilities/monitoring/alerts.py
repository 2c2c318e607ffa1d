"""The alerts, over the recorded series. Each has an entry in docs/alerts.md."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ..._base.types import Json
from ..._model.metrics import xids
from ..._model.metrics.faults import SLOWDOWNS, SOFTWARE_SLOWDOWN
from ..._model.metrics.raw import EXPORTER_JOBS, NODE_JOB

RUNBOOK = "https://github.com/gpufleet/cluster/blob/main/docs/alerts.md"
GPU = "GPU {{ $labels.gpu }} of {{ $labels.node }}"
DEVICE = "{{ if $labels.slice }}MIG instance {{ $labels.slice }} on {{ end }}" + GPU


class Alert(NamedTuple):
    name: str
    severity: str
    minutes: int
    expression: str
    summary: str
    description: str


def _slowed_by(bits: Iterable[int]) -> str:
    return " or ".join(f"floor(gpufleet:gpu:clock_events / {bit}) % 2 == 1" for bit in bits)


XID = "gpufleet:gpu:xid"
# The gauge keeps the last code, so a code that has stood for an hour is no news. A gap in the series does not make it new.
OLD_XID = (
    f"{XID} == on (uuid) group_left () max by (uuid) (last_over_time({XID}[6h] offset 1h)) unless"
    f" changes({XID}[1h]) > 0"
)


def _new_xid(codes: list[int]) -> str:
    any_of = " or ".join(f"{XID} == {code}" for code in codes)
    return f"(({any_of}) unless on (uuid) ({OLD_XID}))"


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
    f"{PHYSICAL} or on (node) group by (node,pool) (up{{{NODE_JOB}}}) or on (node) group by (node,pool)"
    f' (up{{{EXPORTER_JOBS},node!=""}} == 0)'
)
SILENT = f"({EXPECTED}) unless on (node) ({VISIBLE} or ({ANSWERING} and on (node) {PHYSICAL}) or {CORDONED})"

ALERTS = [
    Alert(
        "GpuFatalXid",
        "critical",
        1,
        NEW_FATAL_XID,
        "A GPU has reported a fatal XID.",
        GPU + " has reported XID {{ $value }}. Run verify, which reads what it needs. Most often that is a drain and a"
        " reboot.",
    ),
    Alert(
        "GpuUncorrectableMemoryErrors",
        "critical",
        1,
        "gpufleet:gpu:ecc_uncorrected_total > 0",
        "A GPU has had uncorrectable memory errors.",
        GPU + " has had {{ $value }} since the driver loaded. Drain the node and reboot it.",
    ),
    Alert(
        "GpuUnhealthy",
        "critical",
        5,
        "gpufleet:gpu:healthy == 0 unless on (uuid) gpufleet:gpu:ecc_uncorrected_total > 0",
        "AMD's exporter holds a GPU as unhealthy.",
        GPU + " is marked as unhealthy. Look at dmesg, then drain the node and reboot it.",
    ),
    Alert(
        "GpuRowRemappingFailed",
        "critical",
        1,
        "gpufleet:gpu:remap_failed > 0",
        "A GPU could not remap a bad memory row.",
        GPU + " has bad memory that it cannot retire. Replace it.",
    ),
    Alert(
        "GpuHardwareSlowdown",
        "critical",
        5,
        _slowed_by(bit for bit in SLOWDOWNS if bit != SOFTWARE_SLOWDOWN),
        "A GPU's hardware has cut its clocks.",
        GPU + " is protecting itself from heat or a power fault. Check the node's cooling and power.",
    ),
    Alert(
        "GpuMissing",
        "critical",
        15,
        MISSING,
        "A node has lost a GPU.",
        "The exporter of {{ $labels.node }} answers, and {{ $value }} of the GPUs that it had no longer report.",
    ),
    Alert(
        "GpuExporterGone",
        "warning",
        30,
        SILENT,
        "A node reports no GPU metrics.",
        "{{ $labels.node }} exists, and nothing is known of its GPUs. No other alert can fire for them.",
    ),
    Alert(
        "GpuXidMayBeFatal",
        "warning",
        1,
        f"{UNCLEAR_XID} unless on (uuid) {FATAL_XID_ALERT}",
        "A GPU has reported an XID whose severity only the node knows.",
        GPU + " has reported XID {{ $value }}. Run verify, which reads its severity on the node.",
    ),
    Alert(
        "GpuRowRemappingPending",
        "warning",
        5,
        "gpufleet:gpu:remap_pending > 0",
        "A GPU waits for a reset to remap a bad memory row.",
        GPU + " needs a reset. Drain the node and reboot it when its jobs allow.",
    ),
    Alert(
        "GpuHot",
        "warning",
        10,
        "gpufleet:gpu:temperature_celsius > 85 or gpufleet:gpu:memory_temperature_celsius > 95",
        "A GPU is hot.",
        GPU + ", or its memory, is at {{ $value }} C. Check the node's cooling.",
    ),
    Alert(
        "GpuThermalThrottling",
        "warning",
        10,
        _slowed_by([SOFTWARE_SLOWDOWN]),
        "The driver slows a GPU to keep it cool.",
        GPU + " runs below its clocks because of heat. Check the node's cooling.",
    ),
    Alert(
        "GpuMemoryNearlyFull",
        "warning",
        15,
        "gpufleet:device:memory_used_bytes / (gpufleet:device:memory_total_bytes > 0) > 0.95",
        "A GPU's memory is nearly full.",
        DEVICE + " has {{ $value | humanizePercentage }} of its memory in use.",
    ),
    Alert(
        "GpuBusyButUnattributed",
        "warning",
        15,
        "gpufleet:device:utilisation_ratio > 0.1 unless on (uuid,slice) gpufleet:pod:allocated_gpus",
        "A GPU works for no known pod.",
        DEVICE + " is {{ $value | humanizePercentage }} busy, and the exporter names no pod that holds it.",
    ),
    Alert(
        "GpuImpossibleSamples",
        "warning",
        15,
        "gpufleet:gpu:impossible_samples > 0",
        "An exporter reports values that no GPU can have.",
        "{{ $value }} of the metrics of " + GPU + " are being dropped. Restart the node's exporter.",
    ),
    Alert(
        "GpuAllocatedButIdle",
        "info",
        60,
        "gpufleet:pod:utilisation_ratio < 0.05",
        "A pod holds a GPU that it does not use.",
        "{{ $labels.namespace }}/{{ $labels.pod }} has left " + DEVICE + " idle for an hour or more.",
    ),
]


def rules(interval: int) -> list[Json]:
    """A sample stands until the next scrape, so an alert waits for two intervals at the least."""
    return [
        {
            "alert": alert.name,
            "expr": alert.expression,
            "for": f"{max(alert.minutes * 60, 2 * interval)}s",
            "labels": {"severity": alert.severity},
            "annotations": {
                "summary": alert.summary,
                "description": alert.description,
                "runbook_url": f"{RUNBOOK}#{alert.name.lower()}",
            },
        }
        for alert in ALERTS
    ]
