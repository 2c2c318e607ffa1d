"""A node's MIG layout and time slicing, where the operator does them: each follows a label, which changes only inside maintenance."""

from __future__ import annotations

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube import agent
from ..._clients.kube.client import Client, pod_path
from ..._model.kube.objects import is_ready, labels_of, name_of
from ..._model.records.operator_notes import RECORD, is_noted, noted
from ..._model.records.versioned import node_record
from ..._plan import gpu_operator
from ..._plan.gpu_operator import MIG_CONFIG, MIG_STATE, PLUGIN_CONFIG

LABELS = {"mig": MIG_CONFIG, "sharing": PLUGIN_CONFIG}
POINTERS = {"mig": "migManager.config.name", "sharing": "devicePlugin.config.name"}


def note(client: Client, node: Json, **changes: object) -> None:
    client.update_node(
        node,
        lambda fresh: None if is_noted(fresh, **changes) else {"metadata": {"annotations": noted(fresh, **changes)}},
    )


def _has_layout(client: Client, node: Json, pool: Json, agents: dict[str, Json]) -> bool:
    """NVML also refuses a layout that cannot be, before any node is cordoned."""
    name, labels = name_of(node), labels_of(node)
    if name not in agents or not is_ready(node):
        return (labels.get(MIG_CONFIG), labels.get(MIG_STATE)) == (pool["operator"]["mig"]["name"], "success")
    try:
        return (
            not agent.ask(client, agents[name], "plan", {"wish": pool["wish"]}, 200)["gpus"]
            and labels.get(MIG_STATE) != "failed"
        )
    except agent.NodeFailure as error:
        raise FleetError(f"The layout cannot be planned on {name}, and nothing was changed. {error}.") from None


def _waits(client: Client, node: Json, pool: Json, agents: dict[str, Json]) -> list[str]:
    asked = pool["operator"]
    mig = asked["mig"] and not _has_layout(client, node, pool, agents)
    # One replica is what a node with no label has.
    shares = asked["sharing"] and (pool["replicas"] > 1 or PLUGIN_CONFIG in labels_of(node))
    return [
        *(["mig"] if mig else []),
        *(["sharing"] if shares and labels_of(node).get(PLUGIN_CONFIG) != asked["sharing"]["name"] else []),
    ]


def survey(
    client: Client, pools: list[Json], nodes: dict[str, Json], check_mode: bool
) -> tuple[dict[str, list[str]], bool]:
    """What each node waits for, and whether a note of that changed."""
    pool_of = {
        name: pool
        for pool in pools
        if pool.get("operator")
        for name in pool["nodes"]
        if name in nodes and is_ready(nodes[name])
    }
    agents = agent.find(client) if pool_of else {}
    waits = dict(
        zip(
            pool_of, concurrently(lambda name: _waits(client, nodes[name], pool_of[name], agents), pool_of), strict=True
        )
    )
    stale = [name for name in waits if not is_noted(nodes[name], waits=waits[name])]
    concurrently(lambda name: note(client, nodes[name], waits=waits[name]), [] if check_mode else stale)
    return {name: parts for name, parts in waits.items() if parts}, bool(stale)


def _require_configured(client: Client, asked: Json, parts: list[str]) -> None:
    operator = gpu_operator.detect(client)
    for part in parts:
        stored = operator and client.get(
            f"/api/v1/namespaces/{operator.namespace}/configmaps/{operator.setting(POINTERS[part])}"
        )
        if not stored or asked[part]["name"] not in str(stored.get("data")):
            raise FleetError(
                "The GPU Operator does not know this layout or sharing yet. Run the role gpu_operator first."
            )


def await_mig(client: Client, name: str, seconds: float) -> None:
    state = None
    for __ in attempts(seconds):
        state = labels_of(client.node(name)).get(MIG_STATE)
        if state == "success":
            return
        if state == "failed":
            raise FleetError(f"The GPU Operator's MIG manager failed on {name}. Read the log of its pod there.")
    raise FleetError(
        f"The GPU Operator's MIG manager {f'is still {state}' if state else 'has not started'} on {name} after"
        f" {seconds:.0f} s. Look at its pod."
    )


def relabel(client: Client, name: str, labels: Json, **notes: object) -> None:
    # The old `success` would stand for a moment. Without it, any success is a new one.
    changes = {**labels, **({MIG_STATE: None} if MIG_CONFIG in labels else {})}
    before = client.node(name)
    client.update_node(before, lambda node: {"metadata": {"labels": changes, "annotations": noted(node, **notes)}})
    # The manager acts on a change of the label, and when it starts.
    if MIG_CONFIG in labels and labels[MIG_CONFIG] == labels_of(before).get(MIG_CONFIG):
        for pod in client.pods_on(name):
            if labels_of(pod).get("app") == "nvidia-mig-manager":
                client.delete(pod_path(pod))


def change(client: Client, pool: Json, name: str, seconds: float) -> None:
    node = client.node(name)
    parts = _waits(client, node, pool, agent.find(client, name))
    _require_configured(client, pool["operator"], parts)
    replaced = {
        **{LABELS[part]: labels_of(node).get(LABELS[part]) for part in parts},
        **node_record(node, RECORD).get("replaced", {}),
    }
    relabel(
        client, name, {LABELS[part]: pool["operator"][part]["name"] for part in parts}, replaced=replaced, waits=None
    )
    if "mig" in parts:
        await_mig(client, name, seconds)
