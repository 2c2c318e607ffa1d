"""An exporter's page, or Prometheus's answer, reduced to each device's pods and readings. No I/O."""

from __future__ import annotations

import functools
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ..._base.errors import FleetError
from . import amd, label_sets
from .names import (
    AMBIGUOUS_RATIO,
    BLANKS,
    BUSY_ABOVE,
    FIELDS,
    IN_USE_ABOVE_BYTES,
    MIB,
    NEW_UNITS,
    OWN_TO_AN_INSTANCE,
    PLACE_LABELS,
    READINGS,
    WITNESSES,
)

# The GPU's UUID, and the id of the GPU instance under MIG. No label holds a MIG device's own UUID.
DeviceKey = tuple[str, "int | None"]
# A quote inside a value is escaped, so these cannot match there.
UUID = re.compile(r'[{,] ?(?:UUID|uuid)="([^"]+)"')
INSTANCE = re.compile(r'[{,] ?GPU_I_ID="([0-9]+)"')
HAS_POD = re.compile(r'[{,] ?pod(?:_name)?="[^"]')
DRIVER = re.compile(r'[{,] ?(?:DCGM_FI_(?:SYSTEM_)?DRIVER_VERSION|driver_version)="([0-9.]+)"')
AMD_INDEX = re.compile(r'[{,] ?gpu_id="([^"]+)"')
# For each reading that AMD's exporter has: its field, and its unit in the field's.
AMD_READINGS = {
    "temperature_c": ("temperature", 1),
    "power_w": ("power", 1),
    "memory_used_mib": ("memory_used", MIB),
    "utilisation": ("utilisation", 1),
    "energy_j": ("energy", 1),
    "uncorrected_errors": ("uncorrected_errors", 1),
}


@dataclass(slots=True)
class Series:
    """What the series of one device say: a whole GPU, a MIG instance or a partition.

    A large fleet has 100,000 of them, so they share their sets and their texts.
    """

    index: str = "?"
    profile: str | None = None
    pods: frozenset[str] = frozenset()
    readings: dict[str, float] = field(default_factory=dict)
    # The metrics whose value no GPU can have. They are not among the readings.
    impossible: dict[str, str] = field(default_factory=dict)
    targets: frozenset[str] = frozenset()
    places: frozenset[str] = frozenset()
    # A target's own `pod` label has pushed the workload's name to `exported_pod`.
    displaced: bool = False
    # What AMD's exporter calls the card, which need not be amd-smi's UUID.
    amd_card: str | None = None

    @property
    def load(self) -> float | None:
        """Its utilisation, from 0 to 1. Under MIG only the engine's activity exists."""
        return self.readings.get("utilisation", self.readings.get("engine_activity"))

    @property
    def is_in_use(self) -> bool:
        """Whether it works, or has memory in use."""
        return (self.load or 0) > BUSY_ABOVE or self.readings.get("memory_used_mib", 0) * MIB > IN_USE_ABOVE_BYTES


@dataclass(frozen=True)
class Scrape:
    """An exporter's page. `witness` is the metric from which its devices were read."""

    witness: str | None
    devices: dict[DeviceKey, Series]
    driver_version: str | None = None


def without_pods(devices: dict[DeviceKey, Series], pods: set[str]) -> dict[DeviceKey, Series]:
    return {
        key: series if series.pods.isdisjoint(pods) else replace(series, pods=series.pods - pods)
        for key, series in devices.items()
    }


def _first(labels: Mapping[str, str], *names: str) -> str:
    for name in names:
        if value := labels.get(name):
            return value
    return ""


@functools.lru_cache(maxsize=4096)
def _with(known: frozenset[str], *more: str) -> frozenset[str]:
    return known.union(more)


def _add_labels(series: Series, labels: Mapping[str, str]) -> None:
    if pod := _first(labels, "exported_pod", "pod_name", "pod"):
        namespace = _first(labels, "exported_namespace", "pod_namespace", "namespace")
        series.pods = _with(series.pods, f"{namespace}/{pod}")
    if target := labels.get("instance"):
        series.targets = _with(series.targets, f"{labels.get('job', '')} at {target}")
        host = target.rpartition(":")[0].strip("[]")
        series.places = _with(series.places, host, *[labels[name] for name in PLACE_LABELS if name in labels])
    series.displaced |= bool(labels.get("exported_pod"))


def by_device(rows: Iterable[Mapping[str, str]]) -> dict[DeviceKey, Series]:
    """The devices that these series' labels name, with no readings yet."""
    devices: dict[DeviceKey, Series] = {}
    for given in rows:
        is_amd = bool(given.get("gpu_id")) and not _first(given, "UUID", "uuid")
        labels = {**given, **amd.identity(given)} if is_amd else given
        uuid = sys.intern(_first(labels, "UUID", "uuid"))
        if not uuid:
            continue
        key = uuid, int(labels["GPU_I_ID"]) if labels.get("GPU_I_ID", "").isdigit() else None
        if key not in devices:
            devices[key] = Series(labels.get("gpu", "?"), sys.intern(_first(labels, "GPU_I_PROFILE")) or None)
        series = devices[key]
        series.amd_card = uuid if is_amd else None
        _add_labels(series, labels)
    # An exporter can be told to show a partitioned GPU beside its instances.
    for uuid in {uuid for uuid, instance in devices if instance is not None}:
        devices.pop((uuid, None), None)
    return devices


