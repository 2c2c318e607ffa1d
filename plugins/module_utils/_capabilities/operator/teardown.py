"""Giving the operator its own configuration back."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import nullcontext

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube import apply, dra
from ..._clients.kube.client import NODES, Client
from ..._description.description import Fleet
from ..._maintenance import teardown_guard
from ..._maintenance.teardown_guard import Guard
from ..._model import predictions
from ..._model.consent import Kept
from ..._model.kube.objects import annotations_of, is_ready, name_of
from ..._model.names import SCOPE
from ..._model.records import operator_record
from ..._model.teardown import Removal, Report
from ..._plan import gpu_operator
from ..._plan.gpu_operator import MIG_CONFIG, REPLACED, Operator
from . import node_labels
from .spec import OWN_SCOPE, TOLERATIONS, nested, replaced_in

LAYOUT = "the MIG layout and sharing that gpufleet set in the GPU Operator"


def _replaced_labels(node: Json) -> dict[str, str | None]:
    return operator_record.read(node).get("replaced", {})


def _kept(client: Client, node: Json, pool: str | None, confirmed: Collection[str]) -> Kept | None:
    """Our labels on the node, if they must stay."""
    replaced = _replaced_labels(node)
    if not replaced:
        return None
    obstacle = (
        teardown_guard.why_busy(node, dra.pods_on(client, name_of(node))) if is_ready(node) else "the node is down"
    )
    if MIG_CONFIG in replaced and not pool:
        obstacle = "the node is in no pool"
    name = pool if MIG_CONFIG in replaced else None
    if obstacle or (name and name not in confirmed):
        return Kept(LAYOUT, pool, name_of(node), name, obstacle)
    return None


def _earlier_labels(node: Json) -> dict[str, str | None]:
    labels = {key: value or None for key, value in _replaced_labels(node).items()}
    # Without the label, the MIG manager would leave our layout.
    if MIG_CONFIG in labels and not labels[MIG_CONFIG]:
        labels[MIG_CONFIG] = "all-disabled"
    return labels


def _restore_node(guard: Guard, node: Json, pool: str | None, confirmed: Collection[str], seconds: float) -> Report:
    """Puts back the labels that ours replaced. A failure is a warning."""
    client, name, labels = guard.client, name_of(node), _earlier_labels(node)
    try:
        with guard.cordoned(name) if labels else nullcontext():
            # A job may have landed before the cordon.
            if kept := _kept(client, node, pool, confirmed):
                return Report(kept=[kept])
            node_labels.relabel(client, name, labels, replaced=None, waits=None)
            if MIG_CONFIG in labels:
                node_labels.await_mig(client, name, seconds)
    except FleetError as error:
        return Report(warnings=[str(error)])
    if not operator_record.read(node).get("held"):
        return Report()
    reason = "without it, the GPU Operator would evict its jobs for a new driver"
    return Report(warnings=[f"{name} keeps the label {gpu_operator.SKIP}: {reason}."])


def _restore_settings(client: Client, operator: Operator, check_mode: bool) -> list[str]:
    """Puts back the operator's settings that ours replaced. Returns warnings."""
    earlier = replaced_in(operator)
    # New tolerations would restart its driver.
    kept = [path for path in earlier if path == TOLERATIONS and "driver" in operator.parts_on({})]
    patch = {
        "metadata": {"annotations": {REPLACED: None}},
        "spec": nested({path: value for path, value in earlier.items() if path not in kept}),
    }
    if not check_mode:
        client.request("PATCH", client.path_of(operator.item), patch, kind="application/merge-patch+json")
    return (
        [f"The GPU Operator keeps gpufleet's {listed(kept)}, since a change would restart its driver."] if kept else []
    )


def _has_something_to_restore(node: Json) -> bool:
    return bool(set(operator_record.read(node)) - {"format", "held", "cordoned"})


def run(guard: Guard, fleet: Fleet, pool_of: dict[str, str], confirmed: Collection[str], check_mode: bool) -> Report:
    """Restores the nodes' labels and, once no node keeps ours, the operator's settings.

    `pool_of` has the nodes of the run's pools, and `confirmed` the pools whose MIG may be cleared.
    """
    client, report = guard.client, Report()
    operator, whole_fleet = gpu_operator.detect(client), fleet.scope.is_whole_fleet
    config_maps = apply.find_ours(client, ["v1/ConfigMap"], {SCOPE: OWN_SCOPE}) if whole_fleet else []
    noted = [node for node in client.each(NODES) if operator_record.RECORD in annotations_of(node)] if operator else []
    nodes = {name_of(node): node for node in noted if whole_fleet or name_of(node) in pool_of}

    def restore(name: str) -> Report:
        node, pool = nodes[name], pool_of.get(name)
        if kept := _kept(client, node, pool, confirmed):
            return Report(kept=[kept])
        if check_mode:
            return Report()
        return _restore_node(guard, node, pool, confirmed, fleet.rollout_timeout)

    for of_node in concurrently(restore, nodes):
        report.add(of_node)
    staying = [entry.node for entry in report.kept]
    if not check_mode:
        # The nodes themselves are asked, since one that failed may keep our labels too.
        staying = [name for name in nodes if _replaced_labels(client.node(name))]
    restored = [name for name, node in nodes.items() if name not in staying and _has_something_to_restore(node)]
    what = "the GPU Operator's labels"
    report.removed += [Removal.on_node(what, name, f"{what} of node {name}") for name in restored]
    report.disruptions += [predictions.disruption("cordon", name) for name in restored if _earlier_labels(nodes[name])]
    if staying:
        return report

    if operator and whole_fleet and replaced_in(operator):
        kind, name = operator.item["kind"], name_of(operator.item)
        report.removed.append(Removal.of_part(f"gpufleet's settings of {operator.title}", kind, name, "our settings"))
        report.warnings += _restore_settings(client, operator, check_mode)
    if not check_mode:
        for item in config_maps:
            client.delete(client.path_of(item))
    report.removed += map(Removal.of_object, config_maps)
    return report
