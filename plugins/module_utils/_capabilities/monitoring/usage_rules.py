"""The rules that add up the recorded series, so that `usage` need not read a month of samples.

docs/series.md describes them. Each reads as little as it can, and keeps `node`.
"""

from __future__ import annotations

from collections.abc import Callable

from ..._base.types import Json
from ..._model.metrics.names import BUSY_ABOVE, IN_USE_ABOVE_BYTES
from ..._model.metrics.promql import by, times
from ..._model.metrics.raw import CARD, NODE_JOB, UP, Raw, sized

QUARTER = 900
# A quarter ends this long before it is added up, since the newest samples may still be in the writing.
DELAY = 60
FORMAT = "1"
HOLDER = ("node", "namespace", "pod", "workload", "model", "profile")
PLACE = ("node", "pool")

# Each quarter of an hour.
POD_GPUS = "gpufleet:usage:pod_allocated_gpus"
POD_BUSY = "gpufleet:usage:pod_busy_gpus"
POD_WATTS = "gpufleet:usage:pod_power_watts"
POD_DEVICES = "gpufleet:usage:pod_devices"
POD_MEASURED = "gpufleet:usage:pod_measured_devices"
POD_PEAK_BUSY = "gpufleet:usage:pod_peak_busy_gpus"
POD_PEAK_BYTES = "gpufleet:usage:pod_peak_memory_bytes"
VISIBLE = "gpufleet:usage:node_visible_gpus"
PHYSICAL = "gpufleet:usage:node_physical_gpus"
WATTS = "gpufleet:usage:node_power_watts"
WHOLE_QUARTER = "gpufleet:usage:quarter"
# Each minute.
UNNAMED = "gpufleet:usage:unattributed_gpus"
UNNAMED_WATTS = "gpufleet:usage:unattributed_watts"
REQUESTED = "gpufleet:usage:node_requested_devices"
OFFERED = "gpufleet:usage:node_offered_devices"
SILENT = "gpufleet:usage:node_silent"
MINUTE = "gpufleet:usage:minute"

# As kube-state-metrics spells them.
GPU_RESOURCES = 'resource=~"nvidia_com_(gpu|gpu_shared|mig_.+)|amd_com_(gpu|.px_nps.)"'


def unnamed_in_use(series: Callable[[str], str]) -> str:
    """The size of each device that works or has memory in use, and names no pod."""
    busy = f"{series('device:utilisation_ratio')} > {BUSY_ABOVE}"
    filled = f"{series('device:memory_used_bytes')} > {IN_USE_ABOVE_BYTES}"
    unnamed = f"({busy} or on (uuid, slice) {filled}) unless on (uuid, slice) {series('pod:allocated_gpus')}"
    return sized(f"({unnamed}) > bool 0", with_amd=True)


def requested(raw: Raw) -> str:
    """The devices that each node's running pods ask for."""
    running = raw.select("kube_pod_status_phase", 'phase="Running"')
    requests = raw.select("kube_pod_container_resource_requests", GPU_RESOURCES)
    once = by("max", ("node", "namespace", "pod", "container", "resource"), requests)
    return by("sum", ("node",), f"{once} and on (namespace, pod) {running} == 1")


def offered(raw: Raw) -> str:
    allocatable = raw.select("kube_node_status_allocatable", GPU_RESOURCES)
    return by("sum", ("node",), by("max", ("node", "resource"), allocatable))


def _each_minute(raw: Raw) -> dict[str, str]:
    """What only a comparison of several series at one moment can tell. Most have no rows in a healthy fleet."""
    card = ("node", *CARD)
    listed = f"{by('group', PLACE, raw.select(UP, NODE_JOB))} or on (node) {raw.nodes()}"
    return {
        UNNAMED: by("sum", card, unnamed_in_use(lambda name: f"gpufleet:{name}")),
        UNNAMED_WATTS: times(UNNAMED, CARD, by("max", CARD, "gpufleet:gpu:power_watts")),
        REQUESTED: requested(raw),
        OFFERED: offered(raw),
        SILENT: f"({listed}) unless on (node) gpufleet:node:physical_gpus",
        MINUTE: "vector(1)",
    }


def _over(function: str, name: str, seconds: int = QUARTER, earlier: int = 0) -> str:
    return f"{function}_over_time(gpufleet:{name}[{seconds}s] offset {DELAY + earlier}s)"


def _evaluations(seconds: int = QUARTER, earlier: int = 0) -> str:
    return f"sum({_over('count', 'rules:info', seconds, earlier)})"


def _mean(labels: tuple[str, ...], name: str, function: str = "sum") -> str:
    """A series counts as 0 while it is absent. Counting the evaluations makes that hold at any interval."""
    return f"{by('sum', labels, _over(function, name))} / scalar({_evaluations()})"


def _is_whole(raw: Raw) -> str:
    """1 if the quarter's means are true: its evaluations are spread evenly, and some list tells which nodes exist."""
    fifth = QUARTER // 5
    even = [f"{_evaluations(fifth, earlier)} > {_evaluations()} / 8" for earlier in range(0, QUARTER, fifth)]
    return " and ".join([f"group({raw.nodes()})", *even])


def _each_quarter() -> dict[str, str]:
    return {
        POD_GPUS: _mean(HOLDER, "pod:allocated_gpus"),
        POD_BUSY: _mean(HOLDER, "pod:busy_gpus"),
        POD_WATTS: _mean(HOLDER, "pod:power_watts"),
        POD_DEVICES: _mean(HOLDER, "pod:allocated_gpus", "count"),
        POD_MEASURED: _mean(HOLDER, "pod:busy_gpus", "count"),
        # Each further device counts as fully busy, so only a pod with one can fit a part of a GPU.
        POD_PEAK_BUSY: by("sum", HOLDER, f"{_over('max', 'pod:busy_gpus')} + 1") + " - 1",
        POD_PEAK_BYTES: by("max", HOLDER, _over("max", "pod:memory_used_bytes")),
        VISIBLE: _mean(PLACE, "node:visible_gpus"),
        PHYSICAL: _mean(PLACE, "node:physical_gpus"),
        WATTS: _mean(("node",), "gpu:power_watts"),
    }


def _records(expressions: dict[str, str]) -> list[Json]:
    return [{"record": name, "expr": expression} for name, expression in expressions.items()]


def groups() -> list[Json]:
    raw = Raw()
    # It comes last, so a quarter that a restart cut short does not have it.
    whole = {"record": WHOLE_QUARTER, "expr": _is_whole(raw), "labels": {"format": FORMAT}}
    return [
        {"name": "gpufleet-usage-minutes", "interval": "60s", "rules": _records(_each_minute(raw))},
        {"name": "gpufleet-usage", "interval": f"{QUARTER}s", "rules": [*_records(_each_quarter()), whole]},
    ]
