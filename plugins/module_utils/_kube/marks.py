"""A pool's labels and taints on one node, and the record of what they replaced. No I/O."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._common import POOL, FleetError, Json, write_record
from .objects import annotations_of, labels_of, name_of, node_record, taints_of
from .syntax import taint_slot, taint_text

RECORD = "gpufleet/marks"


@dataclass(frozen=True)
class Marks:
    """With no pool, it stands for a node that has none of our marks."""

    pool: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[Json] = field(default_factory=list)
    take_over: bool = False


def _merge(present: dict[str, str], wanted: dict[str, str], replaced: dict[str, str | None]) -> tuple[dict[str, str], dict[str, str | None]]:
    """The new values, and for each of our keys what it held before us: None where it was absent."""
    given_back = {key: earlier for key, earlier in replaced.items() if key not in wanted}
    values = {key: value for key, value in {**present, **given_back, **wanted}.items() if value is not None}
    # A key that had the wanted value already stays its owner's.
    ours = {key: replaced.get(key, present.get(key)) for key in wanted if key in replaced or present.get(key) != wanted[key]}
    return values, ours


def _refuse_overwrites(node: Json, what: str, present: dict[str, str], ours: dict[str, str | None], earlier: Json) -> None:
    for key in ours:
        if key in present and key not in earlier and key != POOL:
            raise FleetError(f"Node {name_of(node)} has the {what} {key} with another owner's value, {present[key]!r}. Use that value, or set take_over: true.")


def patch_for(node: Json, marks: Marks) -> Json | None:
    record = node_record(node, RECORD)
    present_taints = {taint_slot(taint): taint.get("value", "") for taint in taints_of(node)}
    wanted_labels = {**marks.labels, POOL: marks.pool} if marks.pool else {}
    labels, our_labels = _merge(labels_of(node), wanted_labels, record.get("labels", {}))
    taints, our_taints = _merge(present_taints, {taint_slot(taint): taint.get("value", "") for taint in marks.taints}, record.get("taints", {}))
    if not marks.take_over:
        _refuse_overwrites(node, "label", labels_of(node), our_labels, record.get("labels", {}))
        _refuse_overwrites(node, "taint", present_taints, our_taints, record.get("taints", {}))
    new_record = write_record({"pool": marks.pool, "labels": our_labels, "taints": our_taints}) if marks.pool else None
    if (labels, taints, new_record) == (labels_of(node), present_taints, annotations_of(node).get(RECORD)):
        return None

    untouched = {taint_slot(taint): taint for taint in taints_of(node) if taints.get(taint_slot(taint)) == taint.get("value", "")}
    entries = [untouched.get(slot) or dict(zip(("key", "effect", "value"), (*slot.split(":"), value), strict=True)) for slot, value in taints.items()]
    label_changes = {key: labels.get(key) for key in {*labels, *labels_of(node)} if labels.get(key) != labels_of(node).get(key)}
    return {"metadata": {"labels": label_changes, "annotations": {RECORD: new_record}}, "spec": {"taints": entries}}


def new_taints(node: Json, marks: Marks) -> list[Json]:
    present = {taint_text(taint) for taint in taints_of(node)}
    return [taint for taint in marks.taints if taint_text(taint) not in present]


def before_and_after(node: Json, patch: Json) -> tuple[Json, Json]:
    changes = patch["metadata"]["labels"]
    before = {"labels": {key: labels_of(node)[key] for key in changes if key in labels_of(node)}, "taints": [taint_text(taint) for taint in taints_of(node)]}
    after = {"labels": {key: value for key, value in changes.items() if value is not None}, "taints": [taint_text(taint) for taint in patch["spec"]["taints"]]}
    return before, after