def _value_of(line: str) -> float:
    return float(line.rpartition("}")[2].split()[0])


@functools.lru_cache(maxsize=4096)
def _device_named(labels: str) -> DeviceKey | None:
    """Cached, since each of a device's metrics has the same labels."""
    uuid = UUID.search(labels)
    if not uuid:
        return None
    instance = INSTANCE.search(labels)
    return uuid[1], int(instance[1]) if instance else None


def _device_texts(name: str, lines: list[str]) -> dict[DeviceKey, str]:
    """What follows the labels of each device. Its own row counts before its pods' rows, and rows are never added up."""
    texts: dict[DeviceKey, str] = {}
    for line in lines:
        labels, __, text = line[len(name) :].rpartition("}")
        key = _device_named(labels)
        if key and (key not in texts or not HAS_POD.search(line)):
            texts[key] = text
    return texts


def _add_reading(devices: dict[DeviceKey, Series], role: str, name: str, lines: list[str], factor: float) -> None:
    texts = _device_texts(name, lines)
    # The instances of a card have most values in common.
    raws = {text: _value_of(text) for text in set(texts.values())}
    values = {text: raw * factor for text, raw in raws.items() if raw not in BLANKS}
    most = READINGS[role].most
    for key, series in devices.items():
        text = texts.get(key)
        if text is None and role not in OWN_TO_AN_INSTANCE:
            text = texts.get((key[0], None))
        if text not in values:
            continue
        if 0 <= values[text] <= most:
            series.readings[role] = values[text]
        else:
            series.impossible[name] = f"{raws[text]:.12g}"


def _add_readings(devices: dict[DeviceKey, Series], families: dict[str, list[str]]) -> None:
    in_percent = not any(name in families for name in NEW_UNITS)
    for role, reading in READINGS.items():
        for name, factor in reading.names.items():
            if name in families:
                is_percent = name == AMBIGUOUS_RATIO and in_percent
                _add_reading(devices, role, name, families[name], 0.01 if is_percent else factor)


def _amd_values(families: dict[str, list[str]], name: str) -> dict[str, float]:
    """One metric's values by gpu_id. Where a device has a row for each of its dies, their mean."""
    rows = defaultdict(list)
    for line in (line for spelling in amd.spellings([name]) for line in families.get(spelling, [])):
        if index := AMD_INDEX.search(line):
            rows[index[1]].append(_value_of(line))
    return {index: sum(values) / len(values) for index, values in rows.items()}


def _add_amd_readings(devices: dict[DeviceKey, Series], families: dict[str, list[str]]) -> None:
    values = {name: _amd_values(families, name) for name in amd.EVERY_NAME}
    for (card, __), series in devices.items():
        for role, (key, unit) in AMD_READINGS.items():
            names, factor = amd.NAMES[key]
            index = series.index
            if series.profile and key == "utilisation":
                names = (amd.DIE_ACTIVITY,)
            elif key not in amd.OWN_TO_A_PARTITION:
                index = devices.get((card, 0), series).index
            for name in reversed(names):
                raw = values[name].get(index)
                if raw is None or (not raw and key in amd.NEVER_ZERO):
                    continue
                if 0 <= raw * factor <= FIELDS[key].most:
                    series.readings[role] = raw * factor / unit
                elif raw not in map(float, amd.BLANKS):
                    series.impossible[name] = f"{raw:.12g}"
        if series.index in values[amd.HEALTH]:
            series.readings["healthy"] = values[amd.HEALTH][series.index]


def _witness(families: dict[str, list[str]]) -> str | None:
    present = [name for name in (*WITNESSES, *amd.WITNESSES) if name in families]
    if not present:
        return None
    # Exporter 2.x shows instances only in its profiling metrics.
    with_instances = (name for name in present if any(map(INSTANCE.search, families[name])))
    return next(with_instances, present[0])


def families_on(page: str) -> dict[str, list[str]]:
    """An exporter's rows, by metric."""
    families = defaultdict(list)
    for line in page.split("\n"):
        families[line.partition("{")[0]].append(line.rstrip("\r"))
    return families


def of_families(families: dict[str, list[str]]) -> Scrape:
    """Only one metric's labels are parsed in full: a large fleet's pages would take minutes."""
    witness = _witness(families)
    if not witness:
        return Scrape(None, {})
    add_readings = _add_amd_readings if witness in amd.WITNESSES else _add_readings
    try:
        devices = by_device(map(label_sets.of_row, families[witness]))
        add_readings(devices, families)
    except (ValueError, IndexError) as error:
        raise FleetError(f"its page is not in Prometheus's format ({error})") from None
    driver = DRIVER.search(families[witness][0])
    return Scrape(witness, devices, driver[1] if driver else None)
