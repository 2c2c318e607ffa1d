"""Giving a node its cache, and taking it away. Every decision comes from the disks: the record says what was asked for."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Collection
from pathlib import Path

from .. import commands, job
from ..common import Json, NodeError, boot_id, read_record, require_room, write_json
from . import choice, disks, mount_point, volume
from .choice import Disk, Plan

RECORD = Path("/var/lib/gpufleet/cache.json")
LATE_DISKS_SECONDS = 90


def _record() -> Json:
    """`wish` is what the node was last given, `seen` its usable disks at that time, and `mount` the mount that was made.

    `earlier` has the wishes that an unfinished change replaces. Their paths may still be mounted.
    """
    return read_record(RECORD) or {}


def _other_paths(path: str) -> list[str]:
    return [
        wish["path"]
        for wish in _record().get("earlier", [])
        if os.path.realpath(wish["path"]) != os.path.realpath(path)
    ]


def recorded_wish() -> Json | None:
    wish = _record().get("wish")
    return dict(wish) if wish and wish["state"] == "present" else None


def _to_record(wish: Json) -> Json:
    """The agent never erases: a serial number counts for one run."""
    return {**wish, "erase": []}


def _mount_id(path: str) -> str:
    return f"{boot_id()} {(mount_point.mounted_at(path) or {}).get('number')}"


def is_mounted(device: Disk | None, path: str) -> bool:
    mount = mount_point.mounted_at(path)
    return bool(device and mount and (mount["number"], mount["root"]) == (device.number, "/"))


def _plan(wish: Json, awaited: Collection[str] = ()) -> tuple[Plan, Disk | None]:
    """Also the device of the file system, if it runs."""
    plan = choice.decide(disks.find(wish), wish, awaited)
    device = volume.running(plan.keep) if plan.keep else None
    if not is_mounted(device, wish["path"]):
        mount_point.check_free(wish["path"])
    if not (device and volume.readable(device).has_cache):
        volume.require_programs(len(plan.keep or plan.build), volume.file_system_for(wish))
    return plan, device


def _summary(wish: Json, plan: Plan, device: Disk | None) -> Json:
    unformatted = plan.build or (plan.keep if device and not device.has_cache else [])
    mounted, for_new = is_mounted(device, wish["path"]), volume.file_system_for(wish)
    kind = device.mark["type"] if device and device.has_cache else for_new
    warnings = [f"{title} is refused: {reason}." for title, reason in plan.refused.items()]
    if plan.unused or kind not in (wish["filesystem"], for_new) or len(plan.keep or plan.build) < (wish["disks"] or 0):
        state = f"{kind} on {len(plan.keep)} of {wish['disks'] or len(plan.keep + plan.unused)} disks"
        warnings.append(
            f"The cache stays as it is, {state}, to keep its data. state: absent erases it, so that it can be built"
            " anew."
        )
    is_recorded = recorded_wish() == _to_record(wish) and "earlier" not in _record()
    return {
        "changed": (
            not mounted or bool(mount_point.missing_folders(wish["path"], wish["namespaces"])) or not is_recorded
        ),
        "mounted": mounted,
        "disks": [disk.name for disk in plan.keep or plan.build],
        "formatted": [disk.name for disk in unformatted],
        "erased": [disk.name for disk in plan.build if not disk.is_ours and choice.content_of(disk)],
        "unused": [disk.name for disk in plan.unused],
        "refused": plan.refused,
        "filesystem": kind,
        "warnings": warnings,
    }


def _record_ahead(wish: Json) -> None:
    """Before a disk is touched, so that teardown finds whatever a killed run has made."""
    record, replaced = _record(), recorded_wish()
    if replaced == _to_record(wish):
        return
    earlier = [*record.get("earlier", []), *([replaced] if replaced else [])]
    write_json(RECORD, {**record, "wish": _to_record(wish), "earlier": earlier, "format": 1})


def _leave_other_paths(path: str, devices: Collection[Disk | None]) -> None:
    for other in _other_paths(path):
        if any(is_mounted(device, other) for device in devices):
            commands.run("umount", "--lazy", other)
        mount_point.remove(other)


def _make(wish: Json, patient: bool) -> Json:
    plan, device = _plan(wish, _record().get("seen", []) if patient else [])
    summary, path = _summary(wish, plan, device), wish["path"]
    if not summary["mounted"]:
        # A path that cannot be guarded must not replace the one that the next boot mounts.
        mount_point.lock(path)
    _record_ahead(wish)
    if not summary["mounted"]:
        device = volume.start(plan.keep or volume.build(plan.build))
        kind = device.mark["type"] if device.has_cache else volume.file_system_for(wish)
        if not device.has_cache:
            summary["formatted"] = summary["disks"]
            volume.make_file_system(device.device, kind)
        mount_point.mount(device.device, kind, path)
    mount_point.make_folders(path, wish["namespaces"])
    _leave_other_paths(path, [device])
    record = {"wish": _to_record(wish), "seen": summary["disks"] + summary["unused"], "mount": _mount_id(path)}
    write_json(RECORD, {**record, "format": 1})
    return summary


def _guard(path: str) -> None:
    with contextlib.suppress(NodeError):
        mount_point.check_free(path)
        mount_point.lock(path)


def _ours(wish: Json) -> list[Disk]:
    """Also those that an earlier description chose."""
    wishes = filter(None, (*_record().get("earlier", []), _record().get("wish"), wish))
    found = {disk.number: disk for each in wishes for disk in disks.find(each, missing_ok=True)}
    return [disk for disk in found.values() if disk.is_ours and not choice.refusal(disk, [], [])]


def _removal(wish: Json) -> Json:
    recorded = recorded_wish()
    if recorded and os.path.realpath(recorded["path"]) != os.path.realpath(wish["path"]):
        raise NodeError(
            f"the node's cache is at {recorded['path']}, and not at {wish['path']}. Give that path to remove it"
        )
    ours = _ours(wish)
    changed = bool(ours or recorded or mount_point.is_locked(wish["path"]))
    mounted = changed and bool(mount_point.mounted_at(wish["path"]))
    return {
        "changed": changed,
        "mounted": mounted,
        "erased": [disk.name for disk in ours],
        "disks": [],
        "formatted": [],
        "refused": {},
    }


def _remove(wish: Json) -> Json:
    summary, path, ours = _removal(wish), wish["path"], _ours(wish)
    groups = {disk.mark["uuid"]: [other for other in ours if other.mark["uuid"] == disk.mark["uuid"]] for disk in ours}
    devices = list(filter(None, map(volume.running, groups.values())))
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
        absent = {**(_record().get("wish") or wish), "state": "absent"}
        write_json(RECORD, {"format": 1, "wish": absent, "earlier": _record().get("earlier", [])})
    volume.erase(ours)
    mount_point.remove(path)
    return summary


def predict(wish: Json) -> Json:
    return _summary(wish, *_plan(wish)) if wish["state"] == "present" else _removal(wish)


def forget() -> Json:
    if wish := _record().get("wish"):
        _remove(wish)
        RECORD.unlink()
    return {}


def perform(request: Json) -> Json:
    step, wish = request.get("step", "change"), request.get("wish", {})
    if step == "forget":
        return forget()
    if step in ("guard", "restore"):
        _guard(wish["path"])
    if step == "guard":
        return {}
    return _make(wish, request.get("patient", False)) if wish["state"] == "present" else _remove(wish)


def restore(stored: Json) -> Json:
    """The agent's part, at its start. Only a new node follows the description; any other follows its record."""
    deadline = time.monotonic() + LATE_DISKS_SECONDS
    # A run may change or remove the cache between two tries.
    while (wish := (_record() or stored).get("wish")) and wish["state"] == "present":
        patient = time.monotonic() < deadline
        request = {"id": os.urandom(8).hex(), "work": "cache", "step": "restore", "wish": wish, "patient": patient}
        result: Json = {"running": True}
        while result.get("running"):
            result = job.attend(request, perform)
        if "failure" not in result or not patient:
            return result
        time.sleep(10)
    return {}
