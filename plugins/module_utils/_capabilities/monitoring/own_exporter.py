"""The recorded series of a fleet that has only our dcgm-exporter, scraped by our Prometheus.

The names that it exports are known, and the scrape job gives each row the recorded series' labels. So a rule is little
more than one aggregation, and costs a fraction of one that must understand any exporter. The series are the same.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ..._base.types import Json
from ..._description.description import Fleet
from ..._model.metrics.names import FIELDS
from ..._model.metrics.promql import Labels, by, either, one_of, replaced, scaled, times
from ..._model.metrics.raw import ABOUT_A_CARD, ADMIN_CLAIMS, CARD, DEVICE, HOLDER, MIG_PARTS, MIG_SIZES
from ..._plan.model import MonitoringPlan
from .fields import CARD_FIELDS, DEVICE_RATIOS, EVERY_FIELD

# What a row is about: a device, a pod that holds it, or a pod with a claim that does not.
ROW, SIZE = "gpufleet_row", "gpufleet_size"
ANY_ROW, OF_DEVICE, OF_HOLDER = f'{ROW}!=""', f'{ROW}="device"', f'{ROW}="holder"'
CARD_LABELS = (*CARD, *ABOUT_A_CARD)
DEVICE_LABELS = (*DEVICE, *ABOUT_A_CARD)
HOLDER_LABELS = (*HOLDER, *ABOUT_A_CARD, "workload")
COPIES = {"uuid": "UUID", "model": "modelName", "slice": "GPU_I_ID", "profile": "GPU_I_PROFILE"}
# Azure Monitor refuses a series that has both uuid and UUID, and no other store needs these labels.
FOR_REMOTE_WRITE = [
    *({"source_labels": [ROW], "regex": ".+", "target_label": label, "replacement": ""} for label in COPIES),
    {"regex": f"{ROW}|{SIZE}", "action": "labeldrop"},
]
NAMES = {key: field.usual_name for key, field in FIELDS.items()}
# Every device has one of these: a vGPU has no temperature, and some MIG instances show no memory.
WITNESSES = ("temperature", "memory_used")

INFO, SIZES = "gpufleet:gpu:info", "gpufleet:device:size_gpus"
UTILISATION, MEMORY = "gpufleet:device:utilisation_ratio", "gpufleet:device:memory_used_bytes"
ALLOCATED = "gpufleet:pod:allocated_gpus"


def is_the_only_one(fleet: Fleet, planned: MonitoringPlan) -> bool:
    """Whether our Prometheus scrapes no other exporter, and ours collects each field under its usual name."""
    has_others = planned.exporter_pods or planned.aks_exporter or any(pool.vendor == "amd" for pool in fleet.pools)
    if planned.stack != "bundled" or has_others:
        return False
    collected = {counter.name for counter in fleet.monitoring.counters if counter.kind != "label"}
    other_names = {name for key in EVERY_FIELD for name in FIELDS[key].names if name != NAMES[key]}
    return collected >= {NAMES[key] for key in WITNESSES} and not collected & other_names


def _setting(label: str, value: str, **where: str) -> Json:
    return {
        "source_labels": list(where),
        "regex": ";".join(f"(?:{pattern})" for pattern in where.values()),
        "target_label": label,
        "replacement": value,
    }


def relabelling(workloads: dict[str, str], tenants: Collection[str]) -> Iterator[Json]:
    """The scrape job's metric_relabel_configs. Prometheus runs them once for a series, not for each sample."""
    for label, source in COPIES.items():
        yield {"source_labels": [source], "target_label": label}
    for size, pattern in reversed(MIG_SIZES):
        yield {"source_labels": ["profile", "model"], "regex": pattern, "target_label": SIZE, "replacement": size}
    yield _setting(ROW, "device", uuid=".+")
    yield _setting(ROW, "holder", uuid=".+", pod=".+")
    yield _setting(ROW, "watcher", uuid=".+", dra_claim_name=ADMIN_CLAIMS)
    if tenants:
        yield _setting(ROW, "holder", uuid=".+", pod=".+", dra_claim_namespace=one_of(sorted(tenants)))
    # Up to 4.8.2, the claim of a MIG instance goes on its card's own row.
    yield _setting(ROW, "watcher", uuid=".+", dra_mig_profile=".+", slice="")
    for workload in sorted(set(workloads.values())):
        namespaces = one_of(sorted(namespace for namespace in workloads if workloads[namespace] == workload))
        yield _setting("workload", workload.replace("$", "$$"), namespace=namespaces, workload="")


def _on_devices(values: str) -> str:
    """Without the rows of a partitioned card, which is no device."""
    partitioned = by("group", CARD, f'{SIZES}{{slice!=""}}')
    return f"({values}) unless on (uuid,slice) {partitioned}"


