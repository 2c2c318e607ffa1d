"""Making and unmaking the array and its file system. Wherever this is cut off, the disks are left blank or marked as ours."""

from __future__ import annotations

import os
import shutil
from dataclasses import replace
from pathlib import Path

from .. import commands
from ..common import Json, NodeError, read_text
from . import disks
from .choice import ARRAY_HOST, ARRAY_NAME, LABEL, UNFINISHED_LABEL, Disk, content_of

ARRAY = "/dev/md/gpufleet-cache"
MIB = 1 << 20
DATA_OFFSET_MIB = 2
# A discard of terabytes takes minutes, and gains nothing on a blank disk.
MAKE = {"xfs": ("mkfs.xfs", "-f", "-K", "-L"), "ext4": ("mkfs.ext4", "-F", "-m", "0", "-E", "nodiscard", "-L")}
RELABEL = {"xfs": ("xfs_admin", "-L", LABEL), "ext4": ("tune2fs", "-L", LABEL)}
PACKAGE = {"mkfs.xfs": "xfsprogs", "mkfs.ext4": "e2fsprogs", "mdadm": "mdadm"}


def file_system_for(wish: Json) -> str:
    """That of a new cache. Azure Linux has no xfsprogs."""
    if wish.get("only_xfs") or shutil.which(MAKE["xfs"][0]):
        return str(wish["filesystem"])
    return "ext4"


def require_programs(count: int, filesystem: str) -> None:
    for program in (MAKE[filesystem][0], *(["mdadm"] if count > 1 else [])):
        if not shutil.which(program):
            raise NodeError(f"the node has no {program}. Install {PACKAGE[program]}")


def _settle() -> None:
    """udev assembles an array by itself, as soon as it sees the members."""
    commands.attempt("udevadm", "settle", "--timeout=20")


def _arrays_over(members: list[Disk]) -> list[str]:
    return sorted({holder.name for disk in members for holder in (disks.BY_NUMBER / disk.number).glob("holders/md*")})


def running(members: list[Disk]) -> Disk | None:
    """The device that has the file system, if it is there. An array's name changes from boot to boot, so it is found through its members."""
    if not members[0].is_member:
        return members[0]
    names = _arrays_over(members)
    if len(names) != 1 or read_text(Path("/sys/block", names[0], "md/array_state")).strip() in (
        "",
        "inactive",
        "clear",
    ):
        return None
    array = disks.describe(f"/dev/{names[0]}")
    # Further in, a new array can show what its disks held long ago.
    array = replace(
        array, signatures=tuple(entry for entry in array.signatures if int(entry["offset"], 16) < DATA_OFFSET_MIB * MIB)
    )
    if foreign := (
        f"it is held by {array.holders[0]}" if array.holders else None if array.is_ours else content_of(array)
    ):
        raise NodeError(f"the cache's array {array.device} is put to another use: {foreign}. Clear it by hand")
    return array


def readable(device: Disk) -> Disk:
    """One that cannot be read shows no file system, and must not pass for blank."""
    if device.unusable:
        raise NodeError(f"the cache's {device.device} is broken: {device.unusable}. Look at dmesg")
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
    # This also takes the start of an earlier array's file system, which would show again in a new array and pass for whole.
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
    """Returns the disks as they are afterwards."""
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
