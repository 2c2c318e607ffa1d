"""What the capabilities' parts of teardown are given, and what they report. No I/O."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from .._base.types import Json
from . import object_predictions, predictions
from .consent import Kept
from .kube.documents import title
from .kube.objects import name_of
from .predictions import Change, Disruption, Effect


@dataclass(frozen=True)
class Removal:
    """One thing that goes: as a line of the module's `removed`, and as a change in the plan."""

    line: str
    change: Change

    @classmethod
    def of_object(cls, item: Json) -> Removal:
        return cls(title(item), object_predictions.removal(item))

    @classmethod
    def of_part(cls, line: str, kind: str, name: str, part: str) -> Removal:
        """A part of an object that stays."""
        return cls(line, predictions.change("change", "cluster", kind, name, [f"remove {part}"]))

    @classmethod
    def on_node(cls, what: str, node: str, line: str | None = None, parts: Sequence[str] = ()) -> Removal:
        return cls(line or f"{what} on {node}", predictions.on_node(what, node, parts, "remove"))


@dataclass
class Report:
    """What one part of teardown has removed or would remove, and what it keeps."""

    removed: list[Removal] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    disruptions: list[Disruption] = field(default_factory=list)

    def add(self, other: Report) -> None:
        self.removed += other.removed
        self.kept += other.kept
        self.warnings += other.warnings
        self.disruptions += other.disruptions


@dataclass(frozen=True)
class Member:
    """A node of a pool that is torn down."""

    node: Json
    pool: str
    # Whether the pool's name is in gpufleet_teardown_confirm.
    is_confirmed: bool
    # The agent's pod. None where none answers.
    agent: Json | None
    # The description's.
    cache_path: str | None
    # The cache claims of every pool, since a pod may still mount the one from before its pool was renamed.
    cache_claims: Collection[str]

    @property
    def name(self) -> str:
        return name_of(self.node)


@dataclass(frozen=True)
class Belonging:
    """One thing of ours on a node."""

    what: str
    # Whether its removal would hurt a job that lands meanwhile, so that the node is cordoned for it.
    is_disruptive: bool = False
    needs_confirmation: bool = False
    # Why it cannot go now.
    obstacle: str | None = None
    is_cache: bool = False
    # What its removal destroys, such as disks by their serial numbers.
    losses: Mapping[Effect, Sequence[str]] = field(default_factory=dict)
    # Its packages or files.
    parts: Sequence[str] = ()

    @property
    def title(self) -> str:
        return f"{self.what} ({', '.join(self.parts)})" if self.parts else self.what
