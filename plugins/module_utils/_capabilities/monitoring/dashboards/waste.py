"""The waste dashboard: who holds GPUs without using them, and how much work a watt buys."""

from ...._base.types import Json
from . import own_metric
from .grafana import Column, dashboard, graph, stat, table
from .queries import OF_PODS, POD, POD_LEGEND, card, device, held_utilisation, highest, holder, idle, top, total
from .shared import pod_variables

HELD, BUSY, POWER = (holder(name, OF_PODS) for name in ("allocated_gpus", "busy_gpus", "power_watts"))


def _pods() -> Json:
    labels = "namespace, pod, workload, node"
    peak = f"max_over_time({holder('memory_used_bytes', OF_PODS)}[$__range]) and {HELD}"
    capacity = f"({HELD} > bool 0) * on (uuid, slice) group_left {highest(device('memory_total_bytes'), 'uuid, slice')}"
    columns = [
        Column("Allocated GPUs", total(HELD, labels)),
        Column("Idle GPUs", total(idle(OF_PODS), labels)),
        Column("Utilisation", held_utilisation(labels), "percentunit"),
        Column("Peak memory", highest(peak, labels), "bytes"),
        Column("Device memory", highest(capacity, labels), "bytes"),
        Column("Power", total(POWER, labels), "watt"),
    ]
    description = (
        "Peak memory is the most on one device in the time range."
        " A pod with a low peak and low utilisation may fit a MIG slice or a shared GPU."
    )
    return table("Pods, most idle first", labels, columns, description, largest_first="Idle GPUs")


def build() -> Json:
    workload = "namespace, workload"
    # A card's power is split by size, as it is among its holders.
    free = f"{device('size_gpus')} unless on (uuid, slice) {holder('allocated_gpus')}"
    free_power = f"({free}) * on (uuid) group_left {highest(card('power_watts'), 'uuid')}"
    per_watt = f"{own_metric.work()} / on ({POD}) ({total(POWER, POD)} > 0)"
    work = (
        "A gauge as it is, a counter's rate a second, or a histogram's observations a second."
        " Choose it with job and metric above."
    )
    busy_per_kilowatt = f"1000 * {total(BUSY, workload)} / ({total(f'{POWER} and {BUSY}', workload)} > 0)"
    rows = [
        [
            stat("Allocated GPUs", total(HELD)),
            stat(
                "Idle GPUs",
                total(idle(OF_PODS)),
                description="Allocated, less busy. A GPU whose use is unknown is not idle.",
            ),
            stat("Idle share", f"1 - {held_utilisation('')}", "percentunit"),
            stat(
                "Power of unallocated GPUs",
                f"{total(free_power)} or 0 * {total(card('power_watts'))}",
                "watt",
                "On the chosen nodes, whatever the chosen pods.",
            ),
        ],
        [
            graph(
                "Idle GPUs by workload",
                {"{{namespace}} {{workload}}": top(total(idle(OF_PODS), workload), workload)},
                stacked=True,
            ),
            graph("Idle GPUs by pod", {POD_LEGEND: top(total(idle(OF_PODS), POD), POD)}, stacked=True),
        ],
        [_pods()],
        [
            graph("Work: $metric", {POD_LEGEND: top(own_metric.work(), POD)}, "short", work),
            graph(
                "Work per watt: $metric",
                {POD_LEGEND: top(per_watt, POD)},
                "short",
                "Over the power of the pod's GPUs. For a counter this is work per joule.",
            ),
        ],
        [
            graph(
                "Busy GPUs per kilowatt",
                {"{{namespace}} {{workload}}": top(busy_per_kilowatt, workload)},
                description="Needs no metric of your own.",
            ),
            graph("Power of unallocated GPUs by pool", {"{{pool}}": total(free_power, "pool")}, "watt", stacked=True),
        ],
    ]
    return dashboard("gpufleet-waste", "GPU waste and work per watt", pod_variables(), rows)
