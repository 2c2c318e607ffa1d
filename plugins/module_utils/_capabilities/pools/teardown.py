"""The pools' part of teardown: our labels, taints and annotations come off the Node objects."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from ..._base import reports
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube import dra
from ..._clients.kube.client import ApiError, Client
from ..._model import predictions
from ..._model.azure.identity import PREVIOUS_IMAGE
from ..._model.consent import Kept
from ..._model.kube import impact
from ..._model.kube.objects import annotations_of, holds_gpu, is_cordoned, labels_of, name_of
from ..._model.names import PAUSED, SETUP
from ..._model.records import driver_record, maintenance_record, marks
from ..._model.teardown import Removal, Report
from . import converge

# The state that we keep on a Node, beside its pool's marks.
LABELS = (SETUP, PAUSED)
ANNOTATIONS = (SETUP, maintenance_record.MAINTENANCE, driver_record.DRIVER, PREVIOUS_IMAGE)


def has_our_state(node: Json) -> bool:
    return bool(set(LABELS) & set(labels_of(node)) or set(ANNOTATIONS) & set(annotations_of(node)))


def impact_of_unmarking(node: Json, pods: list[Json], templates: Mapping[str, Json]) -> impact.Impact:
    """What the node's GPU pods would suffer without our labels and taints."""
    return impact.of_node_change(node, marks.marked(node, marks.Marks()), filter(holds_gpu, pods), templates)


def _stays_cordoned(node: Json) -> bool:
    """A node that failed its maintenance, or is quarantined, stays cordoned: teardown does not mend its fault."""
    return is_cordoned(node) and (maintenance_record.is_touched(node) or maintenance_record.is_quarantined(node))


def _cordon_warning(node: Json) -> str:
    if quarantine := maintenance_record.quarantine_of(node):
        why = reports.printable(quarantine["reason"] or "no reason was given", 200)
        return f"{name_of(node)} stays cordoned, since it is quarantined: {why}. Uncordon it once it is repaired."
    maintenance = maintenance_record.read(node)
    cause = maintenance["failure"] if maintenance and "failure" in maintenance else "it was cut off"
    if maintenance_record.is_rejected(node):
        return f"{name_of(node)} stays cordoned, since it failed acceptance: {cause}. Uncordon it once it is repaired."
    return f"{name_of(node)} stays cordoned, since its maintenance did not finish: {cause}."


def _without_our_state(node: Json) -> Json | None:
    if not has_our_state(node):
        return None
    lifted = maintenance_record.remove(node, keep_cordon=_stays_cordoned(node)) or {
        "metadata": {"annotations": {}},
        "spec": {},
    }
    annotations = {**lifted["metadata"]["annotations"], **dict.fromkeys(ANNOTATIONS)}
    return {"metadata": {"labels": dict.fromkeys(LABELS), "annotations": annotations}, "spec": lifted["spec"]}


def _remove_marks(client: Client, node: Json) -> None:
    try:
        fresh = client.update_node(node, _without_our_state)
    except ApiError as error:
        # The autoscaler may remove a node at any time.
        if error.status != 404:
            raise
        return
    converge.write(client, [(fresh, marks.Marks())], check_mode=False)


def _marks_title(node: Json) -> str:
    our_labels, our_taints = marks.replaced(node)
    parts = {
        "labels": [*our_labels, *(key for key in LABELS if key in labels_of(node))],
        "taints": list(our_taints),
        "annotations": [key for key in (marks.RECORD, *ANNOTATIONS) if key in annotations_of(node)],
    }
    named = "; ".join(f"{kind} {', '.join(keys)}" for kind, keys in parts.items() if keys)
    return f"the labels, taints and annotations of node {name_of(node)} ({named})"


def unmark(client: Client, nodes: list[Json], pool_of: dict[str, str], check_mode: bool) -> Report:
    """Takes our marks off the nodes, except where that would end a GPU job."""
    report, going, stranded = Report(), [], []
    marked = [node for node in nodes if has_our_state(node) or marks.RECORD in annotations_of(node)]
    templates = impact.templates_of(client.each("/apis/apps/v1/daemonsets")) if marked else {}
    for node, pods in zip(marked, concurrently(partial(dra.pods_on, client), map(name_of, marked)), strict=True):
        name, effect = name_of(node), impact_of_unmarking(node, pods, templates)
        if jobs := impact.names(effect.ended):
            obstacle = f"{listed(jobs)} would be stopped if they were removed"
            report.kept.append(Kept("the pool's labels and taints", pool_of.get(name), name, obstacle=obstacle))
            continue
        going.append(node)
        stranded += effect.stranded
        report.disruptions += predictions.if_any("strand_pods", name, impact.names(effect.stranded))
        if _stays_cordoned(node):
            report.warnings.append(_cordon_warning(node))
    if stranded:
        names = listed(impact.names(stranded), 10)
        report.warnings.append(
            f"Without the pool's labels and taints, these pods cannot be scheduled again after a restart: {names}."
        )
    report.removed = [Removal.on_node(converge.MARKS, name_of(node), _marks_title(node)) for node in going]
    if not check_mode:
        concurrently(lambda node: _remove_marks(client, node), going)
    return report
