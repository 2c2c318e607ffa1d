"""How large Prometheus must be for a fleet. No I/O. docs/sizing.md explains the figures."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from .._base.types import Json
from .._description.description import Fleet
from .._description.monitoring import Monitoring
from .._description.pools import Pool
from .._model.kube import quantities
from .._model.kube.objects import has_labels, installed_gpus

# The exporter's series, for each device or sharer.
RAW_SERIES = 30
# The recorded series of a card, of a device, and of a pod's device with its sums.
CARD_SERIES, DEVICE_SERIES, POD_SERIES = 18, 8, 13
MEMORY_PER_SERIES = 5120
BYTES_PER_SAMPLE = 1.5
# A fleet with more series is scraped at the long interval.
LONG_INTERVAL_ABOVE = 100_000
LONG_INTERVAL = 30
# What one Prometheus holds on one core, at the long interval.
SERIES_PER_PROMETHEUS = 600_000
# A shard holds less: remote writing takes memory, and the shares are only about equal.
SHARD_SHARE = 0.75

# Up to here the description's defaults hold. Each further step is twice as large.
FIRST_STEP = 25_000
# Queries, compaction and a restart need memory beyond the request.
LIMIT_PER_REQUEST = 2
# Prometheus needs the last fifth of its volume for compaction.
USABLE_SHARE = 0.8
VOLUME_STEP_GIB = 50
LARGEST_VOLUME = "1000Gi"
# For a node that offers no GPU yet, in a pool that does not say how many it expects.
USUAL_CARDS = 8
MOST_CARDS = 16
MIB, GIB, DAY = 2**20, 2**30, 86400


class Gpus(NamedTuple):
    """A node's GPUs. A device is a whole card or a slice, and a sharer is a place for a pod on a device."""

    cards: int
    devices: int
    sharers: int

    @property
    def series(self) -> int:
        return self.cards * CARD_SERIES + self.devices * DEVICE_SERIES + self.sharers * (RAW_SERIES + POD_SERIES)


def _slices(pool: Pool, index: int) -> int:
    """How many devices the pool's layout makes of one card. Only the node knows whether a filter matches it."""
    slices = 1
    for rule in pool.mig_rules or []:
        if rule["devices"] == "all" or index in rule["devices"]:
            count = sum((rule["layout"] or {}).values()) or 1
            slices = max(slices, count) if rule["filters"] else count
    return slices


def _devices(pool: Pool, cards: int) -> int:
    return sum(_slices(pool, index) for index in range(cards))


def _cards(pool: Pool, offered: int) -> int:
    if pool.expected_gpus:
        return pool.expected_gpus
    for cards in range(1, MOST_CARDS + 1):
        if _devices(pool, cards) * (pool.replicas or 1) == offered:
            return cards
    return min(offered, USUAL_CARDS) or USUAL_CARDS


