"""Giving the operator its own configuration back."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import nullcontext

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube import apply
from ..._clients.kube.client import NODES, Client
from ..._description.description import Fleet
from ..._maintenance import teardown_guard
from ..._maintenance.teardown_guard import Guard
from ..._model.consent import Kept
from ..._model.kube import documents
from ..._model.kube.objects import annotations_of, is_ready, name_of
from ..._model.names import SCOPE
from ..._model.records.operator_notes import RECORD
from ..._model.records.versioned import node_record, read_record
from ..._plan import gpu_operator
from ..._plan.gpu_operator import MIG_CONFIG, REPLACED, Operator
from . import node_labels

# Not under "gpufleet.", since these objects must outlive a teardown that leaves a busy node its layout.
OWN_SCOPE = "gpufleet-operator"
LAYOUT = "the layout and sharing that the GPU Operator has from us"


def replaced_in(operator: Operator) -> Json:
    text = annotations_of(operator.item).get(REPLACED)
    return dict(read_record(text, f"The annotation {REPLACED} of {operator.title}")["values"]) if text else {}


def nested(values: Json) -> Json:
    spec: Json = {}
    for path, value in values.items():
        *parents, last = path.split(".")
        inner = spec
        for key in parents:
            inner = inner.setdefault(key, {})
        inner[last] = value
    return spec


def _kept(client: Client, node: Json, pool: str | None, named: Collection[str]) -> Kept | None:
    replaced = node_record(node, RECORD).get("replaced")
    if not replaced:
        return None
    obstacle = (
        "the node is down" if not is_ready(node) else teardown_guard.why_busy(node, client.pods_on(name_of(node)))
    )
    name = pool if MIG_CONFIG in replaced else None
    if MIG_CONFIG in replaced and not pool:
        obstacle = "the node is in no pool"
    return Kept(LAYOUT, pool, name_of(node), name, obstacle) if obstacle or (name and name not in named) else None


def _restore_node(
    guard: Guard, node: Json, pool: str | None, named: Collection[str], seconds: float
) -> Kept | str | None:
    """What it keeps, or a warning."""
    client, name, record = guard.client, name_of(node), node_record(node, RECORD)
    labels = {
        key: value or ("all-disabled" if key == MIG_CONFIG else None)
        for key, value in record.get("replaced", {}).items()
    }
    try:
        with guard.cordoned(name) if labels else nullcontext():
            if kept := _kept(client, node, pool, named):
                return kept
            node_labels.relabel(client, name, labels, replaced=None, waits=None)
            if MIG_CONFIG in labels:
                node_labels.await_mig(client, name, seconds)
    except FleetError as error:
        return str(error)
    return (
        f"{name} keeps the label {gpu_operator.SKIP}: without it, the GPU Operator would evict its jobs for a new"
        " driver."
        if record.get("held")
        else None
    )


def _restore_settings(client: Client, operator: Operator, check_mode: bool) -> list[str]:
    earlier = replaced_in(operator)
    # New tolerations would restart its driver.
    kept = [path for path in earlier if path == "daemonsets.tolerations" and "driver" in operator.parts_on({})]
    patch = {
        "metadata": {"annotations": {REPLACED: None}},
        "spec": nested({path: value for path, value in earlier.items() if path not in kept}),
    }
    if not check_mode:
        client.request("PATCH", client.path_of(operator.item), patch, kind="application/merge-patch+json")
    return [f"The GPU Operator keeps our {listed(kept)}, since a change would restart its driver."] if kept else []


def run(
    guard: Guard, fleet: Fleet, pool_of: dict[str, str], named: Collection[str], check_mode: bool
) -> tuple[list[str], list[Kept], list[str]]:
    """What goes, what is kept, and warnings. `pool_of` has the nodes of the run's pools, and `named` the pools whose MIG may be cleared."""
    client = guard.client
    operator, whole = gpu_operator.detect(client), fleet.scope.is_whole_fleet
    config_maps = apply.find_ours(client, ["v1/ConfigMap"], {SCOPE: OWN_SCOPE}) if whole else []
    nodes = (
        [node for node in client.each(NODES) if RECORD in annotations_of(node) and (whole or name_of(node) in pool_of)]
        if operator
        else []
    )

    def restore(node: Json) -> Kept | str | None:
        pool = pool_of.get(name_of(node))
        kept = _kept(client, node, pool, named)
        if check_mode or kept:
            return kept
        return _restore_node(guard, node, pool, named, fleet.rollout_timeout)

    outcomes = concurrently(restore, nodes)
    kept, warnings = (
        [entry for entry in outcomes if isinstance(entry, Kept)],
        [entry for entry in outcomes if isinstance(entry, str)],
    )
    staying = (
        [entry.node for entry in kept]
        if check_mode
        else [name for name in map(name_of, nodes) if node_record(client.node(name), RECORD).get("replaced")]
    )
    restored = [
        name_of(node)
        for node in nodes
        if name_of(node) not in staying and set(node_record(node, RECORD)) - {"format", "held", "cordoned"}
    ]
    lines = [f"the GPU Operator's labels of node {name}" for name in restored]
    if staying:
        return lines, kept, warnings
    if operator and whole and replaced_in(operator):
        lines.append(f"our settings of {operator.title}")
        warnings += _restore_settings(client, operator, check_mode)
    for item in () if check_mode else config_maps:
        client.delete(client.path_of(item))
    return [*lines, *map(documents.title, config_maps)], kept, warnings
