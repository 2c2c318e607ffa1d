"""A pool's labels and taints on one node, and the record of what they replaced. No I/O."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._base.errors import FleetError
from ..._base.syntax import taint_slot, taint_text
from ..._base.types import Json
from ..kube import impact
from ..kube.objects import annotations_of, labels_of, name_of, taints_of
from ..names import POOL
from .versioned import node_record, write_record

RECORD = "gpufleet/marks"


@dataclass(frozen=True)
class Marks:
    """With no pool, it stands for a node that has none of our marks.

    The `deferred` label keys and taint slots stay as they are on the node, since their change would end a pod.
    """

    pool: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[Json] = field(default_factory=list)
    take_over: bool = False
    deferred_labels: frozenset[str] = frozenset()
    deferred_taints: frozenset[str] = frozenset()


def _merge(
    present: dict[str, str], wanted: dict[str, str], replaced: dict[str, str | None], deferred: frozenset[str]
) -> tuple[dict[str, str], dict[str, str | None]]:
    """The new values, and for each of our keys what it held before us: None where it was absent."""
    wanted = {key: value for key, value in wanted.items() if key not in deferred}
    given_back = {key: earlier for key, earlier in replaced.items() if key not in wanted and key not in deferred}
    values = {key: value for key, value in {**present, **given_back, **wanted}.items() if value is not None}
    # A key that had the wanted value already stays its owner's.
    ours = {
        key: replaced.get(key, present.get(key)) for key in wanted if key in replaced or present.get(key) != wanted[key]
    }
    return values, ours | {key: earlier for key, earlier in replaced.items() if key in deferred}


def _refuse_overwrites(
    node: Json, what: str, present: dict[str, str], ours: dict[str, str | None], earlier: Json
) -> None:
    for key in ours:
        if key in present and key not in earlier and key != POOL:
            raise FleetError(
                f"Node {name_of(node)} has the {what} {key} with another owner's value, {present[key]!r}. Use that"
                " value, or set take_over: true."
            )


def patch_for(node: Json, marks: Marks) -> Json | None:
    record = node_record(node, RECORD)
    present_taints = {taint_slot(taint): taint.get("value", "") for taint in taints_of(node)}
    wanted_labels = {**marks.labels, POOL: marks.pool} if marks.pool else {}
    labels, our_labels = _merge(labels_of(node), wanted_labels, record.get("labels", {}), marks.deferred_labels)
    wanted_taints = {taint_slot(taint): taint.get("value", "") for taint in marks.taints}
    taints, our_taints = _merge(present_taints, wanted_taints, record.get("taints", {}), marks.deferred_taints)
    if not marks.take_over:
        _refuse_overwrites(node, "label", labels_of(node), our_labels, record.get("labels", {}))
        _refuse_overwrites(node, "taint", present_taints, our_taints, record.get("taints", {}))
    waiting = {"deferred_labels": sorted(marks.deferred_labels)} if marks.deferred_labels else {}
    new_record = (
        write_record({"pool": marks.pool, "labels": our_labels, "taints": our_taints, **waiting})
        if marks.pool
        else None
    )
    if (labels, taints, new_record) == (labels_of(node), present_taints, annotations_of(node).get(RECORD)):
        return None

    untouched = {
        taint_slot(taint): taint for taint in taints_of(node) if taints.get(taint_slot(taint)) == taint.get("value", "")
    }
    entries = [
        untouched.get(slot) or dict(zip(("key", "effect", "value"), (*slot.split(":"), value), strict=True))
        for slot, value in taints.items()
    ]
    label_changes = {
        key: labels.get(key) for key in {*labels, *labels_of(node)} if labels.get(key) != labels_of(node).get(key)
    }
    return {"metadata": {"labels": label_changes, "annotations": {RECORD: new_record}}, "spec": {"taints": entries}}


def marked(node: Json, marks: Marks) -> Json:
    """The node with the labels and taints that it would have."""
    patch = patch_for(node, marks)
    return impact.with_marks(node, patch["metadata"]["labels"], patch["spec"]["taints"]) if patch else node


def deferred_labels(node: Json) -> list[str]:
    """The keys whose change waits for the upgrade playbook."""
    return list(node_record(node, RECORD).get("deferred_labels", []))


def new_taints(node: Json, marks: Marks) -> list[Json]:
    present = {taint_text(taint) for taint in taints_of(node)}
    return [taint for taint in marks.taints if taint_text(taint) not in present]


def before_and_after(node: Json, patch: Json) -> tuple[Json, Json]:
    changes = patch["metadata"]["labels"]
    before = {
        "labels": {key: labels_of(node)[key] for key in changes if key in labels_of(node)},
        "taints": [taint_text(taint) for taint in taints_of(node)],
    }
    after = {
        "labels": {key: value for key, value in changes.items() if value is not None},
        "taints": [taint_text(taint) for taint in patch["spec"]["taints"]],
    }
    return before, after
