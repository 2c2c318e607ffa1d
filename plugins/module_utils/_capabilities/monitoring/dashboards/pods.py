"""The pods' dashboard: what each workload, namespace and pod holds, and what it does with it."""

from ...._base.types import Json
from . import own_metric
from .grafana import PODS_UID, Column, dashboard, graph, shortlist, stat, table
from .queries import (
    CHOSEN_PODS,
    CLUSTER,
    IN_WORKLOADS,
    OF_PODS,
    POD,
    POD_LEGEND,
    device,
    holder,
    of_chosen_pods,
    over_range,
    top,
    top_now,
    total,
    weighted_mean,
)
from .shared import holders_table, pod_variables

HELD = CHOSEN_PODS.allocated
LARGEST = f'{IN_WORKLOADS}, pod=~"$largest_pods"'
ON_THEIR_NODES = f'{CLUSTER}, node=~"$their_nodes"'
HELD_BY_LARGEST = holder("allocated_gpus", LARGEST)


def _shortlists() -> list[Json]:
    return [
        shortlist("largest_pods", "pod", f"topk($top, {over_range('max', holder('allocated_gpus', OF_PODS), POD)})"),
        shortlist("their_nodes", "node", over_range("max", HELD_BY_LARGEST, "node")),
    ]


def _by_pod(title: str, query: str, unit: str, description: str) -> Json:
    """A graph with a line for each pod. Pods are ranked by GPUs held, so neighbouring graphs show the same ones."""
    return graph(title, {POD_LEGEND: top(query, POD, rank=total(HELD_BY_LARGEST, POD))}, unit, description)


def _of_devices(title: str, name: str) -> Json:
    return _by_pod(
        title,
        weighted_mean(device(name, ON_THEIR_NODES), HELD_BY_LARGEST, POD),
        "percentunit",
        "Pods that share a device all show the device's value.",
    )


def _own_metric() -> Json:
    value = own_metric.value()
    return graph(
        "Your metric: $metric",
        {POD_LEGEND: top(value, POD)},
        "short",
        "Pick it with job and metric above. Shows a gauge's value, a counter's rate per second, or a histogram's mean.",
    )


def _totals(by: str) -> list[Column]:
    return [
        Column("Allocated GPUs", total(HELD, by)),
        Column("Busy GPUs", total(CHOSEN_PODS.busy, by)),
        Column("Utilisation", CHOSEN_PODS.utilisation(by), "percentunit"),
        Column("Power", total(of_chosen_pods("power_watts"), by), "watt"),
    ]


def build() -> Json:
    utilisation = weighted_mean(
        holder("utilisation_ratio", LARGEST), HELD_BY_LARGEST, POD, on="uuid, slice, namespace, pod"
    )
    workload, workload_legend = "namespace, workload", "{{namespace}} {{workload}}"
    rows = [
        [stat(*column) for column in _totals("")],
        [
            table("Namespaces", "namespace", _totals("namespace"), largest_first="Allocated GPUs"),
            table(
                "Workloads",
                "workload",
                _totals("workload"),
                "The row with no name sums the pods that belong to no workload.",
                largest_first="Allocated GPUs",
            ),
        ],
        [
            graph(
                "Allocated GPUs by workload", {workload_legend: top_now(total(HELD, workload), workload)}, stacked=True
            ),
            graph(
                "Utilisation by workload",
                {workload_legend: top_now(CHOSEN_PODS.utilisation(workload), workload, rank=total(HELD, workload))},
                "percentunit",
            ),
        ],
        [
            _by_pod(
                "Utilisation by pod", utilisation, "percentunit", "The mean over the pod's devices, weighted by size."
            ),
            _own_metric(),
        ],
        [
            _by_pod(
                "Memory by pod",
                total(holder("memory_used_bytes", LARGEST), POD),
                "bytes",
                "If the exporter cannot split a shared device's memory by pod, each pod shows the device's total.",
            ),
            _by_pod(
                "Power by pod",
                total(holder("power_watts", LARGEST), POD),
                "watt",
                "Each GPU's power, divided among its pods by their share of the GPU.",
            ),
        ],
        [
            _of_devices("SM occupancy by pod", "sm_occupancy_ratio"),
            _of_devices("Tensor core activity by pod", "tensor_activity_ratio"),
            _of_devices("Memory bandwidth by pod", "memory_bandwidth_ratio"),
        ],
        [holders_table(with_free=False)],
    ]
    return dashboard(PODS_UID, "GPUs by pod", [*pod_variables(), *_shortlists()], rows)
