"""What the capabilities' parts of teardown are given, and what they report. No I/O."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from .._base.types import Json
from .consent import Kept
from .kube.objects import name_of


@dataclass
class Report:
    """What one part of teardown has removed or would remove, and what it keeps."""

    removed: list[str] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, other: Report) -> None:
        self.removed += other.removed
        self.kept += other.kept
        self.warnings += other.warnings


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

    title: str
    # Whether its removal would hurt a job that lands meanwhile, so that the node is cordoned for it.
    is_disruptive: bool = False
    needs_confirmation: bool = False
    # Why it cannot go now.
    obstacle: str | None = None
    is_cache: bool = False
