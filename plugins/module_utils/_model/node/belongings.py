"""What teardown finds of ours on a node."""

from __future__ import annotations

from typing import NotRequired, TypedDict

from .power import OwnPowerLimit


class BelongingsRequest(TypedDict):
    cache_path: str | None


class OwnLayout(TypedDict):
    """Whether the MIG layout differs from the one that our first change replaced, and what blocks the way back."""

    layout: bool
    layout_obstacle: str | None
    # The profiles that the way back takes off its GPUs. The agent of an earlier release does not say.
    lost_profiles: NotRequired[list[str]]


class Belongings(OwnLayout):
    # The cache's path.
    cache: str | None
    # The serial numbers of the disks that its removal erases.
    cache_disks: NotRequired[list[str]]
    # The packages that we hold.
    holds: list[str]
    # The runtime's files that can be put back, and those that someone has edited since.
    settings: list[str]
    edited: list[str]
    power_limit: NotRequired[OwnPowerLimit | None]
    # Our records and folders.
    files: list[str]
