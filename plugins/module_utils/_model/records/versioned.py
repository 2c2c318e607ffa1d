"""Reading and writing stored records, each of which has a format version.

A record stays the dict that was stored, so a key that this release does not know survives a rewrite.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import NotRequired, TypedDict

from ..._base.errors import FleetError
from ..._base.types import Json
from ..kube.objects import annotations_of, name_of

FORMAT = 1


class Versioned(TypedDict):
    """The base of every stored record. `write_record` adds the version."""

    format: NotRequired[int]


def read_record(text: str | bytes, where: str) -> Mapping[str, object]:
    """What an earlier run stored. A format from a later release is refused, so that nothing in it is lost."""
    try:
        record: Mapping[str, object] = json.loads(text)
        version = record["format"]
    except (ValueError, TypeError, KeyError) as error:
        raise FleetError(f"{where} is damaged. Restore it, or remove it.") from error
    if version != FORMAT:
        raise FleetError(f"{where} has format {version}, which this release cannot read. Upgrade gpufleet.cluster.")
    return record


def write_record(record: Mapping[str, object]) -> str:
    return json.dumps({**record, "format": FORMAT}, sort_keys=True, separators=(",", ":"))


def write_unless_empty(record: Mapping[str, object]) -> str | None:
    """The record's text without its empty values. None, which removes an annotation, if nothing is left."""
    filled = {key: value for key, value in record.items() if value and key != "format"}
    return write_record(filled) if filled else None


def node_record(node: Json, annotation: str) -> Mapping[str, object]:
    """The record in one of a node's annotations. Empty if there is none."""
    text = annotations_of(node).get(annotation)
    return read_record(text, f"The annotation {annotation} of node {name_of(node)}") if text else {}
