"""Giving the operator its own configuration back."""

from __future__ import annotations

from .._common import POOL, SCOPE, FleetError, Json, concurrently, listed, read_record
from .._kube import apply, documents
from .._kube.client import NODES, Client
from .._kube.objects import annotations_of, is_ready, labels_of, name_of, node_record, requested_gpus
from . import found, node_labels
from .found import MIG_CONFIG, RECORD, Operator

# Not under "gpufleet.", since these objects must outlive a teardown that leaves a busy node its layout.
OWN_SCOPE = "gpufleet-operator"
# On the operator's object: by path, the value before ours.
REPLACED = "gpufleet/replaced"
STAYS = "{} keeps its layout and sharing, and the GPU Operator our configuration, since the node is busy or down."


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


def _must_stay(client: Client, node: Json) -> bool:
    return bool(node_record(node, RECORD).get("replaced")) and (not is_ready(node) or any(map(requested_gpus, client.pods_on(name_of(node)))))


def _cordon(client: Client, name: str, on: bool) -> None:
    """Noted with it, so that the next run lifts the cordon of one that was killed."""
    client.update_node(
        client.node(name), lambda node: {"spec": {"unschedulable": on or None}, "metadata": {"annotations": node_labels.noted(node, cordoned=on)}}
    )


def _restore_node(client: Client, node: Json, seconds: float) -> str | None:
    """Why it keeps something of ours, if it does."""
    name, record = name_of(node), node_record(node, RECORD)
    labels = {key: value or ("all-disabled" if key == MIG_CONFIG else None) for key, value in record.get("replaced", {}).items()}
    cordons = record.get("cordoned") or (labels and not node["spec"].get("unschedulable"))
    if cordons:
        _cordon(client, name, True)
    try:
        if _must_stay(client, node):
            return STAYS.format(name)
        node_labels.relabel(client, name, labels, replaced=None, waits=None)
        if MIG_CONFIG in labels:
            node_labels.await_mig(client, name, seconds)
    except FleetError as error:
        return str(error)
    finally:
        if cordons:
            _cordon(client, name, False)
    return f"{name} keeps the label {found.SKIP}: without it, the GPU Operator would evict its jobs for a new driver." if record.get("held") else None


def _restore_settings(client: Client, operator: Operator) -> list[str]:
    earlier = replaced_in(operator)
    # New tolerations would restart its driver.
    kept = [path for path in earlier if path == "daemonsets.tolerations" and "driver" in operator.parts_on({})]
    patch = {"metadata": {"annotations": {REPLACED: None}}, "spec": nested({path: value for path, value in earlier.items() if path not in kept})}
    client.request("PATCH", client.path_of(operator.item), patch, kind="application/merge-patch+json")
    return [f"The GPU Operator keeps our {listed(kept)}, since a change would restart its driver."] if kept else []


def run(client: Client, pools: list[str], seconds: float, check_mode: bool) -> tuple[list[str], list[str]]:
    """What goes, and warnings. `pools` is empty for the whole fleet."""
    operator = found.detect(client)
    config_maps = [] if pools else apply.find_ours(client, ["v1/ConfigMap"], {SCOPE: OWN_SCOPE})
    nodes = [node for node in client.each(NODES) if RECORD in annotations_of(node) and (not pools or labels_of(node).get(POOL) in pools)] if operator else []
    if check_mode:
        staying = [name_of(node) for node in nodes if _must_stay(client, node)]
        warnings = list(map(STAYS.format, staying))
    else:
        warnings = list(filter(None, concurrently(lambda node: _restore_node(client, node, seconds), nodes)))
        staying = [name_of(node) for node in nodes if node_record(client.node(name_of(node)), RECORD).get("replaced")]
    restored = [name_of(node) for node in nodes if name_of(node) not in staying and set(node_record(node, RECORD)) - {"format", "held"}]
    lines = [f"the GPU Operator's labels of node {name}" for name in restored]
    if staying:
        return lines, warnings
    if operator and not pools and replaced_in(operator):
        lines.append(f"our settings of {operator.title}")
        warnings += [] if check_mode else _restore_settings(client, operator)
    for item in () if check_mode else config_maps:
        client.delete(client.path_of(item))
    return [*lines, *map(documents.title, config_maps)], warnings
