"""Giving a node its cache, and taking it away. Every decision comes from the disks: the record only says what was asked for."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

from .. import commands, job
from ..common import Json, NodeError, read_record, write_json
from . import choice, disks, mount_point, volume
from .choice import Disk, Plan

RECORD = Path("/var/lib/gpufleet/cache.json")
LATE_DISKS_SECONDS = 90


def recorded_wish() -> Json | None:
    record = read_record(RECORD)
    return dict(record["wish"]) if record else None


def _name(disk: Disk) -> str:
    return disk.serial or disk.device


def is_mounted(device: Disk | None, path: str) -> bool:
    mount = mount_point.mounted_at(path)
    return bool(device and mount and (mount["number"], mount["root"]) == (device.number, "/"))


def _plan(wish: Json) -> tuple[Plan, Disk | None]:
    """Also the device of the file system, if it runs."""
    plan = choice.decide(disks.find(wish), wish)
    device = volume.running(plan.keep) if plan.keep else None
    if not is_mounted(device, wish["path"]):
        mount_point.check_free(wish["path"])
    if not (device and device.has_cache):
        volume.require_programs(len(plan.keep or plan.build), wish["filesystem"])
    return plan, device


def _summary(wish: Json, plan: Plan, device: Disk | None) -> Json:
    unformatted = plan.build or (plan.keep if device and not device.has_cache else [])
    mounted, kind = is_mounted(device, wish["path"]), device.signatures[0]["type"] if device and device.has_cache else wish["filesystem"]
    warnings = [f"{title} is refused: {reason}." for title, reason in plan.refused.items()]
    if plan.unused or kind != wish["filesystem"] or len(plan.keep or plan.build) < (wish["disks"] or 0):
        state = f"{kind} on {len(plan.keep)} of {wish['disks'] or len(plan.keep + plan.unused)} disks"
        warnings.append(f"The cache stays as it is, {state}, to keep its data. state: absent erases it, so that it can be built anew.")
    return {
        "changed": not mounted or bool(mount_point.missing_folders(wish["path"], wish["namespaces"])) or recorded_wish() != {**wish, "erase": []},
        "mounted": mounted,
        "disks": list(map(_name, plan.keep or plan.build)),
        "formatted": list(map(_name, unformatted)),
        "erased": [_name(disk) for disk in plan.build if not disk.is_ours and choice.content_of(disk)],
        "unused": list(map(_name, plan.unused)),
        "refused": plan.refused,
        "filesystem": kind,
        "warnings": warnings,
    }


def _make(wish: Json) -> Json:
    plan, device = _plan(wish)
    summary, path, earlier = _summary(wish, plan, device), wish["path"], recorded_wish()
    if not summary["mounted"]:
        mount_point.lock(path)
        device = volume.start(plan.keep or volume.build(plan.build))
        if not device.has_cache:
            summary["formatted"] = summary["disks"]
            volume.make_file_system(device.device, wish["filesystem"])
        mount_point.mount(device.device, path)
    mount_point.make_folders(path, wish["namespaces"])
    if earlier and os.path.realpath(earlier["path"]) != os.path.realpath(path):
        if is_mounted(device, earlier["path"]):
            commands.run("umount", "--lazy", earlier["path"])
        mount_point.remove(earlier["path"])
    # The agent never erases: a serial number counts for one run.
    write_json(RECORD, {"format": 1, "wish": {**wish, "erase": []}})
    return summary


def _guard(path: str) -> None:
    with contextlib.suppress(NodeError):
        mount_point.check_free(path)
        mount_point.lock(path)


def _ours(wish: Json) -> list[Disk]:
    """Also those that an earlier description chose."""
    found = {disk.number: disk for each in filter(None, (recorded_wish(), wish)) for disk in disks.find(each, missing_ok=True)}
    return [disk for disk in found.values() if disk.is_ours and not choice.refusal(disk, [], [])]


def _removal(wish: Json) -> Json:
    recorded = recorded_wish()
    if recorded and os.path.realpath(recorded["path"]) != os.path.realpath(wish["path"]):
        raise NodeError(f"the node's cache is at {recorded['path']}, and not at {wish['path']}. Give that path to remove it")
    ours = _ours(wish)
    mounted = bool(ours and mount_point.mounted_at(wish["path"]))
    return {"changed": bool(ours or RECORD.exists()), "mounted": mounted, "erased": list(map(_name, ours)), "disks": [], "formatted": [], "refused": {}}


def _remove(wish: Json) -> Json:
    summary, path, ours = _removal(wish), wish["path"], _ours(wish)
    groups = {disk.signatures[0]["uuid"]: [other for other in ours if other.signatures == disk.signatures] for disk in ours}
    for device in filter(None, map(volume.running, groups.values())):
        was_mounted = is_mounted(device, path)
        if was_mounted and commands.attempt("umount", path)[0]:
            raise NodeError(f"a process on the node uses {path}. End it first")
        # A pod's mount lives on in its own namespace.
        if disks.is_busy(device.device):
            if was_mounted:
                mount_point.mount(device.device, path)
            raise NodeError("a pod or another mount uses the cache. End that first")
    # First, so that no boot builds it again.
    RECORD.unlink(missing_ok=True)
    volume.erase(ours)
    mount_point.remove(path)
    return summary


def predict(wish: Json) -> Json:
    return _summary(wish, *_plan(wish)) if wish["state"] == "present" else _removal(wish)


def perform(request: Json) -> Json:
    """Without a wish, it removes whatever cache the record names."""
    wish = request.get("wish")
    if not wish:
        recorded = recorded_wish()
        return _remove(recorded) if recorded else {}
    if wish["state"] == "absent":
        return _remove(wish)
    if request.get("guard"):
        _guard(wish["path"])
    return _make(wish)


def restore(stored: Json) -> Json:
    """The agent's part, at its start. Only a new node follows the description; any other follows its record."""
    described = stored["wish"] if stored.get("format") == 1 else None
    wish = recorded_wish() or described
    deadline = time.monotonic() + LATE_DISKS_SECONDS
    while wish:
        request = {"id": os.urandom(8).hex(), "work": "cache", "wish": wish, "guard": True}
        result: Json = {"running": True}
        while result.get("running"):
            result = job.attend(request, perform)
        if "failure" not in result or time.monotonic() > deadline:
            return result
        time.sleep(10)
        # A run may have changed or removed the cache meanwhile.
        wish = recorded_wish() or described
    return {}
