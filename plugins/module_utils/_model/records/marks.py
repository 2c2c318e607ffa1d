"""A pool's labels and taints on one node, and the record of what they replaced. No I/O."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NotRequired, TypedDict, cast

from ..._base.errors import FleetError
from ..._base.syntax import taint_slot, taint_text
from ..._base.types import Json
from ..kube import impact
from ..kube.objects import annotations_of, labels_of, name_of, taints_of
from ..names import POOL
from .versioned import Versioned, node_record, write_record

RECORD = "gpufleet/marks"

# For each key of ours, the value that it had before us: None where it was absent.
Replaced = dict[str, str | None]


class MarksRecord(Versioned):
    pool: str
    labels: Replaced
    # By key and effect.
    taints: Replaced
    deferred_labels: NotRequired[list[str]]


class DiffSide(TypedDict):
    """The labels that a patch changes and all taints of the node, before or after the patch."""

    labels: dict[str, str]
    taints: list[str]


@dataclass(frozen=True)
class Marks:
    """The labels and taints that a node is to have from us. With no pool, it is to have none.

    The `deferred` label keys and taint slots stay as they are on the node, since their change would end a pod.
    """

    pool: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[Json] = field(default_factory=list)
    take_over: bool = False
    deferred_labels: frozenset[str] = frozenset()
    deferred_taints: frozenset[str] = frozenset()


def read(node: Json) -> MarksRecord | None:
    return cast(MarksRecord, node_record(node, RECORD)) or None


def replaced(node: Json) -> tuple[Replaced, Replaced]:
    """Our labels and our taints on the node, with the values that they replaced."""
    record = read(node)
    if not record:
        return {}, {}
    return record.get("labels", {}), record.get("taints", {})


def _merge(
    present: dict[str, str], wanted: dict[str, str], earlier: Replaced, deferred: frozenset[str]
) -> tuple[dict[str, str], Replaced]:
    """The new values, and the keys that are then ours. `earlier` has those that are ours so far."""
    wanted = {key: value for key, value in wanted.items() if key not in deferred}
    given_back = {key: value for key, value in earlier.items() if key not in wanted and key not in deferred}
    values = {key: value for key, value in {**present, **given_back, **wanted}.items() if value is not None}
    # A key that had the wanted value already stays its owner's.
    our_keys = [key for key in wanted if key in earlier or present.get(key) != wanted[key]]
    ours = {key: earlier.get(key, present.get(key)) for key in our_keys}
    return values, ours | {key: value for key, value in earlier.items() if key in deferred}


def _refuse_overwrites(node: Json, what: str, present: dict[str, str], ours: Replaced, earlier: Replaced) -> None:
    for key in ours:
        if key in present and key not in earlier and key != POOL:
            raise FleetError(
                f"Node {name_of(node)} has the {what} {key} with another owner's value, {present[key]!r}. "
                "Use that value, or set take_over: true."
            )


def _record_text(marks: Marks, our_labels: Replaced, our_taints: Replaced) -> str | None:
    if not marks.pool:
        return None
    record = MarksRecord(pool=marks.pool, labels=our_labels, taints=our_taints)
    if marks.deferred_labels:
        record["deferred_labels"] = sorted(marks.deferred_labels)
    return write_record(record)


def _values_by_slot(taints: list[Json]) -> dict[str, str]:
    return {taint_slot(taint): taint.get("value", "") for taint in taints}


def _taint_list(node: Json, values: dict[str, str]) -> list[Json]:
    """The node's new `spec.taints`. A taint that does not change keeps its other fields, such as its time."""
    unchanged = {
        taint_slot(taint): taint for taint in taints_of(node) if values.get(taint_slot(taint)) == taint.get("value", "")
    }

    def new_taint(slot: str) -> Json:
        key, effect = slot.split(":")
        return {"key": key, "effect": effect, "value": values[slot]}

    return [unchanged.get(slot) or new_taint(slot) for slot in values]


def patch_for(node: Json, marks: Marks) -> Json | None:
    """The patch that gives the node these marks, and puts back what our other ones replaced."""
    earlier_labels, earlier_taints = replaced(node)
    present_labels, present_taints = labels_of(node), _values_by_slot(taints_of(node))
    wanted_labels = {**marks.labels, POOL: marks.pool} if marks.pool else {}
    labels, our_labels = _merge(present_labels, wanted_labels, earlier_labels, marks.deferred_labels)
    taints, our_taints = _merge(present_taints, _values_by_slot(marks.taints), earlier_taints, marks.deferred_taints)
    if not marks.take_over:
        _refuse_overwrites(node, "label", present_labels, our_labels, earlier_labels)
        _refuse_overwrites(node, "taint", present_taints, our_taints, earlier_taints)

    text = _record_text(marks, our_labels, our_taints)
    if (labels, taints, text) == (present_labels, present_taints, annotations_of(node).get(RECORD)):
        return None
    changed_keys = [key for key in {*labels, *present_labels} if labels.get(key) != present_labels.get(key)]
    return {
        "metadata": {"labels": {key: labels.get(key) for key in changed_keys}, "annotations": {RECORD: text}},
        "spec": {"taints": _taint_list(node, taints)},
    }


def marked(node: Json, marks: Marks) -> Json:
    """The node with the labels and taints that it would have."""
    patch = patch_for(node, marks)
    return impact.with_marks(node, patch["metadata"]["labels"], patch["spec"]["taints"]) if patch else node


def deferred_labels(node: Json) -> list[str]:
    """The keys whose change waits for the upgrade playbook."""
    record = read(node)
    return list(record.get("deferred_labels", [])) if record else []


def new_taints(node: Json, marks: Marks) -> list[Json]:
    present = {taint_text(taint) for taint in taints_of(node)}
    return [taint for taint in marks.taints if taint_text(taint) not in present]


def before_and_after(node: Json, patch: Json) -> tuple[DiffSide, DiffSide]:
    """The two sides of the patch's diff."""
    changes = patch["metadata"]["labels"]
    before: DiffSide = {
        "labels": {key: labels_of(node)[key] for key in changes if key in labels_of(node)},
        "taints": [taint_text(taint) for taint in taints_of(node)],
    }
    after: DiffSide = {
        "labels": {key: value for key, value in changes.items() if value is not None},
        "taints": [taint_text(taint) for taint in patch["spec"]["taints"]],
    }
    return before, after
