"""From a pool as Azure has it and a wish to the body of a PUT. No I/O."""

from __future__ import annotations

import copy
import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from ..._base import syntax
from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.types import Json
from ..._description.aks_pool import DRIVER, FIELDS, MIG, MODE, UNAVAILABLE, Wish
from . import pool_marks
from .client import state_of
from .errors import explain

IMMUTABLE = (
    *(
        FIELDS[key][0]
        for key in (
            "vm_size",
            "zones",
            "spot",
            "spot_max_price",
            "eviction_policy",
            "os_disk_type",
            "os_disk_size_gb",
            "subnet_id",
        )
    ),
    *(
        MIG,
        "gpuProfile",
        "type",
        "osType",
        "kubeletDiskType",
        "maxPods",
        "podSubnetID",
        "kubeletConfig",
        "linuxOSConfig",
        "creationData",
    ),
    *(
        "enableEncryptionAtHost",
        "enableUltraSSD",
        "enableNodePublicIP",
        "proximityPlacementGroupID",
        "hostGroupID",
        "capacityReservationGroupID",
    ),
)
SCALE = ("enableAutoScaling", "minCount", "maxCount", "count")
# A change to anything else may reimage the nodes.
HARMLESS = (*SCALE, "upgradeSettings", "scaleDownMode", "mode")
# What an absent field means.
ABSENT = {
    "scaleSetPriority": "Regular",
    "scaleSetEvictionPolicy": "Delete",
    "spotMaxPrice": -1,
    DRIVER: "Install",
    MODE: "Unmanaged",
    UNAVAILABLE: "0",
}
# A nodeImageVersion in a PUT asks for that version, which may be a rollback by then.
NOT_SENT = ("nodeImageVersion", "provisioningState", "eTag", "status", "currentOrchestratorVersion")
NEW_POOL = {"mode": "User", "type": "VirtualMachineScaleSets", "osType": "Linux", "count": 1}
# The ways in which a change disrupts.
EVICT, REIMAGE, RETRY = DISRUPTIONS = ("evict", "reimage", "retry")


@dataclass(frozen=True)
class Plan:
    """`body` is None where nothing is to be sent. `deferred` has the changes that were left out, in words."""

    body: Json | None
    before: Json
    after: Json
    deferred: list[str]


def value_at(properties: Json, path: str) -> object:
    value: object = properties
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return ABSENT.get(path) if value is None else value


def _set(properties: Json, path: str, value: object) -> None:
    *parents, last = path.split(".")
    for key in parents:
        properties[key] = properties.get(key) or {}
        properties = properties[key]
    if value is None:
        properties.pop(last, None)
    else:
        properties[last] = value


def _plain(value: object) -> object:
    """Azure echoes names in any letter case, lists in any order, and leaves out what is empty."""
    if isinstance(value, list):
        return sorted(map(_plain, value), key=str) or None
    return value.lower() if isinstance(value, str) else value or None


def _title(path: str) -> str:
    return "the MIG profile" if path == MIG else next((key for key, (own, __) in FIELDS.items() if own == path), path)


def _is_immutable(path: str, before: object, after: object) -> bool:
    if path == "osSKU":
        return not all(re.match("ubuntu|azurelinux|cblmariner", str(sku).lower()) for sku in (before, after))
    return path.partition(".")[0] in IMMUTABLE


def _step(path: str, before: object, after: object) -> str:
    return f"{_title(path)} from {'none' if before is None else before} to {'none' if after is None else after}"


def _differing(properties: Json, wish: Wish) -> Json:
    fields = dict(wish.fields)
    if fields.get("enableAutoScaling"):
        # The count is the autoscaler's.
        fields["count"] = min(max(properties.get("count") or 0, fields["minCount"]), fields["maxCount"])
    differing = {path: value for path, value in fields.items() if _plain(value) != _plain(value_at(properties, path))}
    if fixed := [
        _step(path, value_at(properties, path), value)
        for path, value in differing.items()
        if _is_immutable(path, value_at(properties, path), value)
    ]:
        raise FleetError(
            f"Pool {wish.name} needs a new pool to change {listed(fixed)}. Describe one under another name, and tear"
            " this one down afterwards."
        )
    # Azure wants both bounds, also a zero that compares as absent.
    return differing | {path: fields[path] for path in SCALE if path in fields and differing.keys() & set(SCALE)}


