"""From the instances that a GPU has to the ones that are wanted, destroying as few as possible. No I/O."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

from .common import NodeError

if TYPE_CHECKING:
    from ...module_utils._model.node.partition import MigRule


# A GPU instance's profile, and the slices of each of its compute instances, largest first.
Shape = tuple[str, tuple[int, ...]]


@dataclass(frozen=True)
class Profile:
    """A kind of GPU instance. A GPU takes at `most` so many, each of `size` memory units, at one of the `starts`."""

    name: str
    id: int
    slices: int
    most: int
    size: int
    starts: tuple[int, ...]


@dataclass(frozen=True)
class Instance:
    """A GPU instance, with the slices of each of its compute instances."""

    profile: Profile
    start: int
    computes: tuple[int, ...]
    in_use: bool = False

    @property
    def shape(self) -> Shape:
        return self.profile.name, self.computes

    @property
    def devices(self) -> list[str]:
        return [device_name(self.profile, slices) for slices in self.computes]

    def overlaps(self, other: Instance) -> bool:
        return self.start < other.start + other.profile.size and other.start < self.start + self.profile.size


@dataclass(frozen=True)
class Plan:
    destroy: tuple[Instance, ...] = ()
    create: tuple[Instance, ...] = ()


def device_name(profile: Profile, slices: int) -> str:
    return profile.name if slices == profile.slices else f"{slices}c.{profile.name}"


def layout_of(instances: Iterable[Instance]) -> dict[str, int]:
    return dict(sorted(Counter(name for instance in instances for name in instance.devices).items()))


def _passes_filter(text: str, device_id: int, subsystem_id: int) -> bool:
    try:
        return [int(part, 0) for part in text.split(":")] in ([device_id], [device_id, subsystem_id])
    except ValueError:
        return False


def rule_for(rules: list[MigRule], index: int, device_id: int, subsystem_id: int) -> MigRule | None:
    """A GPU's rule. As in mig-parted, the last rule that matches wins."""
    for rule in reversed(rules):
        filtered_out = rule["filters"] and not any(
            _passes_filter(text, device_id, subsystem_id) for text in rule["filters"]
        )
        if not filtered_out and (rule["devices"] == "all" or index in rule["devices"]):
            return rule
    return None


def _abilities(profiles: Mapping[str, Profile]) -> str:
    slices = max(profile.slices for profile in profiles.values())
    units = max(profile.size for profile in profiles.values())
    offers = ", ".join(
        f"{p.most} x {p.name} ({p.size})" for p in sorted(profiles.values(), key=lambda p: (p.slices, p.name))
    )
    return (
        f"It has {slices} compute slices and {units} memory units."
        f" Its profiles, each with its maximum count and its size in memory units: {offers}"
    )


def _shapes(layout: Mapping[str, int], profiles: Mapping[str, Profile]) -> list[Shape]:
    parts: dict[str, list[int]] = {}
    for name, count in layout.items():
        prefix = re.match(r"(\d+)c\.", name)
        profile = profiles.get(name[prefix.end() :] if prefix else name)
        if not profile or (prefix and not 0 < int(prefix[1]) <= profile.slices):
            raise NodeError(f"it has no profile {name}. {_abilities(profiles)}")
        parts.setdefault(profile.name, []).extend([int(prefix[1]) if prefix else profile.slices] * min(count, 64))
    shapes = []
    for name, sizes in parts.items():
        # Compute instances share a GPU instance while they fit in it.
        groups: list[list[int]] = []
        for size in sorted(sizes, reverse=True):
            group = next((group for group in groups if sum(group) + size <= profiles[name].slices), None)
            if group is None:
                groups.append([size])
            else:
                group.append(size)
        shapes += [(name, tuple(group)) for group in groups]
    return shapes


def _place(
    missing: list[Shape], taken: tuple[Instance, ...], profiles: Mapping[str, Profile]
) -> tuple[Instance, ...] | None:
    if not missing:
        return ()
    name, computes = missing[0]
    for start in profiles[name].starts:
        instance = Instance(profiles[name], start, computes)
        if not any(map(instance.overlaps, taken)):
            rest = _place(missing[1:], (*taken, instance), profiles)
            if rest is not None:
                return (instance, *rest)
    return None


def _within_limits(shapes: list[Shape], profiles: Mapping[str, Profile]) -> bool:
    counts = Counter(name for name, __ in shapes)
    slices = sum(profiles[name].slices * count for name, count in counts.items())
    if slices > max(profile.slices for profile in profiles.values()):
        return False
    return all(count <= profiles[name].most for name, count in counts.items())


def solve(present: list[Instance], layout: Mapping[str, int], profiles: Mapping[str, Profile]) -> Plan:
    shapes = sorted(_shapes(layout, profiles), key=lambda shape: -profiles[shape[0]].size)
    wanted = " + ".join(f"{count} x {name}" for name, count in layout.items())
    if not _within_limits(shapes, profiles) or _place(shapes, (), profiles) is None:
        raise NodeError(f"{wanted} does not fit. {_abilities(profiles)}")
    busy = tuple(instance for instance in present if instance.in_use)
    free = [instance for instance in present if not instance.in_use]
    for count in range(len(free), -1, -1):
        for spared in combinations(free, count):
            kept = busy + spared
            kept_shapes = Counter(instance.shape for instance in kept)
            if kept_shapes - Counter(shapes):
                continue
            missing = Counter(shapes) - kept_shapes
            created = _place(list(missing.elements()), kept, profiles)
            if created is not None:
                return Plan(tuple(instance for instance in present if instance not in kept), created)
    in_the_way = ", ".join(f"{instance.profile.name} at {instance.start}" for instance in busy)
    raise NodeError(
        f"{wanted or 'an empty GPU'} would replace a MIG instance that is in use ({in_the_way})."
        " End its processes first",
        busy=True,
    )
