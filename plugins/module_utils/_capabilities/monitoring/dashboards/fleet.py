"""The fleet's dashboard: how many GPUs there are, how many are held and used, and what is wrong now."""

from ...._base.types import Json
from . import sums
from .grafana import Column, dashboard, graph, stat, table
from .queries import (
    ALERT_NAMES,
    ALL_PODS,
    ON_NODES,
    allocated,
    card,
    fleet_utilisation,
    highest,
    node,
    not_reporting,
    summed,
    top_now,
    total,
    unallocated,
)
from .shared import holders_table, node_variables

ALERT = "alertname, severity, node, gpu, namespace, pod"


def _capacity(by: str) -> list[Column]:
    return [
        Column("GPUs", total(node("physical_gpus"), by)),
        Column("Allocated", allocated(by)),
        Column("Unallocated", unallocated(by)),
        Column("Not reporting", not_reporting(by)),
        Column("Utilisation", fleet_utilisation(by), "percentunit"),
        Column("Power", total(summed("gpu:power_watts"), by), "watt"),
    ]


def build() -> Json:
    firing = f'count by ({ALERT}) (ALERTS{{alertstate="firing", alertname=~"{ALERT_NAMES}", {ON_NODES}}})'
    states = {
        "Busy": total(ALL_PODS.busy),
        "Allocated, idle": ALL_PODS.idle(),
        "Allocated, use unknown": total(ALL_PODS.unmeasured),
        "Unallocated": unallocated(),
        "Not reporting": not_reporting(),
    }
    hottest = Column("Hottest GPU", highest(card("temperature_celsius"), "node, pool"), "celsius")
    by_namespace = top_now(total(ALL_PODS.allocated, "namespace"), "namespace")
    rows = [
        [stat(*column) for column in _capacity("")],
        [table("Firing alerts", ALERT, [Column("Alerts", firing)])],
        [
            graph(
                "GPUs by state",
                states,
                description="Counted in whole GPUs. A MIG slice counts as its fraction of a GPU.",
                stacked=True,
            ),
            graph("Allocated GPUs by namespace", {"{{namespace}}": by_namespace}, stacked=True),
        ],
        [
            graph(
                "Utilisation by pool",
                {"{{pool}}": fleet_utilisation("pool")},
                "percentunit",
                "The mean over all GPUs that report metrics, allocated or not. MIG slices are weighted by size.",
            ),
            graph("Unallocated GPUs by pool", {"{{pool}}": unallocated("pool")}),
            graph("Power by pool", {"{{pool}}": total(summed("gpu:power_watts"), "pool")}, "watt", stacked=True),
        ],
        [table("Pools", "pool", _capacity("pool"))],
        [table("Nodes", "node, pool", [*_capacity("node, pool"), hottest])],
        [holders_table(with_free=True)],
    ]
    return dashboard("gpufleet-fleet", "GPU fleet and capacity", [*node_variables(), sums.for_the_range()], rows)
