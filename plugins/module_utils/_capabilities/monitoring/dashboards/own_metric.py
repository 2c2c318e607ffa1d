"""A metric of the user's own pods, beside their GPUs.

Prometheus keeps no type with a series, so the metric's name says how to read it.
"""

from ...._base.types import Json
from .grafana import choice
from .queries import CLUSTER, OF_PODS, POD, holder

TARGETS = f'{CLUSTER}, namespace=~"$namespace", pod=~"$pod", pod!=""'
SCRAPED = f'job="$job", {TARGETS}'
COUNTER_NAMES = ".+_(total|count)"


def variables() -> list[Json]:
    job = choice(
        "job",
        f"up{{{TARGETS}}}",
        current={"text": "gpufleet-workloads", "value": "gpufleet-workloads"},
        description="The job that scrapes your pods.",
    )
    # A histogram or a summary is offered under its own name, which is that of its sum without the ending.
    names = f'{{{SCRAPED}, __name__!~"up|scrape_.+|.+_(bucket|created)"}}'
    return [job, choice("metric", names, "__name__", regex="/^(.+?)(?:_sum)?$/", description="A metric of your pods.")]


def _rate(name_matchers: str) -> str:
    return f"sum by (namespace, pod) (rate({{{name_matchers}, {SCRAPED}}}[$__rate_interval]))"


def _of_holders(histogram: str) -> str:
    counter = _rate(f'__name__="$metric", __name__=~"{COUNTER_NAMES}"')
    gauge = f'avg by (namespace, pod) ({{__name__="$metric", __name__!~"{COUNTER_NAMES}", quantile="", {SCRAPED}}})'
    holders = f"group by ({POD}) ({holder('allocated_gpus', OF_PODS)})"
    return f"{holders} * on (namespace, pod) group_left () ({counter} or {histogram} or {gauge})"


def _observations(part: str) -> str:
    return _rate(f'__name__="${{metric}}_{part}"')


def value() -> str:
    """A gauge as it is, a counter's rate, or a histogram's mean."""
    return _of_holders(f"{_observations('sum')} / ({_observations('count')} > 0)")


def work() -> str:
    """As value, but a histogram's work is how often it observes: steps or requests a second."""
    return _of_holders(f"({_observations('count')} and {_observations('sum')})")
