"""Giving every node of a pool its labels and taints, without ending a pod unasked."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..._base.errors import FleetError
from ..._base.syntax import taint_slot, taint_text
from ..._base.text import listed
from ..._base.types import Json, ModuleResult
from ..._clients.kube.client import NODES, Client, selecting
from ..._clients.kube.node_updates import each_node
from ..._model import predictions
from ..._model.kube import impact
from ..._model.kube.impact import Impact
from ..._model.kube.objects import has_labels, labels_of, name_of
from ..._model.names import POOL
from ..._model.predictions import Prediction
from ..._model.records import marks as marking
from ..._model.records.marks import Marks
from ..._plan.residents import read_residents, stranding_warning

MARKS = "labels and taints"
# A node, and the marks that it should have.
Assignment = tuple[Json, Marks]


@dataclass(frozen=True)
class Change:
    """A node, the marks that it should have, and what they would do to its pods.

    `ending_labels` and `evicting_taints` are the parts of the change that would end one.
    """

    node: Json
    marks: Marks
    impact: Impact
    ending_labels: frozenset[str] = frozenset()
    evicting_taints: Sequence[Json] = ()
    # Those that would still evict a pod once the labels have ended theirs.
    taints_needing_drain: Sequence[Json] = ()

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    def leaves_pool(self) -> bool:
        return self.marks.pool is None

    @property
    def ends_pods(self) -> bool:
        return bool(self.ending_labels or self.evicting_taints)

    def deferring(self, taints: Iterable[Json]) -> Marks:
        return replace(self.marks, deferred_taints=frozenset(map(taint_slot, taints)))

    def harmless(self) -> Marks | None:
        """The marks that end no pod. A node that leaves its pool keeps all of its marks or none."""
        if self.leaves_pool and self.ends_pods:
            return None
        return replace(self.deferring(self.evicting_taints), deferred_labels=self.ending_labels)


def assess(client: Client, plans: list[Assignment]) -> list[Change]:
    """What each node's new marks would do to its pods."""
    afterwards = {name_of(node): marking.marked(node, marks) for node, marks in plans}
    changing = [name_of(node) for node, __ in plans if impact.may_matter(node, afterwards[name_of(node)])]
    pods, templates = read_residents(client, changing)

    def change(node: Json, marks: Marks) -> Change:
        after = afterwards[name_of(node)]
        residents = pods.get(name_of(node), [])
        deselected = impact.deselected_daemons(node, after, residents, templates)
        return Change(
            node,
            marks,
            impact.of_node_change(node, after, residents, templates),
            frozenset(impact.ending_labels(node, after, residents, templates)),
            impact.evicting_taints(node, after, residents),
            impact.evicting_taints(node, after, [pod for pod in residents if pod not in deselected]),
        )

    return [change(node, marks) for node, marks in plans]


def desired(
    nodes: list[Json], marks: Marks, selector: dict[str, str], other_selectors: Sequence[dict[str, str]]
) -> list[Assignment]:
    """The marks of the pool's nodes, and of those that have left it.

    A node that moves to another pool is that pool's to mark, in one step.
    """
    plans = []
    for node in nodes:
        if has_labels(node, selector):
            plans.append((node, marks))
        elif labels_of(node).get(POOL) == marks.pool and not any(has_labels(node, other) for other in other_selectors):
            plans.append((node, Marks()))
    return plans


def _differences(before: marking.DiffSide, after: marking.DiffSide) -> list[str]:
    labels = [f"{key}={value}" for key, value in after["labels"].items() if before["labels"].get(key) != value]
    labels += [f"remove {key}" for key in before["labels"] if key not in after["labels"]]
    taints = [f"taint {taint}" for taint in after["taints"] if taint not in before["taints"]]
    taints += [f"remove taint {taint}" for taint in before["taints"] if taint not in after["taints"]]
    return taints + labels


def write(client: Client, plans: list[Assignment], check_mode: bool) -> ModuleResult:
    """Patches the nodes. Each is planned before any is written, so that a refusal changes nothing."""
    changes = [(node, patch) for node, marks in plans if (patch := marking.patch_for(node, marks))]
    wanted = {name_of(node): marks for node, marks in plans}
    if not check_mode:
        changing = [node for node, __ in changes]
        each_node(client, changing, lambda fresh: marking.patch_for(fresh, wanted[name_of(fresh)]))
    views = {name_of(node): marking.before_and_after(node, patch) for node, patch in changes}
    diff = {
        "before": {name: before for name, (before, __) in views.items()},
        "after": {name: after for name, (__, after) in views.items()},
    }
    predicted = [predictions.on_node(MARKS, name, _differences(*view)) for name, view in views.items()]
    return {"changed": bool(changes), "changed_nodes": list(views), "diff": diff, "predictions": predicted}


