"""The node's disks, from sysfs and wipefs. lsblk's output differs too much between its versions. Nothing here writes."""

from __future__ import annotations

import errno
import glob
import json
import os
import re
import stat
from dataclasses import replace
from pathlib import Path

from .. import commands
from ..common import Json, NodeError, read_text
from .choice import Disk, has_model

BY_NUMBER = Path("/sys/dev/block")
# These links follow the order in which the kernel found the disks.
UNSTABLE_LINKS = ("/dev/block/", "/dev/disk/by-diskseq/")
LOOP = "7:"


def mounts() -> list[Json]:
    def unescape(text: str) -> str:
        return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), text)

    rows = [
        (*line.partition(" - ")[0].split()[:6], *line.partition(" - ")[2].split())
        for line in read_text(Path("/proc/self/mountinfo")).splitlines()
    ]
    return [{"number": row[2], "root": row[3], "path": unescape(row[4]), "type": row[6]} for row in rows]


def number_of(device: str) -> str | None:
    try:
        status = os.stat(device)
    except OSError:
        return None
    return f"{os.major(status.st_rdev)}:{os.minor(status.st_rdev)}" if stat.S_ISBLK(status.st_mode) else None


def _attribute(folder: Path, *names: str) -> str:
    return next(filter(None, (read_text(folder / name).strip() for name in names)), "")


def _serial(folder: Path) -> str:
    serial, namespace = (
        _attribute(folder, "device/serial", "serial", "device/wwid", "loop/backing_file"),
        _attribute(folder, "nsid"),
    )
    # The namespaces of one controller share its serial number, as GCP's local disks do.
    return f"{serial}_{namespace}" if serial and namespace not in ("", "1") else serial


def is_busy(device: str) -> bool:
    """This also sees a mount in another namespace, swap, and a partition that is in use."""
    try:
        os.close(os.open(device, os.O_RDONLY | os.O_EXCL))
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        return True
    return False


def _signatures(device: str) -> tuple[Json, ...]:
    found = json.loads(
        commands.run("wipefs", "--no-act", "--json", "--output=OFFSET,TYPE,LABEL,UUID", device).strip() or "{}"
    )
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
    if (folder / "partition").exists() or _attribute(folder, "ro") == "1" or _attribute(folder, "size") == "0":
        return replace(
            disk,
            unusable=(
                "it is a partition, and no whole disk"
                if (folder / "partition").exists()
                else "it is read-only or empty"
            ),
        )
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
    return (
        replace(disk, array_size=int(size[1]))
        if size
        else replace(disk, unusable="mdadm is missing, or cannot read its mark")
    )


def _model_of(device: str) -> str:
    return _attribute(BY_NUMBER / str(number_of(device)), "device/model")


def _check_stable(path: str, models: list[str]) -> None:
    stable = os.path.islink(path) and not path.startswith(UNSTABLE_LINKS)
    # A loop device is attached by a person, and has no other name.
    if not (stable or models or str(number_of(path)).startswith(LOOP)):
        raise NodeError(
            f"{path} is a kernel name, which may mean another disk after a reboot. Use its link in /dev/disk/by-id, or"
            " also give models"
        )


def _by_path(wish: Json, missing_ok: bool) -> dict[str, bool]:
    """Each device, and whether it was named by itself and not by a pattern."""
    found: dict[str, bool] = {}
    for pattern in wish["devices"]:
        named = not glob.has_magic(pattern)
        paths = [
            path
            for path in sorted(glob.glob(pattern))
            if number_of(path) and (named or not (BY_NUMBER / str(number_of(path)) / "partition").exists())
        ]
        paths = [path for path in paths if not wish["models"] or has_model(_model_of(path), wish["models"])]
        if named and not paths and not missing_ok:
            raise NodeError(f"{pattern} is no disk of this node{' with that model' if wish['models'] else ''}")
        for path in paths:
            _check_stable(path, wish["models"])
            found[os.path.realpath(path)] = named or found.get(os.path.realpath(path), False)
    return found


def _by_model(models: list[str]) -> dict[str, bool]:
    devices = {f"/dev/{folder.name}": _attribute(folder, "dev") for folder in sorted(Path("/sys/block").iterdir())}
    return {
        device: False
        for device, number in devices.items()
        if number_of(device) == number and has_model(_model_of(device), models)
    }


def find(wish: Json, missing_ok: bool = False) -> list[Disk]:
    devices = _by_path(wish, missing_ok) if wish["devices"] else _by_model(wish["models"])
    disks = {
        disk.number: replace(disk, named=named) for device, named in devices.items() for disk in [describe(device)]
    }
    return sorted(disks.values(), key=lambda disk: (disk.serial, disk.device))
