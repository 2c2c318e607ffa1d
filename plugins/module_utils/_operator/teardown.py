"""Giving the operator its own configuration back."""

from __future__ import annotations

from collections.abc import Collection

from .._common import SCOPE, FleetError, Json, concurrently, listed, read_record
from .._fleet.description import Fleet
from .._kube import apply, documents
from .._kube.client import NODES, Client
from .._kube.objects import annotations_of, holds_gpu, is_ready, name_of, node_record
from .._teardown.consent import Kept
from . import found, node_labels
from .found import MIG_CONFIG, RECORD, Operator

# Not under "gpufleet.", since these objects must outlive a teardown that leaves a busy node its layout.
OWN_SCOPE = "gpufleet-operator"
# On the operator's object: by path, the value before ours.
REPLACED = "gpufleet/replaced"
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
    obstacle = "the node is down" if not is_ready(node) else "a pod holds a GPU" if any(map(holds_gpu, client.pods_on(name_of(node)))) else None
    name = pool if MIG_CONFIG in replaced else None
    if MIG_CONFIG in replaced and not pool:
        obstacle = "the node is in no pool"
    return Kept(LAYOUT, pool, name_of(node), name, obstacle) if obstacle or (name and name not in named) else None


def _cordon(client: Client, name: str, on: bool) -> None:
    """Noted with it, so that the next run lifts the cordon of one that was killed."""
    client.update_node(
        client.node(name), lambda node: {"spec": {"unschedulable": on or None}, "metadata": {"annotations": node_labels.noted(node, cordoned=on)}}
    )


def _restore_node(client: Client, node: Json, pool: str | None, named: Collection[str], seconds: float) -> Kept | str | None:
    """What it keeps, or a warning."""
    name, record = name_of(node), node_record(node, RECORD)
    labels = {key: value or ("all-disabled" if key == MIG_CONFIG else None) for key, value in record.get("replaced", {}).items()}
    cordons = record.get("cordoned") or (labels and not node["spec"].get("unschedulable"))
    if cordons:
        _cordon(client, name, True)
    try:
        # Only after the cordon does an idle node stay idle.
        if kept := _kept(client, node, pool, named):
            return kept
        node_labels.relabel(client, name, labels, replaced=None, waits=None)
        if MIG_CONFIG in labels:
            node_labels.await_mig(client, name, seconds)
    except FleetError as error:
        return str(error)
    finally:
        if cordons:
            _cordon(client, name, False)
    return f"{name} keeps the label {found.SKIP}: without it, the GPU Operator would evict its jobs for a new driver." if record.get("held") else None


def _restore_settings(client: Client, operator: Operator, check_mode: bool) -> list[str]:
    earlier = replaced_in(operator)
    # New tolerations would restart its driver.
    kept = [path for path in earlier if path == "daemonsets.tolerations" and "driver" in operator.parts_on({})]
    patch = {"metadata": {"annotations": {REPLACED: None}}, "spec": nested({path: value for path, value in earlier.items() if path not in kept})}
    if not check_mode:
        client.request("PATCH", client.path_of(operator.item), patch, kind="application/merge-patch+json")
    return [f"The GPU Operator keeps our {listed(kept)}, since a change would restart its driver."] if kept else []


def run(client: Client, fleet: Fleet, pool_of: dict[str, str], named: Collection[str], check_mode: bool) -> tuple[list[str], list[Kept], list[str]]:
    """What goes, what is kept, and warnings. `pool_of` has the nodes of the run's pools, and `named` the pools whose MIG may be cleared."""
    operator, whole = found.detect(client), not fleet.only_pools
    config_maps = apply.find_ours(client, ["v1/ConfigMap"], {SCOPE: OWN_SCOPE}) if whole else []
    nodes = [node for node in client.each(NODES) if RECORD in annotations_of(node) and (whole or name_of(node) in pool_of)] if operator else []

    def restore(node: Json) -> Kept | str | None:
        pool = pool_of.get(name_of(node))
        kept = _kept(client, node, pool, named)
        if check_mode or (kept and not node_record(node, RECORD).get("cordoned")):
            return kept
        return _restore_node(client, node, pool, named, fleet.rollout_timeout)

    outcomes = concurrently(restore, nodes)
    kept, warnings = [entry for entry in outcomes if isinstance(entry, Kept)], [entry for entry in outcomes if isinstance(entry, str)]
    staying = [entry.node for entry in kept] if check_mode else [name for name in map(name_of, nodes) if node_record(client.node(name), RECORD).get("replaced")]
    restored = [name_of(node) for node in nodes if name_of(node) not in staying and set(node_record(node, RECORD)) - {"format", "held"}]
    lines = [f"the GPU Operator's labels of node {name}" for name in restored]
    if staying:
        return lines, kept, warnings
    if operator and whole and replaced_in(operator):
        lines.append(f"our settings of {operator.title}")
        warnings += _restore_settings(client, operator, check_mode)
    for item in () if check_mode else config_maps:
        client.delete(client.path_of(item))
    return [*lines, *map(documents.title, config_maps)], kept, warnings
