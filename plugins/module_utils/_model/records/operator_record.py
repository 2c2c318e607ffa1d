"""A node's annotation on what the GPU Operator does there. No I/O."""

from __future__ import annotations

from typing import TypedDict, Unpack, cast

from ..._base.types import Json
from ..kube.objects import annotations_of
from .versioned import Versioned, node_record, write_unless_empty

RECORD = "gpufleet/operator"


class OperatorRecord(Versioned, total=False):
    """Empty values are not stored."""

    # The parts whose change waits for maintenance: mig and sharing.
    waits: list[str]
    # The labels that ours replaced. None stands for one that was absent.
    replaced: dict[str, str | None]
    # Whether the label that holds the operator's driver back is ours.
    held: bool
    # An earlier release noted teardown's cordon here.
    cordoned: bool


class Changes(TypedDict, total=False):
    """An empty value removes its key."""

    waits: list[str] | None
    replaced: dict[str, str | None] | None
    held: bool
    cordoned: None


def read(node: Json) -> OperatorRecord:
    return cast(OperatorRecord, node_record(node, RECORD))


def noted(node: Json, **changes: Unpack[Changes]) -> dict[str, str | None]:
    """The annotations of a patch that makes these changes."""
    return {RECORD: write_unless_empty({**read(node), **changes})}


def is_noted(node: Json, **changes: Unpack[Changes]) -> bool:
    return noted(node, **changes)[RECORD] == annotations_of(node).get(RECORD)