def _deferral_warnings(pool: str, deferred: list[Change]) -> list[str]:
    def ended(changes: list[Change]) -> str:
        return listed(impact.names(pod for change in changes for pod in change.impact.ended), 10)

    staying = [change for change in deferred if not change.leaves_pool]
    notes = []
    if tainted := [change.name for change in staying if change.evicting_taints]:
        notes.append(f"a NoExecute taint would evict pods from {listed(tainted)}, so it waits for the upgrade playbook")
    if labelled := [change for change in staying if change.ending_labels]:
        keys = listed(sorted({key for change in labelled for key in change.ending_labels}))
        nodes = listed(change.name for change in labelled)
        notes.append(
            f"changing the label {keys} on {nodes} would stop {ended(labelled)}, so it waits for the upgrade playbook"
        )
    if leaving := [change for change in deferred if change.leaves_pool]:
        nodes = listed(change.name for change in leaving)
        notes.append(
            f"taking its labels and taints off {nodes} would stop {ended(leaving)}, "
            "so that waits for the upgrade playbook"
        )
    return [f"Pool {pool}: {note}." for note in notes]


def _predict_pods(changes: list[Change], evict: bool) -> Iterator[Prediction]:
    for change in changes:
        yield from predictions.if_any("strand_pods", change.name, impact.names(change.impact.stranded))
        if evict:
            yield from predictions.if_any("end_pods", change.name, impact.names(change.impact.ended))
        elif change.ends_pods:
            yield predictions.until_upgrade("a label or taint", change.name, "it will end pods")


def _apply(client: Client, pool: str, plans: list[Assignment], evict: bool, check_mode: bool) -> ModuleResult:
    changes = assess(client, plans)
    deferred = [] if evict else [change for change in changes if change.ends_pods]
    if not evict:
        plans = [(change.node, marks) for change in changes if (marks := change.harmless())]
    staying = [change for change in deferred if not change.leaves_pool]
    stranded = impact.names(pod for change in changes for pod in change.impact.stranded)
    written = write(client, plans, check_mode)
    return {
        **written,
        "predictions": [*written["predictions"], *_predict_pods(changes, evict)],
        "nodes": [change.name for change in changes if not change.leaves_pool],
        "stranded_pods": stranded,
        "deferred_taints": {
            change.name: list(map(taint_text, change.evicting_taints)) for change in staying if change.evicting_taints
        },
        "deferred_labels": {change.name: sorted(change.ending_labels) for change in staying if change.ending_labels},
        "deferred_removals": [change.name for change in deferred if change.leaves_pool],
        "warnings": [*stranding_warning(pool, stranded), *_deferral_warnings(pool, deferred)],
    }


def _limited(nodes: Iterable[Json], only_nodes: Collection[str]) -> list[Json]:
    return [node for node in nodes if not only_nodes or name_of(node) in only_nodes]


def converge(
    client: Client,
    marks: Marks,
    selector: dict[str, str],
    only_nodes: Collection[str],
    evict: bool,
    check_mode: bool,
    other_selectors: Sequence[dict[str, str]] = (),
) -> ModuleResult:
    """Marks the nodes that match the selector, and unmarks those that no longer do."""
    nodes = list(client.each(NODES))
    if not any(has_labels(node, selector) for node in nodes):
        raise FleetError(
            f"Pool {marks.pool}: no node has the labels {selecting(selector)}. "
            "Correct the selector, or label the nodes."
        )
    plans = desired(_limited(nodes, only_nodes), marks, selector, other_selectors)
    return _apply(client, str(marks.pool), plans, evict, check_mode)


def release(client: Client, pool: str, only_nodes: Collection[str], evict: bool, check_mode: bool) -> ModuleResult:
    """Takes the pool's marks off its nodes."""
    nodes = _limited(client.each(NODES, selecting({POOL: pool})), only_nodes)
    return _apply(client, pool, [(node, Marks()) for node in nodes], evict, check_mode)
