"""Marking every node of a pool."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from .._common import POOL, FleetError, Json, concurrently, listed
from . import marks as marking
from .client import NODES, PODS, UNFINISHED, ApiError, Client, selecting
from .marks import Marks
from .objects import controller_of, full_name, has_labels, is_ours, labels_of, name_of, taints_of, tolerates
from .syntax import taint_slot, taint_text


def check_labels(labels: dict[str, str], selector: dict[str, str], where: str) -> None:
    for key, value in labels.items():
        if key.startswith("gpufleet/"):
            raise FleetError(f"{where}: labels under gpufleet/ are the collection's own. Choose another key than {key}.")
        if selector.get(key, value) != value:
            raise FleetError(f"{where}: {key}={value} would take the nodes out of the pool's own selector. Choose another key.")


def _pods_by_node(client: Client) -> dict[str, list[Json]]:
    pods = defaultdict(list)
    for pod in client.each(PODS, fields=UNFINISHED):
        if not is_ours(pod) and controller_of(pod).get("kind") != "Node":
            pods[pod["spec"].get("nodeName")].append({"name": full_name(pod), "tolerations": pod["spec"].get("tolerations")})
    return pods


def _evicts(taint: Json, pod: Json) -> bool:
    lasting = [toleration for toleration in pod["tolerations"] or [] if "tolerationSeconds" not in toleration]
    return taint["effect"] == "NoExecute" and not tolerates({"tolerations": lasting}, taint)


def _without(marks: Marks, deferred: list[Json], node: Json) -> Marks:
    """Where a deferred taint replaces an earlier value, that value stays for now."""
    slots = {taint_slot(taint) for taint in deferred}
    return replace(marks, taints=[taint for taint in marks.taints if taint not in deferred] + [t for t in taints_of(node) if taint_slot(t) in slots])


def write(client: Client, plans: list[tuple[Json, Marks]], check_mode: bool) -> Json:
    """Every node is planned before any is written."""
    changes = [(node, marks, patch) for node, marks in plans if (patch := marking.patch_for(node, marks))]

    def update(change: tuple[Json, Marks, Json]) -> None:
        try:
            client.update_node(change[0], lambda fresh: marking.patch_for(fresh, change[1]))
        except ApiError as error:
            # The autoscaler may remove a node at any time.
            if error.status != 404:
                raise

    if not check_mode:
        concurrently(update, changes)
    views = {name_of(node): marking.before_and_after(node, patch) for node, __, patch in changes}
    diff = {"before": {name: view[0] for name, view in views.items()}, "after": {name: view[1] for name, view in views.items()}}
    return {"changed": bool(changes), "changed_nodes": list(views), "diff": diff}


def converge(client: Client, marks: Marks, selector: dict[str, str], only_nodes: Collection[str], evict: bool, check_mode: bool) -> Json:
    nodes = list(client.each(NODES))
    if not any(has_labels(node, selector) for node in nodes):
        raise FleetError(f"Pool {marks.pool}: no node has the labels {selecting(selector)}. Correct the selector, or label the nodes.")
    nodes = [node for node in nodes if not only_nodes or name_of(node) in only_nodes]
    members = [node for node in nodes if has_labels(node, selector)]
    plans = [(node, Marks()) for node in nodes if labels_of(node).get(POOL) == marks.pool and not has_labels(node, selector)]
    pods = _pods_by_node(client) if any(marking.new_taints(node, marks) for node in members) else {}
    stranded, deferred = set(), {}
    for node in members:
        barring = [taint for taint in marking.new_taints(node, marks) if taint["effect"] != "PreferNoSchedule"]
        residents = pods.get(name_of(node), [])
        stranded |= {pod["name"] for pod in residents if not all(tolerates(pod, taint) for taint in barring)}
        evicting = [] if evict else [taint for taint in barring if any(_evicts(taint, pod) for pod in residents)]
        if evicting:
            deferred[name_of(node)] = [taint_text(taint) for taint in evicting]
        plans.append((node, _without(marks, evicting, node)))

    notes = []
    if stranded:
        notes.append(f"Pool {marks.pool}: these pods do not tolerate the new taints, and cannot come back after a restart: {listed(sorted(stranded), 10)}.")
    if deferred:
        notes.append(f"Pool {marks.pool}: a NoExecute taint would evict pods from {listed(deferred)}, so it waits for the upgrade playbook.")
    found = {"nodes": [name_of(node) for node in members], "stranded_pods": sorted(stranded), "deferred_taints": deferred, "warnings": notes}
    return {**write(client, plans, check_mode), **found}


def release(client: Client, pool: str, only_nodes: Collection[str], check_mode: bool) -> Json:
    nodes = [node for node in client.each(NODES, selecting({POOL: pool})) if not only_nodes or name_of(node) in only_nodes]
    return {**write(client, [(node, Marks()) for node in nodes], check_mode), "nodes": [], "stranded_pods": [], "deferred_taints": {}}
