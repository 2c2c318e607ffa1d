"""The recorded series as the dashboards' variables narrow them, and the sums that several dashboards need.

A graph of the whole fleet adds up each series before it combines them. A join of thousands at each step takes seconds.
"""

from typing import NamedTuple

from ...._model.metrics.promql import replaced

CLUSTER = 'cluster=~"$cluster"'
IN_POOLS = f'{CLUSTER}, pool=~"$pool"'
ON_NODES = f'{IN_POOLS}, node=~"$node"'
IN_NAMESPACES = f'{ON_NODES}, namespace=~"$namespace"'
IN_WORKLOADS = f'{IN_NAMESPACES}, workload=~"$workload"'
OF_PODS = f'{IN_WORKLOADS}, pod=~"$pod"'
ALERT_NAMES = "(?i)gpu.+"
POD, POD_LEGEND = "namespace, pod, node", "{{namespace}}/{{pod}} on {{node}}"


def node(name: str) -> str:
    return f"gpufleet:node:{name}{{{ON_NODES}}}"


def card(name: str, matchers: str = ON_NODES) -> str:
    return f"gpufleet:gpu:{name}{{{matchers}}}"


def device(name: str, matchers: str = ON_NODES) -> str:
    return f"gpufleet:device:{name}{{{matchers}}}"


def holder(name: str, matchers: str = ON_NODES) -> str:
    return f"gpufleet:pod:{name}{{{matchers}}}"


def summed(name: str, matchers: str = ON_NODES) -> str:
    """A series or its sum, for a query that adds it up by node, workload or more. sums.py has the variables."""
    return f"${{sums}}:{name}{{{matchers}}}"


def of_chosen_pods(name: str) -> str:
    """As `summed`, on a dashboard that can choose pods."""
    return f"${{pod_sums}}:pod:{name}{{{OF_PODS}}}"


def total(query: str, by: str = "") -> str:
    return f"sum by ({by}) ({query})"


def highest(query: str, by: str) -> str:
    return f"max by ({by}) ({query})"


def weighted_mean(values: str, weights: str, by: str = "", on: str = "uuid, slice") -> str:
    """The mean of the values by weight. Only what has a value has a weight, so an unknown does not count as 0."""
    weighted_sum = total(f"{weights} * on ({on}) group_left {highest(values, on)}", by)
    known_weight = total(f"{weights} and on ({on}) {values}", by)
    return f"{weighted_sum} / {known_weight}"


def top(query: str, by: str, rank: str = "") -> str:
    """The highest lines, chosen once for the whole range. A plain topk chooses at each step, and breaks the lines."""
    return f"({query}) and on ({by}) topk($top, max_over_time(({rank or query})[$__range:$__interval] @ end()))"


def top_now(query: str, by: str, rank: str = "") -> str:
    """As `top`, by the rank at the range's end, which spares reading the range twice. Lines that have ended stay."""
    at_end = f"last_over_time(({rank or query})[$__interval:$__interval] @ end())"
    return f"({query}) unless on ({by}) ({at_end} unless topk($top, {at_end}))"


def over_range(function: str, series: str, by: str) -> str:
    return total(f"{function}_over_time({series}[$__range])", by)


def less(whole: str, part: str, by: str = "") -> str:
    """The sum of the whole less that of a part of it, which may have no series."""
    negative = replaced(f"-{total(part, by)}", "term", "part", "", "")
    return f"clamp_min({total(f'{total(whole, by)} or {negative}', by)}, 0)"


class Holders(NamedTuple):
    """The selectors of some pods' GPUs."""

    allocated: str
    busy: str
    unmeasured: str

    def _measured(self, by: str) -> str:
        return less(self.allocated, self.unmeasured, by)

    def idle(self, by: str = "") -> str:
        return f"({self._measured(by)} - {total(self.busy, by)})"

    def utilisation(self, by: str = "") -> str:
        return f"{total(self.busy, by)} / {self._measured(by)}"


def each_pod(matchers: str) -> Holders:
    return Holders(*(holder(f"{kind}_gpus", matchers) for kind in Holders._fields))


ALL_PODS = Holders(summed("pod:allocated_gpus"), summed("pod:busy_gpus"), holder("unmeasured_gpus"))
CHOSEN_PODS = Holders(of_chosen_pods("allocated_gpus"), of_chosen_pods("busy_gpus"), holder("unmeasured_gpus", OF_PODS))


def fleet_utilisation(by: str = "") -> str:
    return f"avg by ({by}) ({card('utilisation_ratio')})"


def allocated(by: str = "") -> str:
    """The GPUs that pods hold: 0 where GPUs report and no pod holds one, and nothing where none reports."""
    return f"({total(ALL_PODS.allocated, by)} or 0 * {total(node('visible_gpus'), by)})"


def unallocated(by: str = "") -> str:
    return less(node("visible_gpus"), ALL_PODS.allocated, by)


def not_reporting(by: str = "") -> str:
    return less(node("physical_gpus"), node("visible_gpus"), by)
