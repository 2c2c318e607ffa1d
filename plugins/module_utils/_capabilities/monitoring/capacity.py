"""Whether one Prometheus keeps up, and whether its memory and its disk will last, by its own metrics. No I/O."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from ..._base.types import Json
from ..._model.kube.quantities import amount
from ..._plan import sizing
from ..._plan.sizing import DAY, GIB, MIB

FAMILIES = ("prometheus_rule_group_", "prometheus_tsdb_", "go_gc_heap_live_bytes")
# A start, or one stall of the node, may cost a few evaluations.
LEAST_MISSED, LEAST_MISSED_SECONDS = 3, 60
MOST_MISSED_SHARE = 0.05
# Above this, the collection of garbage and one large query no longer fit.
MOST_MEMORY_SHARE = 0.75
# The days that fit are an estimate.
LEAST_RETENTION_SHARE = 0.9


class Finding(NamedTuple):
    message: str
    remedy: str


class Group(NamedTuple):
    """One of our rule groups, since Prometheus started. The evaluations that were due include the missed ones."""

    name: str
    interval: float
    last_seconds: float
    due: float
    missed: float

    @property
    def is_behind(self) -> bool:
        if self.missed < LEAST_MISSED or self.missed * self.interval < LEAST_MISSED_SECONDS:
            return False
        return self.last_seconds > self.interval or self.missed > MOST_MISSED_SHARE * self.due


@dataclass(frozen=True)
class Vitals:
    """What a Prometheus says of itself. `values` has the metrics without labels."""

    values: dict[str, float]
    groups: list[Group]

    def tsdb(self, name: str) -> float:
        return self.values.get(f"prometheus_tsdb_{name}", 0)


def read(page: str) -> Vitals:
    from prometheus_client.parser import text_string_to_metric_families

    values = {}
    by_group: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    wanted = "\n".join(line for line in page.splitlines() if line.startswith(FAMILIES))
    for sample in (sample for family in text_string_to_metric_families(wanted) for sample in family.samples):
        # The label is FILE;NAME.
        group = sample.labels.get("rule_group", "").rpartition(";")[2]
        if group.startswith("gpufleet"):
            by_group[group][sample.name.removeprefix("prometheus_rule_group_")] = sample.value
        elif not sample.labels:
            values[sample.name] = sample.value
    keys = ("interval_seconds", "last_duration_seconds", "iterations_total", "iterations_missed_total")
    return Vitals(values, [Group(name, *(found[key] for key in keys)) for name, found in sorted(by_group.items())])


def of_pace(vitals: Vitals, is_ours: bool) -> Iterator[Finding]:
    remedy = "Raise gpufleet_monitoring.interval, or give it more CPU."
    if is_ours:
        remedy = "In gpufleet_monitoring, raise interval or shards, or cpu_request if its node is busy."
    for group in vitals.groups:
        if group.is_behind:
            yield Finding(
                f"has missed {group.missed:.0f} of {group.due:.0f} evaluations of {group.name}, so series have gaps"
                f" and alerts are late. The last took {group.last_seconds:.1f} s, and one is due every"
                f" {group.interval:.0f} s",
                remedy,
            )


def of_memory(vitals: Vitals, limit: str) -> Iterator[Finding]:
    series = vitals.tsdb("head_series")
    # The resident size would count mapped files and garbage, which both give way. Prometheus 2 has no live size.
    needed = max(series * sizing.MEMORY_PER_SERIES, vitals.values.get("go_gc_heap_live_bytes", 0))
    if needed > MOST_MEMORY_SHARE * float(amount(limit)):
        yield Finding(
            f"needs about {needed / MIB:.0f}Mi for {series:,.0f} series, and its limit is {limit}",
            f"Raise gpufleet_monitoring.memory_limit to {sizing.limit_for(needed)}, or raise shards.",
        )


def of_kills(pod: Json, now: float) -> Iterator[Finding]:
    for container in pod["status"].get("containerStatuses", []):
        for state in ("state", "lastState"):
            ended = container.get(state, {}).get("terminated", {})
            if (
                ended.get("reason") == "OOMKilled"
                and now - datetime.fromisoformat(ended["finishedAt"]).timestamp() < DAY
            ):
                remedy = "Raise gpufleet_monitoring.memory_limit, or shards."
                yield Finding(f"was OOM-killed at {ended['finishedAt']}", remedy)


def _bytes_per_second(vitals: Vitals, interval: int) -> float:
    """As its blocks have it, once they cover a day. Before that, an estimate."""
    blocks = vitals.tsdb("storage_blocks_bytes")
    covered = vitals.tsdb("head_min_time_seconds") - vitals.tsdb("lowest_timestamp_seconds")
    # An empty head has no time yet.
    if blocks and vitals.tsdb("head_series") and covered >= DAY:
        return blocks / covered
    return vitals.tsdb("head_series") * sizing.BYTES_PER_SAMPLE / interval


def of_disk(vitals: Vitals, interval: int, volume: str | None) -> Iterator[Finding]:
    """`volume` is the capacity that its claim really has, where that is known."""
    allowed, retention = vitals.tsdb("retention_limit_bytes"), vitals.tsdb("retention_limit_seconds")
    if volume and allowed > amount(volume):
        yield Finding(
            f"may keep {allowed / GIB:.0f}Gi, and its volume has {volume}, so it will stop when the volume is full",
            "The volume has not grown. Read the events of its PersistentVolumeClaim.",
        )
    rate = _bytes_per_second(vitals, interval)
    # The newest hours are not in blocks yet, and count against the same limit.
    room = max(allowed - vitals.tsdb("wal_storage_size_bytes") - vitals.tsdb("head_chunks_storage_size_bytes"), 0)
    if allowed and room < LEAST_RETENTION_SHARE * retention * rate:
        size = sizing.volume_for(allowed - room + retention * rate)
        yield Finding(
            f"has room for about {room / rate / DAY:.0f} of its {retention / DAY:.0f} days, and then drops the oldest",
            f"In gpufleet_monitoring, raise storage_size to {size}, raise interval, or lower retention.",
        )
