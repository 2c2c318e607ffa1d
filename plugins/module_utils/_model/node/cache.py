"""A node's cache on its local disks: the desired state, the plan, and the job."""

from __future__ import annotations

from typing import Literal, NotRequired, TypedDict

FileSystem = Literal["xfs", "ext4"]
CacheStep = Literal["change", "guard", "restore", "forget"]


class DesiredCache(TypedDict):
    """A pool's `cache`, which the wire calls `wish`."""

    path: str
    devices: list[str]
    models: list[str]
    disks: int | None
    filesystem: FileSystem
    # Without this, a node that has no xfsprogs makes ext4.
    only_xfs: NotRequired[bool]
    # The serial numbers of disks that may be erased.
    erase: list[str]
    namespaces: list[str]
    state: Literal["present", "absent"]


class CachePlan(TypedDict):
    """What a change does or did to a node. A disk is named by its serial number, and `mounted` is the earlier state."""

    changed: bool
    mounted: bool
    disks: list[str]
    formatted: list[str]
    erased: list[str]
    # By disk, why it was not taken.
    refused: dict[str, str]
    # A removal has none of these.
    unused: NotRequired[list[str]]
    filesystem: NotRequired[str]
    warnings: NotRequired[list[str]]


class CacheJob(TypedDict):
    id: str
    work: Literal["cache"]
    # By default, change. Guard only locks the path, so that nothing is written to the disk below it.
    step: NotRequired[CacheStep]
    # For all steps but forget.
    wish: NotRequired[DesiredCache]
    # For restore: a disk that the node had, and lacks now, may only be late.
    patient: NotRequired[bool]


class CacheRecord(TypedDict, total=False):
    """The node's /var/lib/gpufleet/cache.json. The agent's ConfigMap has one for new nodes, with `wish` alone."""

    # What the node was last given, its usable disks at that time, and the mount that was made.
    wish: DesiredCache
    seen: list[str]
    mount: str
    # The caches that an unfinished change replaces. Their paths may still be mounted.
    earlier: list[DesiredCache]
    format: int
