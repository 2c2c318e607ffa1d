"""Reading and writing stored records, each of which has a format version."""

from __future__ import annotations

import json

from ..._base.errors import FleetError
from ..._base.types import Json
from ..kube.objects import annotations_of, name_of


def read_record(text: str | bytes, where: str) -> Json:
    """What an earlier run stored. A format from a later release is refused, so that nothing in it is lost."""
    try:
        record: Json = json.loads(text)
        version = record["format"]
    except (ValueError, TypeError, KeyError) as error:
        raise FleetError(f"{where} is damaged. Restore it, or remove it.") from error
    if version != 1:
        raise FleetError(f"{where} has format {version}, which this release cannot read. Upgrade gpufleet.cluster.")
    return record


def write_record(record: Json) -> str:
    return json.dumps({**record, "format": 1}, sort_keys=True, separators=(",", ":"))


def node_record(node: Json, annotation: str) -> Json:
    text = annotations_of(node).get(annotation)
    return read_record(text, f"The annotation {annotation} of node {name_of(node)}") if text else {}
