"""A node's MIG layout and time slicing, where the GPU Operator does them.

Each follows a label of the node, which we change only inside maintenance.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Unpack

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube import agent
from ..._clients.kube.client import Client, pod_path
from ..._model.kube.objects import is_ready, labels_of, name_of
from ..._model.records import operator_record
from ..._model.records.operator_record import Changes, is_noted, noted
from ..._plan import gpu_operator
from ..._plan.gpu_operator import MIG_CONFIG, MIG_STATE, PLUGIN_CONFIG
from ..._plan.model import NamedConfig, PoolPlan
from .spec import LAYOUTS_CONFIG, SHARING_CONFIG

# For each part: the node's label that selects an entry, and the setting that names the ConfigMap of those entries.
LABELS = {"mig": MIG_CONFIG, "sharing": PLUGIN_CONFIG}
POINTERS = {"mig": LAYOUTS_CONFIG, "sharing": SHARING_CONFIG}


def note(client: Client, node: Json, **changes: Unpack[Changes]) -> None:
    def patch_for(fresh: Json) -> Json | None:
        if is_noted(fresh, **changes):
            return None
        return {"metadata": {"annotations": noted(fresh, **changes)}}

    client.update_node(node, patch_for)


def _has_layout(client: Client, node: Json, pool: PoolPlan, layout: NamedConfig, agents: dict[str, Json]) -> bool:
    """Whether the node has its pool's layout: as its agent sees it, or with no agent as its labels say."""
    name, labels = name_of(node), labels_of(node)
    if name not in agents or not is_ready(node):
        return labels.get(MIG_CONFIG) == layout["name"] and labels.get(MIG_STATE) == "success"
    try:
        # NVML also refuses an impossible layout here, before any node is cordoned.
        plan = agent.ask(client, agents[name], "plan", {"wish": pool.partition}, 200)
    except agent.NodeFailure as error:
        raise FleetError(f"The layout cannot be planned on {name}, and nothing was changed. {error}.") from None
    return not plan["gpus"] and labels.get(MIG_STATE) != "failed"


def _has_sharing(node: Json, pool: PoolPlan, sharing: NamedConfig) -> bool:
    labels = labels_of(node)
    if PLUGIN_CONFIG in labels:
        return labels[PLUGIN_CONFIG] == sharing["name"]
    # A node with no label has one replica.
    return (pool.replicas or 1) == 1


def _changes(client: Client, node: Json, pool: PoolPlan, agents: dict[str, Json]) -> dict[str, str]:
    """The parts that the node waits for, each with the name of the entry that it is to get."""
    if not pool.operator:
        return {}
    layout, sharing = pool.operator["mig"], pool.operator["sharing"]
    changes = {}
    if layout and not _has_layout(client, node, pool, layout, agents):
        changes["mig"] = layout["name"]
    if sharing and not _has_sharing(node, pool, sharing):
        changes["sharing"] = sharing["name"]
    return changes


def survey(
    client: Client, pools: list[PoolPlan], nodes: dict[str, Json], check_mode: bool
) -> tuple[dict[str, list[str]], list[str]]:
    """The parts that each node waits for, and the nodes whose note of that changed."""
    ready = {name for name, node in nodes.items() if is_ready(node)}
    pool_of = {name: pool for pool in pools if pool.operator for name in pool.nodes if name in ready}
    agents = agent.find(client) if pool_of else {}

    def parts_of(name: str) -> list[str]:
        return list(_changes(client, nodes[name], pool_of[name], agents))

    waits = dict(zip(pool_of, concurrently(parts_of, pool_of), strict=True))
    stale = [name for name in waits if not is_noted(nodes[name], waits=waits[name])]
    if not check_mode:
        concurrently(lambda name: note(client, nodes[name], waits=waits[name]), stale)
    return {name: parts for name, parts in waits.items() if parts}, stale


def _require_configured(client: Client, changes: dict[str, str]) -> None:
    operator = gpu_operator.detect(client)
    for part, entry in changes.items():
        stored = operator and client.get(
            f"/api/v1/namespaces/{operator.namespace}/configmaps/{operator.setting(POINTERS[part])}"
        )
        if not stored or entry not in str(stored.get("data")):
            raise FleetError(
                "The GPU Operator does not know this layout or sharing yet. Run the role gpu_operator first."
            )


def await_mig(client: Client, name: str, seconds: float) -> None:
    state = None
    for __ in attempts(seconds, waiting_for=f"the GPU Operator's MIG manager to partition {name}"):
        state = labels_of(client.node(name)).get(MIG_STATE)
        if state == "success":
            return
        if state == "failed":
            raise FleetError(f"The GPU Operator's MIG manager failed on {name}. Read the log of its pod there.")
    progress = f"is still {state}" if state else "has not started"
    raise FleetError(f"The GPU Operator's MIG manager {progress} on {name} after {seconds:.0f} s. Look at its pod.")


def relabel(client: Client, name: str, labels: Mapping[str, str | None], **notes: Unpack[Changes]) -> None:
    """Sets the labels and our notes in one patch, and makes sure that the MIG manager acts on them."""
    changes = dict(labels)
    if MIG_CONFIG in labels:
        # The old `success` would stand for a moment. Without it, any success is a new one.
        changes[MIG_STATE] = None
    before = client.node(name)
    client.update_node(before, lambda node: {"metadata": {"labels": changes, "annotations": noted(node, **notes)}})
    # The manager acts on a change of the label, and when it starts.
    if MIG_CONFIG in labels and labels[MIG_CONFIG] == labels_of(before).get(MIG_CONFIG):
        for pod in client.pods_on(name):
            if labels_of(pod).get("app") == "nvidia-mig-manager":
                client.delete(pod_path(pod))


def change(client: Client, pool: PoolPlan, name: str, seconds: float) -> None:
    """Gives a node that is in maintenance its pool's layout and sharing."""
    node = client.node(name)
    changes = _changes(client, node, pool, agent.find(client, name))
    _require_configured(client, changes)
    labels = {LABELS[part]: entry for part, entry in changes.items()}
    # What an earlier change replaced is what teardown must put back.
    replaced = {key: labels_of(node).get(key) for key in labels} | operator_record.read(node).get("replaced", {})
    relabel(client, name, labels, replaced=replaced, waits=None)
    if "mig" in changes:
        await_mig(client, name, seconds)
