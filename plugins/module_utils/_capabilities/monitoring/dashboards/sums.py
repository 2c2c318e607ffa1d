"""The choice between a recorded series and its sum by node and workload, which is quicker to read.

A hidden variable holds the start of the series's name. PromQL's own `or` would read both.
"""

from ...._base.types import Json
from ...._model.metrics.promql import replaced
from .grafana import computed
from .queries import CLUSTER

WHOLE, SUMMED = "gpufleet", "gpufleet:sum"


def _row(value: str) -> str:
    return replaced("vector(1)", "value", value, "", "")


def _evaluations(name: str) -> str:
    return f"sum(count_over_time(gpufleet:{name}:info{{{CLUSTER}}}[$__range]))"


def for_the_range() -> Json:
    """`sums`. History from before the sums were recorded has none."""
    are_complete = f"{_evaluations('sum')} >= {_evaluations('rules')}"
    return computed("sums", f"{_row(SUMMED)} and on () {are_complete} or on () {_row(WHOLE)}", WHOLE)


def for_the_chosen_pods() -> Json:
    """`pod_sums`. The sums name no pod, and of the filter's values only All matches an empty name."""
    return computed("pod_sums", f'label_replace({_row(WHOLE)}, "value", "$sums", "pod", "$pod")', WHOLE)
