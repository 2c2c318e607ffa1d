"""The Pod Security level that one of our two namespaces had, where someone else made it. No I/O."""

from __future__ import annotations

from typing import cast

from ..._base.types import Json
from ..kube.objects import annotations_of, labels_of, name_of
from ..names import MONITORING_NAMESPACE, SYSTEM_NAMESPACE
from .versioned import Versioned, read_record, write_record

LEVEL = "pod-security.kubernetes.io/enforce"
RECORD = "gpufleet/replaced"


class NamespaceRecord(Versioned):
    # The labels that ours replaced.
    values: dict[str, str]


def read(namespace: Json) -> NamespaceRecord | None:
    text = annotations_of(namespace).get(RECORD)
    if not text:
        return None
    return cast(NamespaceRecord, read_record(text, f"The annotation {RECORD} of namespace {name_of(namespace)}"))


def replaced(namespace: Json) -> str | None:
    """The level that ours replaced."""
    record = read(namespace)
    return str(record["values"][LEVEL]) if record else None


def noting(wanted: Json, live: Json) -> Json:
    """`wanted`, with a record of the level that it replaces. Ours never changes, so any other is its owner's."""
    ours, present = labels_of(wanted).get(LEVEL), labels_of(live).get(LEVEL)
    if not ours or name_of(wanted) not in (SYSTEM_NAMESPACE, MONITORING_NAMESPACE):
        return wanted
    earlier = replaced(live) if present in (None, ours) else present
    if not earlier:
        return wanted
    record = NamespaceRecord(values={LEVEL: earlier})
    annotations = {**annotations_of(wanted), RECORD: write_record(record)}
    return {**wanted, "metadata": {**wanted["metadata"], "annotations": annotations}}
