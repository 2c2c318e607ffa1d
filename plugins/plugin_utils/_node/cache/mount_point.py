"""The cache's path: mounted, with a folder for each namespace, and locked while it is not.

It is in no fstab and no unit, so a missing disk cannot stop the boot, and systemd is never reloaded.
"""

from __future__ import annotations

import array
import contextlib
import fcntl
import os
import struct
from pathlib import Path

from .. import commands
from ..common import NodeError
from . import disks

GET_FLAGS, SET_FLAGS, IMMUTABLE = 0x80086601, 0x40086602, 0x10
FOLDERS = "namespaces"
# rwx for the owner, the group and others: the pods of a namespace may run as different users.
SHARED = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", tag, 7, 0xFFFFFFFF) for tag in (0x01, 0x04, 0x20))


def mounted_at(path: str) -> disks.Mount | None:
    real_path = os.path.realpath(path)
    return next((mount for mount in reversed(disks.mounts()) if mount["path"] == real_path), None)


def check_free(path: str) -> None:
    if mount := mounted_at(path):
        raise NodeError(f"another file system ({mount['type']}) is mounted at {path}. Choose another path")
    if os.path.lexists(path) and (not os.path.isdir(path) or os.listdir(path)):
        raise NodeError(
            f"{path} is not an empty directory, and the cache would hide its contents."
            " Move them, or choose another path"
        )


def _set_immutable(path: str, wanted: bool, dry_run: bool = False) -> bool:
    """Sets a folder's immutable flag, and returns whether that is a change."""
    flags = array.array("i", [0, 0])
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.ioctl(descriptor, GET_FLAGS, flags)
        changed = bool(flags[0] & IMMUTABLE) != wanted
        if changed and not dry_run:
            flags[0] ^= IMMUTABLE
            fcntl.ioctl(descriptor, SET_FLAGS, flags)
    finally:
        os.close(descriptor)
    return changed


def lock(path: str) -> None:
    """Makes the folder immutable. Not even root can then write to the disk below it, also after a reboot."""
    Path(path).mkdir(parents=True, exist_ok=True)
    try:
        _set_immutable(path, True)
    except OSError as error:
        raise NodeError(
            f"{path} cannot be made immutable ({error.strerror}),"
            " so pods could fill the underlying disk while the cache is not mounted."
            " Choose another path"
        ) from None


def is_locked(path: str) -> bool:
    with contextlib.suppress(OSError):
        return not mounted_at(path) and not os.listdir(path) and _set_immutable(path, False, dry_run=True)
    return False


def remove(path: str) -> None:
    """Removes the folder if it is locked. Any other is not ours."""
    if is_locked(path):
        _set_immutable(path, False)
        os.rmdir(path)


def mount(device: str, kind: str, path: str) -> None:
    try:
        commands.run("mount", f"--types={kind}", "--options=noatime,nosuid,nodev", device, path)
    except NodeError as error:
        raise NodeError(f"{error}. Look at dmesg. To rebuild the cache, first erase it with state: absent") from None


def missing_folders(path: str, namespaces: list[str]) -> list[str]:
    return [name for name in namespaces if not os.path.isdir(Path(path, FOLDERS, name))]


def make_folders(path: str, namespaces: list[str]) -> None:
    # Only root, and so the kubelet, gets through to the folders.
    Path(path, FOLDERS).mkdir(0o700, exist_ok=True)
    for name in missing_folders(path, namespaces):
        # A pod starts as soon as the folder has its name.
        draft = Path(path, FOLDERS, f".{name}")
        draft.mkdir(exist_ok=True)
        draft.chmod(0o777)
        os.setxattr(draft, "system.posix_acl_default", SHARED)
        draft.rename(draft.with_name(name))
