"""The variables and panels that more than one dashboard has."""

from ...._base.types import Json
from . import own_metric
from .grafana import Column, label_filter, table
from .queries import CLUSTER, IN_NAMESPACES, IN_POOLS, IN_WORKLOADS, OF_PODS, ON_NODES, device, highest, holder

HOLDING = "node, gpu, profile, slice, namespace, pod, workload, uuid"


def node_variables() -> list[Json]:
    return [
        label_filter("pool", f"gpufleet:node:physical_gpus{{{CLUSTER}}}"),
        label_filter("node", f"gpufleet:node:physical_gpus{{{IN_POOLS}}}"),
    ]


def pod_variables() -> list[Json]:
    scopes = {"namespace": ON_NODES, "workload": IN_NAMESPACES, "pod": IN_WORKLOADS}
    return [
        *node_variables(),
        *(label_filter(name, holder("allocated_gpus", scope)) for name, scope in scopes.items()),
        *own_metric.variables(),
    ]


def holders_table(with_free: bool) -> Json:
    def column(title: str, name: str, unit: str, if_free: str) -> Column:
        query = f"{holder(name)} or on (uuid, slice) {if_free}" if with_free else holder(name, OF_PODS)
        return Column(title, highest(query, HOLDING), unit)

    columns = [
        column("GPUs held", "allocated_gpus", "none", f"0 * {device('size_gpus')}"),
        column("Utilisation", "utilisation_ratio", "percentunit", device("utilisation_ratio")),
        column("Memory", "memory_used_bytes", "bytes", device("memory_used_bytes")),
    ]
    description = (
        "A row for each pod on a GPU or a MIG slice. Pods that share one hold equal parts. An empty cell is unknown."
    )
    if with_free:
        description += " A row with no pod is free."
    return table("Who holds each GPU", HOLDING, columns, description)
