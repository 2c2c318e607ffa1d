"""From a pool as Azure has it and its desired state to the body of a PUT. No I/O."""

from __future__ import annotations

import copy
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from ..._base import syntax
from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.types import Json
from ..._description.aks_pool import DRIVER, KEY_OF_PATH, MIG, MODE, PATHS, UNAVAILABLE, DesiredPool
from . import pool_marks
from .client import state_of
from .errors import explain

IMMUTABLE = (
    PATHS["vm_size"],
    PATHS["zones"],
    PATHS["spot"],
    PATHS["spot_max_price"],
    PATHS["eviction_policy"],
    PATHS["os_disk_type"],
    PATHS["os_disk_size_gb"],
    PATHS["subnet_id"],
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
    "enableEncryptionAtHost",
    "enableUltraSSD",
    "enableNodePublicIP",
    "proximityPlacementGroupID",
    "hostGroupID",
    "capacityReservationGroupID",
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

# A change may evict pods, reimage nodes, or take up a failed operation, which may do either.
Disruption = Literal["evict", "reimage", "retry"]
DISRUPTIONS: tuple[Disruption, ...] = ("evict", "reimage", "retry")
EVICT, REIMAGE, RETRY = DISRUPTIONS


@dataclass(frozen=True)
class PoolUpdate:
    """What to send to Azure for one pool."""

    # None where nothing is to be sent.
    body: Json | None
    # The properties that change, by dotted path.
    before: Json
    after: Json
    # The changes that were left out as disruptive, in words.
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
    """A value for comparing. Azure echoes names in any letter case and lists in any order, and omits empty ones."""
    if isinstance(value, list):
        return sorted(map(_plain, value), key=str) or None
    return value.lower() if isinstance(value, str) else value or None


def _title(path: str) -> str:
    return "the MIG profile" if path == MIG else KEY_OF_PATH.get(path, path)


def _is_immutable(path: str, before: object, after: object) -> bool:
    if path == "osSKU":
        return not all(re.match("ubuntu|azurelinux|cblmariner", str(sku).lower()) for sku in (before, after))
    return path.partition(".")[0] in IMMUTABLE


def _step(path: str, before: object, after: object) -> str:
    return f"{_title(path)} from {'none' if before is None else before} to {'none' if after is None else after}"


def _has_value(properties: Json, path: str, value: object) -> bool:
    return _plain(value) == _plain(value_at(properties, path))


def _refuse_immutable(properties: Json, changes: Json, pool: str) -> None:
    steps = [(path, value_at(properties, path), value) for path, value in changes.items()]
    if refused := [_step(*step) for step in steps if _is_immutable(*step)]:
        raise FleetError(
            f"Pool {pool} needs a new pool to change {listed(refused)}. "
            "Add one to gpufleet_pools under another name, and tear this one down afterwards."
        )


def _differing(properties: Json, desired: DesiredPool) -> Json:
    """The desired fields that are to be sent."""
    fields = dict(desired.fields)
    if fields.get("enableAutoScaling"):
        # The count is the autoscaler's.
        fields["count"] = min(max(properties.get("count") or 0, fields["minCount"]), fields["maxCount"])
    differing = {path: value for path, value in fields.items() if not _has_value(properties, path, value)}
    _refuse_immutable(properties, differing, desired.name)
    if any(path in differing for path in SCALE):
        # Azure wants both bounds, also a zero that compares as absent.
        differing |= {path: fields[path] for path in SCALE if path in fields}
    return differing


def _creation(desired: DesiredPool) -> PoolUpdate:
    if "vmSize" not in desired.fields:
        raise FleetError(f"Pool {desired.name} does not exist, and cannot be created without a vm_size. Set one.")
    properties: Json = dict(NEW_POOL)
    for path, value in desired.fields.items():
        _set(properties, path, value)
    properties |= pool_marks.merge({}, desired)
    return PoolUpdate({"properties": properties}, {}, properties, [])


def _held_back(properties: Json, fields: Json, allowed: Collection[Disruption]) -> list[str]:
    """The paths whose change needs a disruption that is not allowed. An empty pool has nothing to disrupt."""
    count = int(properties.get("count") or 0)
    if not count:
        return []

    def is_held(path: str) -> bool:
        if path in SCALE:
            return EVICT not in allowed and int(fields.get("count", count)) < count
        return REIMAGE not in allowed and path.partition(".")[0] not in HARMLESS

    return list(filter(is_held, fields))


def _without_evicting_taints(properties: Json, desired: DesiredPool) -> tuple[DesiredPool, list[str]]:
    """The desired state without new NoExecute taints, and what that defers.

    Where such a taint replaces an earlier value, that value stays for now.
    """
    evicting = pool_marks.new_evicting_taints(properties, desired) if properties.get("count") else []
    if not evicting:
        return desired, []
    present = syntax.taints(properties.get("nodeTaints") or [], f"The taints of pool {desired.name}")
    earlier = [taint for taint in present if syntax.taint_slot(taint) in map(syntax.taint_slot, evicting)]
    harmless = [taint for taint in desired.taints or [] if taint not in evicting]
    deferred = [f"add {syntax.taint_text(taint)}" for taint in evicting]
    return replace(desired, taints=harmless + earlier), deferred


def _without_guarded_labels(properties: Json, desired: DesiredPool) -> tuple[DesiredPool, list[str]]:
    present, wanted = properties.get("nodeLabels") or {}, desired.labels or {}
    keys = sorted(key for key in desired.guarded_labels if present.get(key) != wanted.get(key))
    if not keys:
        return desired, []
    labels = {key: value for key, value in wanted.items() if key not in keys}
    labels |= {key: present[key] for key in keys if key in present}
    steps = [_step(f"the label {key}", present.get(key), wanted.get(key)) for key in keys]
    return replace(desired, labels=labels), [f"change {step}" for step in steps]


def has_failed(pool: Json) -> bool:
    return state_of(pool) in ("Failed", "Canceled")


def failure_of(pool: Json) -> str:
    cause = (pool["properties"].get("status") or {}).get("provisioningError")
    return f"it is {state_of(pool)} in Azure" + (f": {explain(cause).rstrip('.')}" if cause else "")


def without_stale(properties: Json) -> Json:
    return {key: copy.deepcopy(value) for key, value in properties.items() if key not in NOT_SENT}


def make(current: Json | None, desired: DesiredPool, allowed: Collection[Disruption]) -> PoolUpdate:
    if not current:
        return _creation(desired)
    found = current["properties"]
    fields = _differing(found, desired)
    held = _held_back(found, fields, allowed)
    deferred = [
        f"change {_step(path, value_at(found, path), fields[path])}"
        for path in held
        if not _has_value(found, path, fields[path])
    ]
    if EVICT not in allowed:
        desired, taints = _without_evicting_taints(found, desired)
        desired, labels = _without_guarded_labels(found, desired)
        deferred += taints + labels
    marks = pool_marks.merge(found, desired)
    after = {path: value for path, value in fields.items() if path not in held}
    after |= {key: value for key, value in marks.items() if (value or None) != (found.get(key) or None)}
    before = {path: value_at(found, path) for path in after}
    if has_failed(current):
        # Any PUT takes up the operation that failed, which may have been draining nodes.
        if RETRY not in allowed:
            return PoolUpdate(None, {}, {}, ["retry its failed operation", *deferred])
        before["provisioningState"] = state_of(current)
        after["provisioningState"] = "Succeeded"
    properties = copy.deepcopy(found) | marks
    for path, value in after.items():
        _set(properties, path, value)
    return PoolUpdate({"properties": without_stale(properties)} if after else None, before, after, deferred)
