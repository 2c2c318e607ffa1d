"""A node's annotation on what the GPU Operator does there. No I/O."""

from __future__ import annotations

from ..._base.types import Json
from ..kube.objects import annotations_of
from .versioned import node_record, write_record

# On a node: what waits for maintenance, the labels that ours replaced, and whether the skip label is ours.
RECORD = "gpufleet/operator"


def noted(node: Json, **changes: object) -> Json:
    """The annotations of a patch."""
    record = {
        key: value for key, value in {**node_record(node, RECORD), **changes}.items() if value and key != "format"
    }
    return {RECORD: write_record(record) if record else None}


def is_noted(node: Json, **changes: object) -> bool:
    return bool(noted(node, **changes)[RECORD] == annotations_of(node).get(RECORD))
