"""What `upgrade` does with the labels that `site` left, and with the marks of a node that has left its pool.

These end only the pods of DaemonSets, which no drain removes. So the node is not drained, and its other jobs run on.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.text import listed
from ..._base.types import Json, ModuleResult
from ..._clients.kube.client import NODES, Client, pod_path
from ..._description.description import Fleet
from ..._maintenance import drain
from ..._maintenance.occupants import Occupants
from ..._model import predictions
from ..._model.kube import impact
from ..._model.kube.objects import annotations_of, full_name, holds_gpu, name_of
from ..._model.predictions import Prediction
from ..._model.records import maintenance_record
from ..._model.records.marks import Marks, marked
from ..._plan.model import PoolPlan
from . import converge
from .converge import Change

# Beyond a pod's grace period, for its DaemonSet and its kubelet to act.
SLACK_SECONDS = 30


@dataclass
class Budgets:
    """The disruption budgets. A DaemonSet deletes its pod without asking them, so they are asked here."""

    items: list[Json]
    spent: Counter[str] = field(default_factory=Counter)

    def take(self, pods: list[Json]) -> list[str]:
        """The budgets that forbid ending these pods. With none, the pods are counted."""
        needed = Counter(name for pod in pods for name in drain.budgets_of(pod, self.items))
        allowed = {full_name(item): item.get("status", {}).get("disruptionsAllowed", 0) for item in self.items}
        exhausted = sorted(name for name, count in needed.items() if self.spent[name] + count > allowed[name])
        if not exhausted:
            self.spent += needed
        return exhausted


def _changes(client: Client, fleet: Fleet, pools: list[PoolPlan]) -> list[Change]:
    with_marks = [(pool, marks) for pool in pools if (marks := pool.node_marks)]
    nodes = list(client.each(NODES))
    selectors = [pool.selector for pool, __ in with_marks]
    plans = []
    for pool, marks in with_marks:
        in_scope = [node for node in nodes if fleet.scope.has_node(name_of(node), pool.name)]
        plans += converge.desired(in_scope, marks, pool.selector, selectors)
    return converge.assess(client, plans)


def _waiting(client: Client, changes: list[Change]) -> list[Change]:
    # A member's NoExecute taint is set inside its maintenance, if it evicts more than the labels end.
    return converge.assess(client, [(change.node, _marks_now(change)) for change in changes if _waits(change)])


def _waits(change: Change) -> bool:
    return bool(change.ending_labels or (change.leaves_pool and change.evicting_taints))


def _marks_now(change: Change) -> Marks:
    return change.marks if change.leaves_pool else change.deferring(change.taints_needing_drain)


def _jobs(client: Client, change: Change) -> list[str]:
    """Those of the ended pods that hold a GPU, or have a process on one."""
    busy = impact.names(Occupants(client, change.name, "gpu", False, ()).jobs)
    return impact.names(pod for pod in change.impact.ended if holds_gpu(pod) or full_name(pod) in busy)


def _blocker(client: Client, change: Change, evict: bool, budgets: Budgets) -> str | None:
    """Why the change must still wait. If nothing blocks it, its pods count against their budgets."""
    if maintenance_record.HOLD in annotations_of(change.node):
        return f"it has the annotation {maintenance_record.HOLD}"
    if others := impact.names(pod for pod in change.impact.ended if not impact.is_daemon(pod)):
        return f"restoring its earlier NoExecute taint would evict {listed(others)}. Drain the node, and run again"
    try:
        jobs = [] if evict else _jobs(client, change)
    except FleetError as error:
        return f"its GPU processes could not be checked ({error})"
    if jobs:
        return (
            f"that would stop the GPU job {listed(jobs)}. "
            "Set gpufleet_upgrade_evict, or change what its DaemonSet selects"
        )
    if exhausted := budgets.take(change.impact.ended):
        ended = listed(impact.names(change.impact.ended))
        return f"the disruption budget {listed(exhausted)} does not allow stopping {ended}"
    return None


def _title(change: Change) -> str:
    if change.leaves_pool:
        return "removing the labels and taints of its former pool"
    return f"changing the label {listed(sorted(change.ending_labels))}"


def _await_end(client: Client, pods: list[Json], most: float) -> list[str]:
    """Waits for the pods to end, since their node counts as busy until then. Returns a warning if they stay."""

    def lives(pod: Json) -> bool:
        found = client.get(pod_path(pod))
        return found is not None and found["metadata"]["uid"] == pod["metadata"]["uid"]

    grace = max((pod["spec"].get("terminationGracePeriodSeconds", 0) for pod in pods), default=0)
    for __ in attempts(min(most, grace + SLACK_SECONDS), waiting_for="the pods that the new labels and taints end"):
        pods = list(filter(lives, pods))
        if not pods:
            return []
    return [f"{listed(impact.names(pods))} has not ended yet, so its node is still busy."]


def _started_pods(client: Client, changes: list[Change], going: list[Change]) -> list[Json]:
    """In check mode, the GPU pods that would have come with the marks that the run has set so far."""
    marks = {change.name: change.harmless() for change in changes} | {change.name: change.marks for change in going}
    steps = [(change.node, marked(change.node, new)) for change in changes if (new := marks[change.name])]
    steps = [(before, after) for before, after in steps if before != after]
    if not steps:
        return []
    daemon_sets = list(client.each("/apis/apps/v1/daemonsets"))
    return [pod for before, after in steps for pod in impact.started_gpu_pods(before, after, daemon_sets)]


def _predict(going: list[Change], skipped: dict[str, str], budgets: Budgets) -> Iterator[Prediction]:
    for change in going:
        guards = {name for pod in change.impact.ended for name in drain.budgets_of(pod, budgets.items)}
        yield from predictions.if_any("end_pods", change.name, impact.names(change.impact.ended))
        yield from predictions.if_any("use_budgets", change.name, sorted(guards))
    for name, why in skipped.items():
        yield predictions.skipped("labels that end a pod", name, why)


def apply(client: Client, fleet: Fleet, pools: list[PoolPlan], check_mode: bool) -> ModuleResult:
    """Makes each deferred change that nothing blocks."""
    changes = _changes(client, fleet, pools)
    waiting = _waiting(client, changes)
    budgets = Budgets(drain.read_budgets(client) if waiting else [])
    going = []
    lines = []
    skipped = {}
    for change in waiting:
        if why := _blocker(client, change, fleet.upgrade.evict, budgets):
            skipped[change.name] = why
            lines.append(f"{change.name} skipped {_title(change)}: {why}")
        else:
            going.append(change)
            lines.append(f"{change.name}: {_title(change)} stops {listed(impact.names(change.impact.ended), 10)}")
    result = converge.write(client, [(change.node, change.marks) for change in going], check_mode)
    ended = [pod for change in going for pod in change.impact.ended]
    warnings = [] if check_mode else _await_end(client, list(filter(holds_gpu, ended)), fleet.upgrade.drain_timeout)
    return {
        **result,
        "predictions": [*result["predictions"], *_predict(going, skipped, budgets)],
        "ended_pods": impact.names(ended),
        "started_pods": _started_pods(client, changes, going) if check_mode else [],
        "finished_nodes": [change.name for change in going if not change.marks.deferred_taints],
        "skipped_nodes": skipped,
        "lines": lines,
        "warnings": warnings,
    }