def _for_holders(weights: str, labels: Labels, series: str) -> str:
    return times(weights, labels, by("max", labels, series))


def _select(key: str, rows: str) -> str:
    return f"{NAMES[key]}{{{rows}}}"


def _factor(key: str) -> float:
    return FIELDS[key].names[NAMES[key]]


def _most(key: str) -> float:
    return FIELDS[key].most / _factor(key)


def _possible(key: str, rows: str) -> str:
    return f"{_select(key, rows)} >= 0 <= {_most(key)}"


def _values(key: str, labels: Labels, rows: str = ANY_ROW) -> str:
    return scaled(by("max", labels, _possible(key, rows)), _factor(key))


def _witnesses(identity: Labels, labels: Labels, rows: str) -> str:
    return by("group", labels, either((_select(key, rows) for key in WITNESSES), f"on ({','.join(identity)}) "))


def _of_device_itself(key: str) -> str:
    """For a field where a pod's row may hold only its part. The device then has its own row."""
    return f"{_values(key, DEVICE_LABELS, OF_DEVICE)} or {_values(key, DEVICE_LABELS)}"


def _ratio(key: str) -> str:
    return f"clamp_max({_values(key, DEVICE_LABELS)}, 1)"


def _impossible(key: str) -> str:
    """A row for each card that has such a value of the field."""
    half = _most(key) / 2
    # Reading the rows is the cost, so both limits are one comparison.
    distance = f"abs({_select(key, ANY_ROW)} - {half})"
    if key == "utilisation":
        # The processes of a pod can add up to more than 100%, beside a valid row for the device.
        distance = by("min", CARD_LABELS, distance)
    wrong = by("group", CARD_LABELS, f"{distance} > {half}")
    return replaced(wrong, "field", key, "", "")


def _size() -> str:
    slices = _witnesses(DEVICE, (*DEVICE_LABELS, SIZE), f'{SIZE}!=""')
    parts = either(replaced(f"vector({part})", SIZE, part, SIZE, "") for part in MIG_PARTS)
    return f"{by('max', DEVICE_LABELS, times(slices, (SIZE,), parts))} or on (uuid) {INFO}"


def _memory_total() -> str:
    free, capacity = (_values(key, DEVICE_LABELS) for key in ("memory_free", "memory_capacity"))
    return f"{MEMORY} + {free} or ({_on_devices(capacity)})"


def _allocated() -> str:
    holders = _witnesses(HOLDER, HOLDER_LABELS, OF_HOLDER)
    return times(holders, DEVICE, f"{by('max', DEVICE, SIZES)} / {by('count', DEVICE, holders)}")


def _own_or_devices(key: str, series: str) -> str:
    """A pod's own value of the field where the exporter has one, and otherwise that of its device."""
    of_devices = _for_holders(f"{ALLOCATED} > bool 0", DEVICE, series)
    return f"{_values(key, HOLDER_LABELS, OF_HOLDER)} or on ({','.join(HOLDER)}) {of_devices}"


def expressions() -> dict[str, str]:
    """Each series's name and its PromQL, in an order in which each needs only earlier ones."""
    return {
        INFO: _witnesses(CARD, CARD_LABELS, ANY_ROW),
        **{f"gpufleet:gpu:{name}": _values(key, CARD_LABELS) for name, key in CARD_FIELDS.items()},
        # A card without this sensor reports 0.
        "gpufleet:gpu:memory_temperature_celsius": f"{_values('memory_temperature', CARD_LABELS)} > 0",
        "gpufleet:gpu:xid": f"{_values('xid', CARD_LABELS)} or on (uuid) 0 * {INFO}",
        "gpufleet:gpu:impossible_samples": by("count", CARD_LABELS, either(map(_impossible, EVERY_FIELD))),
        SIZES: _size(),
        UTILISATION: _on_devices(f"{_of_device_itself('utilisation')} or {_ratio('engine_activity')}"),
        MEMORY: _on_devices(_of_device_itself("memory_used")),
        "gpufleet:device:memory_total_bytes": _memory_total(),
        **{f"gpufleet:device:{key}_ratio": _on_devices(_ratio(key)) for key in DEVICE_RATIOS},
        "gpufleet:gpu:utilisation_ratio": by("sum", CARD_LABELS, f"{UTILISATION} * {SIZES}"),
        ALLOCATED: _allocated(),
        "gpufleet:pod:busy_gpus": _for_holders(ALLOCATED, DEVICE, UTILISATION),
        "gpufleet:pod:utilisation_ratio": _own_or_devices("utilisation", UTILISATION),
        "gpufleet:pod:memory_used_bytes": _own_or_devices("memory_used", MEMORY),
        "gpufleet:pod:power_watts": _for_holders(ALLOCATED, CARD, "gpufleet:gpu:power_watts"),
        "gpufleet:node:visible_gpus": by("count", ("node", "pool"), INFO),
    }
