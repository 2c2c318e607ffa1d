"""Making and unmaking the array and its file system. A run that is cut off leaves each disk blank or marked as ours."""

from __future__ import annotations

import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from .. import commands
from ..common import NodeError, read_text
from . import disks
from .choice import ARRAY_HOST, ARRAY_NAME, LABEL, UNFINISHED_LABEL, Disk, content_of

if TYPE_CHECKING:
    from ....module_utils._model.node.cache import DesiredCache, FileSystem


ARRAY = "/dev/md/gpufleet-cache"
MIB = 1 << 20
DATA_OFFSET_MIB = 2
# A discard of terabytes takes minutes, and gains nothing on a blank disk.
MAKE = {"xfs": ("mkfs.xfs", "-f", "-K", "-L"), "ext4": ("mkfs.ext4", "-F", "-m", "0", "-E", "nodiscard", "-L")}
RELABEL = {"xfs": ("xfs_admin", "-L", LABEL), "ext4": ("tune2fs", "-L", LABEL)}
PACKAGE = {"mkfs.xfs": "xfsprogs", "mkfs.ext4": "e2fsprogs", "mdadm": "mdadm"}


def file_system_for(desired: DesiredCache) -> FileSystem:
    """The file system of a new cache. Azure Linux has no xfsprogs."""
    if desired.get("only_xfs") or shutil.which(MAKE["xfs"][0]):
        return desired["filesystem"]
    return "ext4"


def require_programs(count: int, filesystem: str) -> None:
    for program in (MAKE[filesystem][0], *(["mdadm"] if count > 1 else [])):
        if not shutil.which(program):
            raise NodeError(f"the node has no {program}. Install {PACKAGE[program]}")


def _settle() -> None:
    """Waits for udev, which assembles an array by itself as soon as it sees the members."""
    commands.attempt("udevadm", "settle", "--timeout=20")


def _arrays_over(members: list[Disk]) -> list[str]:
    return sorted({holder.name for disk in members for holder in (disks.BY_NUMBER / disk.number).glob("holders/md*")})


def _is_active(array_name: str) -> bool:
    state = read_text(Path("/sys/block", array_name, "md/array_state")).strip()
    return state not in ("", "inactive", "clear")


def _other_use(array: Disk) -> str | None:
    if array.holders:
        return f"it is held by {array.holders[0]}"
    return None if array.is_ours else content_of(array)


def running(members: list[Disk]) -> Disk | None:
    """The device that has the file system, if it is there."""
    if not members[0].is_member:
        return members[0]
    # An array's name changes from boot to boot, so it is found through its members.
    names = _arrays_over(members)
    if len(names) != 1 or not _is_active(names[0]):
        return None
    array = disks.describe(f"/dev/{names[0]}")
    # Further in, a new array can show what its disks held long ago.
    at_start = tuple(entry for entry in array.signatures if int(entry["offset"], 16) < DATA_OFFSET_MIB * MIB)
    array = replace(array, signatures=at_start)
    if use := _other_use(array):
        raise NodeError(f"the cache's array {array.device} is used for something else: {use}. Clear it by hand")
    return array


def readable(device: Disk) -> Disk:
    """The device, unless it is broken. One that cannot be read shows no file system, and must not pass for blank."""
    if device.unusable:
        raise NodeError(f"the cache's device {device.device} is broken: {device.unusable}. Look at dmesg")
    return device


def _stop(members: list[Disk]) -> None:
    _settle()
    for name in _arrays_over(members):
        commands.run("mdadm", "--stop", f"/dev/{name}")


def start(members: list[Disk]) -> Disk:
    _settle()
    if not running(members):
        _stop(members)
        commands.run("mdadm", "--assemble", ARRAY, "--config=none", *(disk.device for disk in members))
        _settle()
    if array := running(members):
        return readable(array)
    raise NodeError("the cache's array does not start. Look at /proc/mdstat")


def _clear(disk: Disk) -> None:
    if disk.partitions or not disk.is_ours:
        commands.run("wipefs", "--all", *(f"/dev/{name}" for name in disk.partitions), disk.device)
    # This also takes the start of an earlier array's file system, which would pass for whole in a new array.
    descriptor = os.open(disk.device, os.O_WRONLY | os.O_EXCL | os.O_SYNC)
    try:
        os.write(descriptor, bytes(2 * DATA_OFFSET_MIB * MIB))
    finally:
        os.close(descriptor)


def erase(chosen: list[Disk]) -> None:
    _stop([disk for disk in chosen if disk.is_member])
    for disk in chosen:
        _clear(disk)
    _settle()


def build(chosen: list[Disk]) -> list[Disk]:
    """Erases the disks and, if they are several, makes their array. Returns them as they are afterwards."""
    erase(chosen)
    devices = [disk.device for disk in chosen]
    if len(devices) > 1:
        layout = (
            "--level=0",
            f"--raid-devices={len(devices)}",
            "--metadata=1.2",
            "--chunk=512",
            f"--data-offset={DATA_OFFSET_MIB}M",
        )
        commands.run(
            "mdadm", "--create", ARRAY, "--run", f"--homehost={ARRAY_HOST}", f"--name={ARRAY_NAME}", *layout, *devices
        )
    return [disks.describe(device) for device in devices]


def make_file_system(device: str, filesystem: str) -> None:
    commands.run(*MAKE[filesystem], UNFINISHED_LABEL, device)
    _settle()
    commands.run(*RELABEL[filesystem], device)