def _creation(wish: Wish) -> Plan:
    if "vmSize" not in wish.fields:
        raise FleetError(f"Pool {wish.name} does not exist, and has no vm_size with which to make it.")
    properties: Json = dict(NEW_POOL)
    for path, value in wish.fields.items():
        _set(properties, path, value)
    properties |= pool_marks.merge({}, wish)
    return Plan({"properties": properties}, {}, properties, [])


def _held_back(properties: Json, fields: Json, allowed: Collection[str]) -> list[str]:
    count = int(properties.get("count") or 0)
    shrinks = EVICT not in allowed and int(fields.get("count", count)) < count
    return [
        path
        for path in fields
        if count and (shrinks if path in SCALE else REIMAGE not in allowed and path.partition(".")[0] not in HARMLESS)
    ]


def _without_evicting_taints(properties: Json, wish: Wish) -> tuple[Wish, list[str]]:
    """Where such a taint replaces an earlier value, that value stays for now."""
    evicting = pool_marks.new_evicting_taints(properties, wish) if properties.get("count") else []
    if not evicting:
        return wish, []
    present = syntax.taints(properties.get("nodeTaints") or [], f"The taints of pool {wish.name}")
    earlier = [taint for taint in present if syntax.taint_slot(taint) in map(syntax.taint_slot, evicting)]
    return replace(wish, taints=[taint for taint in wish.taints or [] if taint not in evicting] + earlier), [
        f"add {syntax.taint_text(t)}" for t in evicting
    ]


def _without_guarded_labels(properties: Json, wish: Wish) -> tuple[Wish, list[str]]:
    present, wanted = properties.get("nodeLabels") or {}, wish.labels or {}
    keys = sorted(key for key in wish.guarded_labels if present.get(key) != wanted.get(key))
    if not keys:
        return wish, []
    labels = {key: value for key, value in wanted.items() if key not in keys} | {
        key: present[key] for key in keys if key in present
    }
    return replace(wish, labels=labels), [
        f"change {_step(f'the label {key}', present.get(key), wanted.get(key))}" for key in keys
    ]


def has_failed(pool: Json) -> bool:
    return state_of(pool) in ("Failed", "Canceled")


def failure_of(pool: Json) -> str:
    cause = (pool["properties"].get("status") or {}).get("provisioningError")
    return f"it is {state_of(pool)} in Azure" + (f": {explain(cause).rstrip('.')}" if cause else "")


def without_stale(properties: Json) -> Json:
    return {key: copy.deepcopy(value) for key, value in properties.items() if key not in NOT_SENT}


def make(current: Json | None, wish: Wish, allowed: Collection[str]) -> Plan:
    if not current:
        return _creation(wish)
    found = current["properties"]
    fields = _differing(found, wish)
    held = _held_back(found, fields, allowed)
    deferred = [
        f"change {_step(path, value_at(found, path), fields[path])}"
        for path in held
        if _plain(fields[path]) != _plain(value_at(found, path))
    ]
    if EVICT not in allowed:
        wish, taints = _without_evicting_taints(found, wish)
        wish, labels = _without_guarded_labels(found, wish)
        deferred += taints + labels
    marks = pool_marks.merge(found, wish)
    after = {path: value for path, value in fields.items() if path not in held} | {
        key: value for key, value in marks.items() if value != (found.get(key) or type(value)())
    }
    before = {path: value_at(found, path) for path in after}
    if has_failed(current):
        # Any PUT takes up the operation that failed, which may have been draining nodes.
        if RETRY not in allowed:
            return Plan(None, {}, {}, ["take up its failed operation", *deferred])
        before, after = {**before, "provisioningState": state_of(current)}, {**after, "provisioningState": "Succeeded"}
    properties = copy.deepcopy(found) | marks
    for path, value in after.items():
        _set(properties, path, value)
    return Plan({"properties": without_stale(properties)} if after else None, before, after, deferred)
