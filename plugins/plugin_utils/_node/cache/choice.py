"""Which disks the cache takes, and what it does with them. No I/O."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..common import Json, NodeError

if TYPE_CHECKING:
    from ....module_utils._model.node.cache import DesiredCache


LOCAL_MODELS = r"microsoft nvme direct disk( v\d+)?|amazon ec2 nvme instance storage|nvme card\d*"
PERSISTENT_MODELS = r"msft nvme accelerator.*|virtual disk|amazon elastic block store|nvme card-pd|persistentdisk"
# The marks of our layout, with its version. A file system gets its label only once it is complete.
ARRAY_HOST, ARRAY_NAME = "gpufleet", "cache-v1"
LABEL, UNFINISHED_LABEL = "gpufleet-v1", "gpufleet-new"
FILE_SYSTEMS = ("xfs", "ext4")


@dataclass(frozen=True)
class Disk:
    """A block device.

    `busy` is the kernel's word that something has it for itself. `named` means that the user gave its very path.
    `signatures` are as wipefs prints them.
    """

    device: str
    number: str
    model: str = ""
    serial: str = ""
    wwid: str = ""
    partitions: tuple[str, ...] = ()
    holders: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    signatures: tuple[Json, ...] = ()
    array_size: int = 0
    busy: bool = False
    unusable: str | None = None
    named: bool = False

    @property
    def name(self) -> str:
        return self.serial or self.device

    @property
    def title(self) -> str:
        return f"{self.serial} ({self.device})" if self.serial else self.device

    def _only_signature(self, kinds: tuple[str, ...], label: str) -> bool:
        # A firmware RAID's mark is a few bytes at the disk's end, which cached data can have by chance.
        certain = [entry for entry in self.signatures if not re.fullmatch(r"(?!linux)\w+_raid_member", entry["type"])]
        if self.partitions or len(certain) != 1:
            return False
        return certain[0]["type"] in kinds and bool(certain[0]["label"] == label)

    @property
    def mark(self) -> Json:
        """Our signature on it."""
        return next(entry for entry in self.signatures if entry["type"] in (*FILE_SYSTEMS, "linux_raid_member"))

    @property
    def is_member(self) -> bool:
        return self._only_signature(("linux_raid_member",), f"{ARRAY_HOST}:{ARRAY_NAME}")

    @property
    def has_cache(self) -> bool:
        return self._only_signature(FILE_SYSTEMS, LABEL)

    @property
    def is_ours(self) -> bool:
        return self.is_member or self.has_cache or self._only_signature(FILE_SYSTEMS, UNFINISHED_LABEL)


@dataclass
class Plan:
    """Either `keep` has the disks of a whole cache, or `build` has those of a new one."""

    keep: list[Disk] = field(default_factory=list)
    build: list[Disk] = field(default_factory=list)
    unused: list[Disk] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)


def plain(model: str) -> str:
    """A model's name, made comparable. Tools pad it, and some put underscores for its spaces."""
    return " ".join(model.replace("_", " ").lower().split())


def has_model(model: str, models: list[str]) -> bool:
    return plain(model) in map(plain, models) if models else bool(re.fullmatch(LOCAL_MODELS, plain(model)))


def content_of(disk: Disk) -> str | None:
    if disk.partitions:
        return f"it has the partitions {', '.join(disk.partitions)}"
    found = [entry["type"] + (f" '{entry['label']}'" if entry["label"] else "") for entry in disk.signatures]
    return f"it has a signature of {', '.join(dict.fromkeys(found))}" if found else None


def _blocker(disk: Disk) -> str | None:
    """Why a disk cannot be taken, even with its serial number in `erase`."""
    if re.fullmatch(PERSISTENT_MODELS, plain(disk.model)):
        return f"{disk.model} is a persistent disk"
    if disk.unusable or disk.is_ours:
        return disk.unusable
    if disk.mounts:
        return f"it is mounted at {disk.mounts[0]}"
    if disk.holders:
        return f"it is held by {disk.holders[0]}"
    return "it is in use" if disk.busy else None


def refusal(disk: Disk, erase: list[str], others: list[Disk]) -> str | None:
    """Why the cache cannot take a disk, if it cannot."""
    twins = [
        other
        for other in others
        if other.number != disk.number
        and (other.wwid, other.serial, other.model) == (disk.wwid, disk.serial, disk.model)
    ]
    if disk.wwid and twins:
        return f"it is a second path to {twins[0].device}"
    if blocker := _blocker(disk):
        return blocker
    content = None if disk.is_ours else content_of(disk)
    if not content:
        return None
    if not disk.serial or any(other.serial == disk.serial and other.number != disk.number for other in others):
        return f"{content}, and it has no unique serial number to list in erase"
    return None if disk.serial in erase else f"{content}; to erase it, list its serial number in erase"


def _caches(disks: list[Disk]) -> tuple[list[list[Disk]], int]:
    """The whole caches on the disks, and the size of the largest array that lacks a member."""
    arrays = defaultdict(list)
    for disk in (disk for disk in disks if disk.is_member):
        arrays[disk.mark["uuid"]].append(disk)
    whole = [members for members in arrays.values() if len(members) == members[0].array_size]
    broken = [members[0].array_size for members in arrays.values() if members not in whole]
    return whole + [[disk] for disk in disks if disk.has_cache], max(broken, default=0)


def decide(disks: list[Disk], desired: DesiredCache, awaited: Collection[str] = ()) -> Plan:
    """Which disks to keep or to build on. `awaited` are the disks that the node had, while they may only be late."""
    reasons = {disk.title: refusal(disk, desired["erase"], disks) for disk in disks}
    refused = {title: reason for title, reason in reasons.items() if reason}
    usable = [disk for disk in disks if disk.title not in refused]
    details = "".join(f". {title} is refused: {reason}" for title, reason in refused.items())
    whole, members = _caches(usable)
    if any(disk.named and disk.title in refused for disk in disks):
        raise NodeError(f"a disk listed in devices cannot be used{details}", refused=refused)
    if len(whole) > 1:
        raise NodeError(
            f"the disks hold {len(whole)} caches."
            " Remove them with state: absent, or list the disks of one cache in devices",
            refused=refused,
        )
    if whole:
        return Plan(keep=whole[0], unused=[disk for disk in usable if disk not in whole[0]], refused=refused)
    present = {disk.name for disk in usable}
    # After a deallocation every disk is another one.
    if (late := sorted(set(awaited) - present)) and present & set(awaited):
        raise NodeError(f"the disk {late[0]} has not reappeared yet{details}", refused=refused)
    if len(usable) < members:
        raise NodeError(
            f"the cache had {members} disks, and {len(usable)} are left{details}."
            " To build a smaller one, use state: absent first",
            refused=refused,
        )
    if desired["disks"] and len(usable) < desired["disks"]:
        raise NodeError(
            f"the node has {len(usable)} usable disks, and {desired['disks']} are expected{details}", refused=refused
        )
    if not usable:
        advice = (
            details or ". Only the local disks of Azure, AWS and GCP are taken by default: check models and devices"
        )
        raise NodeError(f"the node has no disk for the cache{advice}", refused=refused)
    return Plan(build=usable, refused=refused)
