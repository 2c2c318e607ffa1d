"""The variables and panels that more than one dashboard has."""

from ...._base.types import Json
from . import own_metric, sums
from .grafana import Column, label_filter, table
from .queries import CLUSTER, IN_NAMESPACES, IN_POOLS, IN_WORKLOADS, OF_PODS, device, highest, holder, summed

HOLDING = "node, gpu, profile, slice, namespace, pod, workload, uuid"


def node_variables() -> list[Json]:
    return [
        label_filter("pool", f"gpufleet:node:physical_gpus{{{CLUSTER}}}"),
        label_filter("node", f"gpufleet:node:physical_gpus{{{IN_POOLS}}}"),
    ]


def pod_variables() -> list[Json]:
    return [
        *node_variables(),
        sums.for_the_range(),
        label_filter("namespace", summed("pod:allocated_gpus")),
        label_filter("workload", summed("pod:allocated_gpus", IN_NAMESPACES)),
        label_filter("pod", holder("allocated_gpus", IN_WORKLOADS)),
        sums.for_the_chosen_pods(),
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
    description = "One row per pod and GPU or MIG slice. A shared device is split equally. An empty cell means unknown."
    if with_free:
        description += " A row with no pod is an unallocated device."
    return table("Who holds each GPU", HOLDING, columns, description)
