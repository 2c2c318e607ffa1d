"""Which GPUs came, went, moved or changed since the baseline. A GPU is its serial, or else its UUID. No I/O."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Literal

from ..report.document import GpuChange, GpuFacts
from .snapshot import Snapshot

Setting = Literal["uuid", "vbios", "power_limit_w", "ecc_mode"]
SETTINGS: dict[Setting, str] = {"uuid": "UUID", "vbios": "VBIOS", "power_limit_w": "power limit", "ecc_mode": "ECC"}
Pair = tuple[GpuFacts, GpuFacts]


def _name(gpu: GpuFacts) -> str | None:
    return gpu["serial"] or gpu["uuid"]


def _title(gpu: GpuFacts) -> str:
    return f"GPU {_name(gpu)}" if gpu["index"] is None else f"GPU {gpu['index']} ({_name(gpu)})"


def _may_be_one(before: GpuFacts, after: GpuFacts) -> bool:
    return not before["serial"] or not after["serial"] or before["serial"] == after["serial"]


class Unpaired:
    """The GPUs of the two reports that have no counterpart yet."""

    def __init__(self, before: list[GpuFacts], after: list[GpuFacts]) -> None:
        self.before = before
        self.after = after

    def take(self, key: Callable[[GpuFacts], Hashable], fits: Callable[[GpuFacts, GpuFacts], bool]) -> list[Pair]:
        """Takes out the pairs that are alone with their key. The GPUs of one board can share a serial."""
        groups: dict[Hashable, tuple[list[GpuFacts], list[GpuFacts]]] = defaultdict(lambda: ([], []))
        for side, gpus in enumerate((self.before, self.after)):
            for gpu in gpus:
                groups[key(gpu)][side].append(gpu)
        groups.pop(None, None)
        pairs = [(old[0], new[0]) for old, new in groups.values() if len(old) == len(new) == 1 and fits(old[0], new[0])]
        taken = {id(gpu) for pair in pairs for gpu in pair}
        self.before = [gpu for gpu in self.before if id(gpu) not in taken]
        self.after = [gpu for gpu in self.after if id(gpu) not in taken]
        return pairs


def _shown(setting: Setting, gpu: GpuFacts) -> str:
    return f"{gpu['power_limit_w']:g} W" if setting == "power_limit_w" else str(gpu[setting])


def _of_pair(before: GpuFacts, after: GpuFacts) -> Iterator[GpuChange]:
    differences = [
        f"{name} {_shown(setting, before)} to {_shown(setting, after)}"
        for setting, name in SETTINGS.items()
        if before[setting] and after[setting] and before[setting] != after[setting]
    ]
    node = after["node"]
    if before["node"] != node:
        message = ", ".join([f"{_title(after)} came from {before['node']}", *differences])
        yield GpuChange(change="moved", node=node, before=before, after=after, message=message)
    elif differences:
        message = f"{_title(after)} changed: {', '.join(differences)}"
        yield GpuChange(change="changed", node=node, before=before, after=after, message=message)


def _is_sure_to_lack(gpu: GpuFacts, own: Snapshot, other: Snapshot) -> bool:
    """Whether the `other` report would have listed a GPU of the `own`, had it been there."""
    node = gpu["node"]
    if node not in other.pools:
        return other.covers(node, own.pools.get(node))
    rows = other.gpus.get(node, [])
    if not all(map(_name, rows)):
        return False
    # An exporter may leave a GPU out.
    return other.has_read(node) or len(rows) >= len(own.gpus[node])


def _named(report: Snapshot) -> list[GpuFacts]:
    return [gpu for gpus in report.gpus.values() for gpu in gpus if _name(gpu)]


def compare(before: Snapshot, now: Snapshot) -> list[GpuChange]:
    known = Unpaired(_named(before), _named(now))
    pairs = [
        *known.take(lambda gpu: (gpu["node"], gpu["serial"], gpu["uuid"]), _may_be_one),
        *known.take(lambda gpu: gpu["uuid"], _may_be_one),
        *known.take(lambda gpu: gpu["serial"], _may_be_one),
    ]
    changes = [change for pair in pairs for change in _of_pair(*pair)]

    rest = Unpaired(
        [gpu for gpu in known.before if _is_sure_to_lack(gpu, before, now)],
        [gpu for gpu in known.after if _is_sure_to_lack(gpu, now, before)],
    )
    for old, new in rest.take(lambda gpu: (gpu["node"], gpu["index"]), lambda __, new: new["index"] is not None):
        message = f"{_title(old)} was replaced by {_name(new)}"
        changes.append(GpuChange(change="replaced", node=new["node"], before=old, after=new, message=message))
    for old in rest.before:
        message = f"{_title(old)} is gone"
        changes.append(GpuChange(change="removed", node=old["node"], before=old, after=None, message=message))
    for new in rest.after:
        message = f"{_title(new)} is new"
        changes.append(GpuChange(change="added", node=new["node"], before=None, after=new, message=message))
    return changes
