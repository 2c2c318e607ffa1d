"""The shape of usage.json. No I/O."""

from __future__ import annotations

from typing import Literal, NotRequired, TypedDict, get_args

from ..._description.metric_source import UsageBy

State = Literal["allocated", "busy", "idle", "unallocated", "unknown"]
Label = Literal["namespace", "workload", "pod", "pool", "node"]

STATES: tuple[State, ...] = get_args(State)
FIGURES = (*(f"{state}_gpu_hours" for state in STATES), "energy_kwh")
COSTS = tuple(f"{state}_cost" for state in STATES)
# Rows that are no one's. No name in Kubernetes has brackets.
UNALLOCATED, UNKNOWN, NO_NAME = "(unallocated)", "(unknown)", "(none)"


class Figures(TypedDict):
    """Allocated, unallocated and unknown add up to the physical hours. Busy and idle add up to allocated."""

    allocated_gpu_hours: float
    busy_gpu_hours: float
    idle_gpu_hours: float
    unallocated_gpu_hours: float
    unknown_gpu_hours: float
    energy_kwh: float
    # Present if any pool has a price. None where none of these hours has one.
    allocated_cost: NotRequired[float | None]
    busy_cost: NotRequired[float | None]
    idle_cost: NotRequired[float | None]
    unallocated_cost: NotRequired[float | None]
    unknown_cost: NotRequired[float | None]


class Totals(Figures):
    physical_gpu_hours: float


class Labels(TypedDict, total=False):
    """A row has those that the report's `group` names."""

    namespace: str
    workload: str
    pod: str
    pool: str
    node: str


class Row(Labels, Figures):
    pass


class PoolRow(Figures):
    pool: str
    # Of a GPU-hour. Present if any pool has a price.
    price: NotRequired[float | None]


class Period(Figures):
    """One bar of the chart."""

    start: str
    hours: float


class Suggestion(TypedDict):
    """A part of a GPU that would hold a pod's peaks."""

    model: str
    holds: str
    fits: str
    kind: Literal["mig", "shared"]
    peak_memory_gib: float
    peak_load_gpus: float
    freed_gpu_hours: float


class Fit(Suggestion):
    namespace: str
    pod: str


class Report(TypedDict):
    format: int
    fleet: str | None
    start: str
    end: str
    step_seconds: int
    # The time without recorded sums, which is sampled at that step. Release 0.1.0 did not write it.
    sampled_hours: NotRequired[float]
    # The start of the window, before the oldest data.
    not_covered_hours: float
    # The part of the unknown hours in which a device was busy or allocated, and named no pod.
    unattributed_gpu_hours: float
    # The pools, nodes and namespaces to which the run was limited.
    only: list[str]
    # Only in a team's report. Its figures have no unallocated and no unknown hours.
    namespaces: NotRequired[list[str]]
    by: UsageBy
    group: list[Label]
    warnings: list[str]
    totals: Totals
    rows: list[Row]
    pools: list[PoolRow]
    periods: list[Period]
    would_fit: list[Fit]


class Summary(Totals):
    """What the module returns of a report."""

    start: str
    end: str
    by: UsageBy
    not_covered_hours: float
    unattributed_gpu_hours: float
    pods_that_would_fit: int
    freed_gpu_hours: float
