"""The node's disks, from sysfs and wipefs, since lsblk's output differs too much between versions. It only reads."""

from __future__ import annotations

import errno
import glob
import json
import os
import re
import stat
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from .. import commands
from ..common import Json, NodeError, read_text
from .choice import Disk, has_model

if TYPE_CHECKING:
    from ....module_utils._model.node.cache import DesiredCache


BY_NUMBER = Path("/sys/dev/block")
# These links follow the order in which the kernel found the disks.
UNSTABLE_LINKS = ("/dev/block/", "/dev/disk/by-diskseq/")
LOOP = "7:"


class Mount(TypedDict):
    """A line of mountinfo. `number` is the device's, and `root` the folder of its file system that is mounted."""

    number: str
    root: str
    path: str
    type: str


def _mount_in(line: str) -> Mount:
    mount_fields, __, file_system_fields = line.partition(" - ")
    number, root, escaped_path = mount_fields.split()[2:5]
    path = re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), escaped_path)
    return {"number": number, "root": root, "path": path, "type": file_system_fields.split()[0]}


def mounts() -> list[Mount]:
    return [_mount_in(line) for line in read_text(Path("/proc/self/mountinfo")).splitlines()]


def number_of(device: str) -> str | None:
    try:
        status = os.stat(device)
    except OSError:
        return None
    return f"{os.major(status.st_rdev)}:{os.minor(status.st_rdev)}" if stat.S_ISBLK(status.st_mode) else None


def _attribute(folder: Path, *names: str) -> str:
    return next(filter(None, (read_text(folder / name).strip() for name in names)), "")


def _serial(folder: Path) -> str:
    serial = _attribute(folder, "device/serial", "serial", "device/wwid", "loop/backing_file")
    namespace = _attribute(folder, "nsid")
    # The namespaces of one controller share its serial number, as GCP's local disks do.
    return f"{serial}_{namespace}" if serial and namespace not in ("", "1") else serial


def is_busy(device: str) -> bool:
    """Whether something has the device for itself: also swap, a partition, or a mount in another namespace."""
    try:
        os.close(os.open(device, os.O_RDONLY | os.O_EXCL))
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        return True
    return False


def _signatures(device: str) -> tuple[Json, ...]:
    output = commands.run("wipefs", "--no-act", "--json", "--output=OFFSET,TYPE,LABEL,UUID", device)
    found = json.loads(output.strip() or "{}")
    return tuple(found.get("signatures", []))


def describe(device: str) -> Disk:
    number = str(number_of(device))
    folder = (BY_NUMBER / number).resolve()
    partitions = sorted(path.parent for path in folder.glob("*/partition"))
    numbers = {number, *(_attribute(partition, "dev") for partition in partitions)}
    disk = Disk(
        device=device,
        number=number,
        model=_attribute(folder, "device/model"),
        serial=_serial(folder),
        wwid=_attribute(folder, "wwid", "device/wwid"),
        partitions=tuple(partition.name for partition in partitions),
        holders=tuple(holder.name for part in (folder, *partitions) for holder in sorted(part.glob("holders/*"))),
        mounts=tuple(mount["path"] for mount in mounts() if mount["number"] in numbers),
    )
    if (folder / "partition").exists():
        return replace(disk, unusable="it is a partition, not a whole disk")
    if _attribute(folder, "ro") == "1" or _attribute(folder, "size") == "0":
        return replace(disk, unusable="it is read-only or empty")
    try:
        # wipefs finds no signature on a disk that it cannot read.
        with open(device, "rb") as stream:
            stream.read(4096)
        disk = replace(disk, busy=is_busy(device), signatures=_signatures(device))
    except PermissionError:
        raise NodeError("reading disks needs root. Set become: true") from None
    except (OSError, NodeError, ValueError) as error:
        return replace(disk, unusable=f"it cannot be read ({error})")
    if not disk.is_member:
        return disk
    size = re.search(r"^MD_DEVICES=([1-9]\d*)", commands.answer("mdadm", "--examine", "--export", device), re.M)
    if not size:
        return replace(disk, unusable="mdadm is missing, or cannot read the disk's RAID superblock")
    return replace(disk, array_size=int(size[1]))


def _model_of(device: str) -> str:
    return _attribute(BY_NUMBER / str(number_of(device)), "device/model")


def _check_stable(path: str, models: list[str]) -> None:
    stable = os.path.islink(path) and not path.startswith(UNSTABLE_LINKS)
    # A loop device is attached by a person, and has no other name.
    if not (stable or models or str(number_of(path)).startswith(LOOP)):
        raise NodeError(
            f"{path} is a kernel name, which may mean another disk after a reboot."
            " Use its link in /dev/disk/by-id, or also give models"
        )


def _is_partition(device: str) -> bool:
    return (BY_NUMBER / str(number_of(device)) / "partition").exists()


def _by_path(desired: DesiredCache, missing_ok: bool) -> dict[str, bool]:
    """Each device, and whether it was named by itself and not by a pattern."""
    found: dict[str, bool] = {}
    for pattern in desired["devices"]:
        named = not glob.has_magic(pattern)
        paths = [path for path in sorted(glob.glob(pattern)) if number_of(path)]
        if not named:
            paths = [path for path in paths if not _is_partition(path)]
        if desired["models"]:
            paths = [path for path in paths if has_model(_model_of(path), desired["models"])]
        if named and not paths and not missing_ok:
            raise NodeError(f"{pattern} is not a disk of this node{' with that model' if desired['models'] else ''}")
        for path in paths:
            _check_stable(path, desired["models"])
            found[os.path.realpath(path)] = named or found.get(os.path.realpath(path), False)
    return found


def _by_model(models: list[str]) -> dict[str, bool]:
    devices = {f"/dev/{folder.name}": _attribute(folder, "dev") for folder in sorted(Path("/sys/block").iterdir())}
    return {
        device: False
        for device, number in devices.items()
        if number_of(device) == number and has_model(_model_of(device), models)
    }


def find(desired: DesiredCache, missing_ok: bool = False) -> list[Disk]:
    devices = _by_path(desired, missing_ok) if desired["devices"] else _by_model(desired["models"])
    described = [replace(describe(device), named=named) for device, named in devices.items()]
    disks = {disk.number: disk for disk in described}
    return sorted(disks.values(), key=lambda disk: (disk.serial, disk.device))