def _gpus(pool: Pool, offered: int) -> Gpus:
    """What a node has once the description is applied, or what it offers now if that is more."""
    cards, replicas = _cards(pool, offered), pool.replicas or 1
    devices = max(_devices(pool, cards), offered // replicas)
    return Gpus(cards, devices, devices * replicas)


def _most_nodes(pool: Pool) -> int:
    fields = pool.aks["fields"] if pool.aks else {}
    return int(fields.get("maxCount") or fields.get("count") or 0)


def _series_of_pool(pool: Pool, nodes: list[Json]) -> int:
    offers = Counter(sum(installed_gpus(node).values()) for node in nodes if has_labels(node, pool.selector))
    # A node that offers nothing, or is still to come, is taken to be like the largest.
    to_come = max(_most_nodes(pool) - offers.total(), 0)
    unknown = offers.pop(0, 0) + to_come
    offers[max(offers, default=0)] += unknown
    return sum(count * _gpus(pool, offered).series for offered, count in offers.items())


def series_of(pools: Iterable[Pool], nodes: list[Json]) -> int:
    """The series of these pools at their largest, with a pod on each device."""
    return sum(_series_of_pool(pool, nodes) for pool in pools)


def step_for(series: int, earlier: int | None = None) -> int:
    """The number of series to size for.

    The `earlier` step stays until the fleet has fallen to a quarter of it, since each change restarts Prometheus.
    """
    if earlier and earlier / 4 < series <= earlier:
        return earlier
    step = FIRST_STEP
    while step < series:
        step *= 2
    return step


def capacity(interval: int) -> int:
    """The series that one Prometheus holds. A shorter interval costs more time, and a longer one saves no memory."""
    return SERIES_PER_PROMETHEUS * min(interval, LONG_INTERVAL) // LONG_INTERVAL


def shards_for(series: int, interval: int) -> int:
    if series <= capacity(interval):
        return 1
    return math.ceil(series / (SHARD_SHARE * capacity(interval)))


def _bytes_per_day(series: float, interval: int) -> float:
    return series * BYTES_PER_SAMPLE * DAY / interval


def retention_mib(storage_size: str) -> int:
    """How much data Prometheus may keep on such a volume."""
    return max(int(int(quantities.amount(storage_size)) * USABLE_SHARE) >> 20, 1)


def days_that_fit(storage_size: str, series: float, interval: int) -> float:
    return retention_mib(storage_size) * MIB / _bytes_per_day(max(series, 1), interval)


def volume_for(data_bytes: float) -> str:
    return f"{math.ceil(data_bytes / USABLE_SHARE / GIB / VOLUME_STEP_GIB) * VOLUME_STEP_GIB}Gi"


def limit_for(memory_bytes: float) -> str:
    return f"{math.ceil(memory_bytes * LIMIT_PER_REQUEST / GIB)}Gi"


def _larger(*amounts: str) -> str:
    return max(amounts, key=quantities.amount)


def _grown(settings: Monitoring, step: int) -> Monitoring:
    """The settings, where each that the user has left unset suits this many series."""
    is_unset = settings.unset.__contains__
    interval = LONG_INTERVAL if is_unset("interval") and step > LONG_INTERVAL_ABOVE else settings.interval
    series = step / settings.shards
    memory = series * MEMORY_PER_SERIES
    volume = volume_for(_bytes_per_day(series, interval) * settings.retention / DAY)
    needed = {
        "cpu_request": f"{min(math.ceil(10 * series / capacity(interval)), 10) * 100}m",
        "memory_request": f"{math.ceil(memory / (256 * MIB)) * 256}Mi",
        "memory_limit": limit_for(memory),
        "storage_size": min(volume, LARGEST_VOLUME, key=quantities.amount),
    }

    def chosen(key: str) -> str:
        given: str = getattr(settings, key)
        return _larger(given, needed[key]) if is_unset(key) else given

    return replace(
        settings,
        interval=interval,
        cpu_request=chosen("cpu_request"),
        memory_request=chosen("memory_request"),
        memory_limit=chosen("memory_limit"),
        storage_size=chosen("storage_size"),
    )


def _within_limit(settings: Monitoring) -> Monitoring:
    """Kubernetes refuses a request above the limit. The one that the user has set wins."""
    if quantities.amount(settings.memory_request) <= quantities.amount(settings.memory_limit):
        return settings
    if "memory_limit" in settings.unset:
        return replace(settings, memory_limit=settings.memory_request)
    return replace(settings, memory_request=settings.memory_limit)


def sized(fleet: Fleet, step: int) -> Fleet:
    """The fleet with the interval, and each Prometheus's requests, limit and volume, for a step of `step_for`."""
    settings = _grown(fleet.monitoring, step) if step > FIRST_STEP else fleet.monitoring
    return replace(fleet, monitoring=_within_limit(settings))


def warnings(settings: Monitoring, series: int) -> list[str]:
    """What is too small for the fleet, among the sized settings."""
    found, shards = [], settings.shards
    needed = shards_for(series, settings.interval)
    if needed > shards and series > FIRST_STEP:
        longer = f", or interval to {LONG_INTERVAL}s" if shards_for(series, LONG_INTERVAL) <= shards else ""
        found.append(
            f"The fleet may have {series:,} series, and one Prometheus holds about {capacity(settings.interval):,}"
            f" at an interval of {settings.interval} s. Set gpufleet_monitoring.shards to {needed}{longer}."
        )
    memory = series / shards * MEMORY_PER_SERIES
    if memory > quantities.amount(settings.memory_limit):
        found.append(
            f"gpufleet_monitoring.memory_limit is {settings.memory_limit}, and {series // shards:,} series need about"
            f" {math.ceil(memory / MIB)}Mi. Raise it, or leave it out."
        )
    return found
