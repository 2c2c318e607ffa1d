"""The waste dashboard: who holds GPUs without using them, and how much work a watt buys."""

from ...._base.types import Json
from . import own_metric
from .grafana import Column, dashboard, graph, shortlist, stat, table
from .queries import (
    CHOSEN_PODS,
    IN_WORKLOADS,
    OF_PODS,
    POD,
    POD_LEGEND,
    device,
    each_pod,
    highest,
    holder,
    less,
    of_chosen_pods,
    over_range,
    summed,
    top,
    top_now,
    total,
)
from .shared import pod_variables

PODS = each_pod(OF_PODS)
IDLEST = f'{IN_WORKLOADS}, pod=~"$idlest_pods"'


def _idlest_pods() -> Json:
    idle_time = f"{over_range('sum', PODS.allocated, POD)} - {over_range('sum', PODS.busy, POD)}"
    return shortlist("idlest_pods", "pod", f"topk($top, {idle_time})")


def _free_power(by: str = "") -> str:
    return less(summed("gpu:power_watts"), summed("pod:power_watts"), by)


def _pods() -> Json:
    labels = "namespace, pod, workload, node"
    peak = f"max_over_time({holder('memory_used_bytes', OF_PODS)}[$__range]) and {PODS.allocated}"
    sizes = highest(device("memory_total_bytes"), "uuid, slice")
    capacity = f"({PODS.allocated} > bool 0) * on (uuid, slice) group_left {sizes}"
    columns = [
        Column("Allocated GPUs", total(PODS.allocated, labels)),
        Column("Idle GPUs", PODS.idle(labels)),
        Column("Utilisation", PODS.utilisation(labels), "percentunit"),
        Column("Peak memory", highest(peak, labels), "bytes"),
        Column("Device memory", highest(capacity, labels), "bytes"),
        Column("Power", total(holder("power_watts", OF_PODS), labels), "watt"),
    ]
    description = (
        "Peak memory is the highest usage on any one device in the time range."
        " A pod with a low peak and low utilisation may fit a MIG slice or a shared GPU."
    )
    return table("Pods, most idle first", labels, columns, description, largest_first="Idle GPUs")


def build() -> Json:
    workload = "namespace, workload"
    its_power = total(holder("power_watts", own_metric.OF_ITS_PODS), POD)
    per_watt = f"{own_metric.work()} / on ({POD}) ({its_power} > 0)"
    work = (
        "Shows a gauge's value, a counter's rate per second, or a histogram's observations per second."
        " Pick the metric with job and metric above."
    )
    power = total(of_chosen_pods("power_watts"), workload)
    known_power = f"{power} > 0 unless {total(CHOSEN_PODS.unmeasured, workload)}"
    busy_per_kilowatt = f"1000 * {total(CHOSEN_PODS.busy, workload)} / ({known_power})"
    held = total(CHOSEN_PODS.allocated, workload)
    rows = [
        [
            stat("Allocated GPUs", total(CHOSEN_PODS.allocated)),
            stat(
                "Idle GPUs",
                CHOSEN_PODS.idle(),
                description="Allocated GPUs minus busy GPUs. A GPU with unknown utilisation is not counted as idle.",
            ),
            stat("Idle share", f"1 - {CHOSEN_PODS.utilisation()}", "percentunit"),
            stat(
                "Power of unallocated GPUs",
                _free_power(),
                "watt",
                "On the selected nodes. The namespace, workload and pod filters do not apply.",
            ),
        ],
        [
            graph(
                "Idle GPUs by workload",
                {"{{namespace}} {{workload}}": top_now(CHOSEN_PODS.idle(workload), workload)},
                stacked=True,
            ),
            graph("Idle GPUs by pod", {POD_LEGEND: top(each_pod(IDLEST).idle(POD), POD)}, stacked=True),
        ],
        [_pods()],
        [
            graph("Work: $metric", {POD_LEGEND: top(own_metric.work(), POD)}, "short", work),
            graph(
                "Work per watt: $metric",
                {POD_LEGEND: top(per_watt, POD)},
                "short",
                "Your metric divided by the power of the pod's GPUs. For a counter, this is work per joule.",
            ),
        ],
        [
            graph(
                "Busy GPUs per kilowatt",
                {"{{namespace}} {{workload}}": top_now(busy_per_kilowatt, workload, rank=held)},
                description="Needs no metric of your own. A gap means that a GPU's utilisation was unknown.",
            ),
            graph("Power of unallocated GPUs by pool", {"{{pool}}": _free_power("pool")}, "watt", stacked=True),
        ],
    ]
    return dashboard("gpufleet-waste", "GPU waste and work per watt", [*pod_variables(), _idlest_pods()], rows)
