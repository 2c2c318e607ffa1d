"""Giving a node its cache, and taking it away. The disks decide: the record only says what was asked for."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from .. import commands, job
from ..common import NodeError, boot_id, read_record, require_room, write_json
from . import choice, disks, mount_point, volume
from .choice import Disk, Plan

if TYPE_CHECKING:
    from ....module_utils._model.node.actions import Empty, Message
    from ....module_utils._model.node.cache import CacheJob, CachePlan, CacheRecord, DesiredCache


RECORD = Path("/var/lib/gpufleet/cache.json")
LATE_DISKS_SECONDS = 90


def _record() -> CacheRecord:
    record: CacheRecord | None = read_record(RECORD)
    return record if record else {}


def _write(record: CacheRecord) -> None:
    write_json(RECORD, {**record, "format": 1})


def _other_paths(path: str) -> list[str]:
    earlier = [cache["path"] for cache in _record().get("earlier", [])]
    return [other for other in earlier if os.path.realpath(other) != os.path.realpath(path)]


def recorded_cache() -> DesiredCache | None:
    """The cache that the node was last given, unless it was removed."""
    recorded = _record().get("wish")
    return recorded if recorded and recorded["state"] == "present" else None


def _to_record(desired: DesiredCache) -> DesiredCache:
    """The cache as it is recorded. The agent never erases: a serial number counts for one run."""
    return {**desired, "erase": []}


def _mount_id(path: str) -> str:
    mount = mount_point.mounted_at(path)
    return f"{boot_id()} {mount['number'] if mount else None}"


def is_mounted(device: Disk | None, path: str) -> bool:
    mount = mount_point.mounted_at(path)
    return bool(device and mount and (mount["number"], mount["root"]) == (device.number, "/"))


def _plan(desired: DesiredCache, awaited: Collection[str] = ()) -> tuple[Plan, Disk | None]:
    """The plan, and the device of the file system if it runs."""
    plan = choice.decide(disks.find(desired), desired, awaited)
    device = volume.running(plan.keep) if plan.keep else None
    if not is_mounted(device, desired["path"]):
        mount_point.check_free(desired["path"])
    if not (device and volume.readable(device).has_cache):
        volume.require_programs(len(plan.keep or plan.build), volume.file_system_for(desired))
    return plan, device


def _file_system(desired: DesiredCache, device: Disk | None) -> str:
    """The file system that the device has, or else would get."""
    if device and device.has_cache:
        return str(device.mark["type"])
    return volume.file_system_for(desired)


def _to_format(plan: Plan, device: Disk | None) -> list[Disk]:
    if plan.build:
        return plan.build
    return plan.keep if device and not device.has_cache else []


def _warnings(desired: DesiredCache, plan: Plan, kind: str) -> list[str]:
    warnings = [f"{title} is refused: {reason}." for title, reason in plan.refused.items()]
    has_other_kind = kind not in (desired["filesystem"], volume.file_system_for(desired))
    has_too_few = len(plan.keep or plan.build) < (desired["disks"] or 0)
    if plan.unused or has_other_kind or has_too_few:
        state = f"{kind} on {len(plan.keep)} of {desired['disks'] or len(plan.keep + plan.unused)} disks"
        warnings.append(
            f"The cache stays as it is, {state}, to keep its data. To rebuild it, first erase it with state: absent."
        )
    return warnings


def _summary(desired: DesiredCache, plan: Plan, device: Disk | None) -> CachePlan:
    path = desired["path"]
    mounted = is_mounted(device, path)
    kind = _file_system(desired, device)
    is_recorded = recorded_cache() == _to_record(desired) and "earlier" not in _record()
    return {
        "changed": not mounted or bool(mount_point.missing_folders(path, desired["namespaces"])) or not is_recorded,
        "mounted": mounted,
        "disks": [disk.name for disk in plan.keep or plan.build],
        "formatted": [disk.name for disk in _to_format(plan, device)],
        "erased": [disk.name for disk in plan.build if not disk.is_ours and choice.content_of(disk)],
        "unused": [disk.name for disk in plan.unused],
        "refused": plan.refused,
        "filesystem": kind,
        "warnings": _warnings(desired, plan, kind),
    }


def _record_ahead(desired: DesiredCache) -> None:
    """Records a cache before a disk is touched, so that teardown finds whatever a killed run has made."""
    record = _record()
    replaced = recorded_cache()
    if replaced == _to_record(desired):
        return
    earlier = record.get("earlier", [])
    if replaced:
        earlier = [*earlier, replaced]
    _write({**record, "wish": _to_record(desired), "earlier": earlier})


def _leave_other_paths(path: str, devices: Collection[Disk | None]) -> None:
    for other in _other_paths(path):
        if any(is_mounted(device, other) for device in devices):
            commands.run("umount", "--lazy", other)
        mount_point.remove(other)


def _make(desired: DesiredCache, patient: bool) -> CachePlan:
    path = desired["path"]
    awaited = _record().get("seen", []) if patient else []
    plan, device = _plan(desired, awaited)
    summary = _summary(desired, plan, device)
    if not summary["mounted"]:
        # A path that cannot be guarded must not replace the one that the next boot mounts.
        mount_point.lock(path)
    _record_ahead(desired)
    if not summary["mounted"]:
        device = volume.start(plan.keep or volume.build(plan.build))
        kind = _file_system(desired, device)
        if not device.has_cache:
            summary["formatted"] = summary["disks"]
            volume.make_file_system(device.device, kind)
        mount_point.mount(device.device, kind, path)
    mount_point.make_folders(path, desired["namespaces"])
    _leave_other_paths(path, [device])
    _write({"wish": _to_record(desired), "seen": summary["disks"] + summary["unused"], "mount": _mount_id(path)})
    return summary


def _guard(path: str) -> None:
    with contextlib.suppress(NodeError):
        mount_point.check_free(path)
        mount_point.lock(path)


def _ours(desired: DesiredCache) -> list[Disk]:
    """The disks with our mark, also those that an earlier description chose."""
    record = _record()
    caches = filter(None, (*record.get("earlier", []), record.get("wish"), desired))
    found = {disk.number: disk for cache in caches for disk in disks.find(cache, missing_ok=True)}
    return [disk for disk in found.values() if disk.is_ours and not choice.refusal(disk, [], [])]


def recorded_disks() -> list[str]:
    """The disks that `forget` erases. Trouble with them is for `forget` to report."""
    recorded = recorded_cache()
    try:
        return [disk.name for disk in _ours(recorded)] if recorded else []
    except NodeError:
        return []


def _removal(desired: DesiredCache) -> CachePlan:
    recorded = recorded_cache()
    if recorded and os.path.realpath(recorded["path"]) != os.path.realpath(desired["path"]):
        raise NodeError(
            f"the node's cache is at {recorded['path']}, and not at {desired['path']}. Give that path to remove it"
        )
    ours = _ours(desired)
    changed = bool(ours or recorded or mount_point.is_locked(desired["path"]))
    mounted = changed and bool(mount_point.mounted_at(desired["path"]))
    return {
        "changed": changed,
        "mounted": mounted,
        "erased": [disk.name for disk in ours],
        "disks": [],
        "formatted": [],
        "refused": {},
    }


def _running_devices(ours: list[Disk]) -> list[Disk]:
    """The devices that have the file systems of these disks."""
    by_uuid: dict[str, list[Disk]] = {}
    for disk in ours:
        by_uuid.setdefault(disk.mark["uuid"], []).append(disk)
    return list(filter(None, map(volume.running, by_uuid.values())))


def _remove(desired: DesiredCache) -> CachePlan:
    path = desired["path"]
    summary = _removal(desired)
    ours = _ours(desired)
    devices = _running_devices(ours)
    mount = mount_point.mounted_at(path)
    # A disk that has died shows no mark of ours any more.
    is_ours = mount and (
        any(is_mounted(device, path) for device in devices) or _record().get("mount") == _mount_id(path)
    )
    if summary["changed"]:
        require_room(RECORD)
    if is_ours and commands.attempt("umount", path)[0]:
        raise NodeError(f"a process on the node uses {path}. End it first")
    _leave_other_paths(path, devices)
    # A pod's mount lives on in its own namespace.
    if busy := next((device for device in devices if disks.is_busy(device.device)), None):
        if mount and is_ours:
            mount_point.mount(busy.device, mount["type"], path)
        raise NodeError("a pod or another mount uses the cache. End that first")
    if summary["changed"]:
        # First, so that no boot builds it again, and a removal that is cut off can be finished.
        record = _record()
        last = record.get("wish") or desired
        _write({"wish": {**last, "state": "absent"}, "earlier": record.get("earlier", [])})
    volume.erase(ours)
    mount_point.remove(path)
    return summary


def predict(desired: DesiredCache) -> CachePlan:
    if desired["state"] != "present":
        return _removal(desired)
    plan, device = _plan(desired)
    return _summary(desired, plan, device)


def forget() -> Empty:
    """Removes the recorded cache, and then its record."""
    if recorded := _record().get("wish"):
        _remove(recorded)
        RECORD.unlink()
    return {}


def perform(request: CacheJob) -> CachePlan | Empty:
    step = request.get("step", "change")
    if step == "forget":
        return forget()
    desired = request["wish"]
    if step in ("guard", "restore"):
        _guard(desired["path"])
    if step == "guard":
        return {}
    if desired["state"] == "present":
        return _make(desired, request.get("patient", False))
    return _remove(desired)


def _try_restore(desired: DesiredCache, patient: bool) -> Message:
    job_id = os.urandom(8).hex()
    request: CacheJob = {"id": job_id, "work": "cache", "step": "restore", "wish": desired, "patient": patient}
    while True:
        result = job.attend(request, perform)
        if not result.get("running"):
            return result


def restore(for_new_nodes: CacheRecord) -> Message:
    """Mounts the cache as the agent starts. Only a new node follows the description; any other follows its record."""
    deadline = time.monotonic() + LATE_DISKS_SECONDS
    while True:
        # A run may change or remove the cache between two tries.
        desired = (_record() or for_new_nodes).get("wish")
        if not desired or desired["state"] != "present":
            return {}
        patient = time.monotonic() < deadline
        result = _try_restore(desired, patient)
        if "failure" not in result or not patient:
            return result
        time.sleep(10)
