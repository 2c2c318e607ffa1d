"""Replacing outdated device plugin pods. A new plugin forgets which GPUs were unhealthy, so this is not left to the DaemonSet."""

from __future__ import annotations

from .. import _clock
from .._common import APP, OURS, SYSTEM_NAMESPACE, FleetError, Json, attempts, concurrently, listed
from .._kube import agent, rollout
from .._kube.client import METADATA, NODES, Client, pod_path, selecting
from .._kube.objects import allocatable_gpus, annotations_of, is_leaving, is_ours, is_ready, name_of
from .._kube.pod_trouble import trouble_of
from .._maintenance import budget, ledger, record
from .._verify.node_checks import advertised

REASON = record.PLUGIN_RESTART
UNHEALTHY = "the plugin holds a GPU as unhealthy"


def _sickness(client: Client, node: Json, pod: Json, agents: dict[str, Json]) -> str | None:
    if not is_ready(pod):
        return None
    healthy, capacity = allocatable_gpus(node), node["status"].get("capacity", {})
    # A resource of an earlier layout can linger in the capacity, with nothing allocatable.
    by_capacity = UNHEALTHY if not healthy or any(str(count) != capacity.get(name) for name, count in healthy.items()) else None
    if name_of(node) not in agents:
        return by_capacity
    try:
        host = agent.ask(client, agents[name_of(node)], "evidence", {"timeout": 20})
    except FleetError as error:
        return f"its GPUs could not be read: {error}"
    if host["nvml"].get("no_tool"):
        return by_capacity
    gpus = host["nvml"]["gpus"]
    fault = host["nvml"]["error"] or next((f"GPU {gpu['index']}: {gpu['error']}" for gpu in gpus if gpu["error"]), None)
    if host["nvml"].get("vendor") == "amd":
        return fault or by_capacity
    return fault or (UNHEALTHY if healthy != advertised(gpus, host["plugin_config"] or {}) else None)


def _await_successor(client: Client, name: str, old: Json, seconds: float) -> None:
    trouble, steady = None, 0
    for __ in attempts(seconds):
        pod = next((pod for pod in client.pods_on(name) if is_ours(pod, "device-plugin") and pod["metadata"]["uid"] != old["metadata"]["uid"]), None)
        trouble = pod and trouble_of(pod, client.all_of("v1", "Event", SYSTEM_NAMESPACE))
        if trouble:
            break
        # The plugin has no probe: one that is about to fail is Ready for a moment.
        steady = steady + 1 if pod and is_ready(pod) and allocatable_gpus(client.node(name)) else 0
        if steady == 3:
            return
    raise FleetError(f"The new device plugin on {name} does not serve its GPUs: {trouble or f'not after {seconds:.0f} s'}. The other nodes keep the old one.")


def _replace(client: Client, node: Json, pod: Json, seconds: float) -> None:
    """The cordon keeps new pods away while the kubelet has no plugin, since it would reject them."""
    client.update_node(node, lambda fresh: None if record.of(fresh) else record.cordon(fresh, REASON))
    try:
        client.delete(pod_path(pod))
        _await_successor(client, name_of(node), pod, seconds)
    finally:
        _lift(client, client.node(name_of(node)))


def _lift(client: Client, node: Json) -> None:
    client.update_node(node, lambda fresh: record.lift(fresh) if record.of(fresh).get("reason") == REASON else None)


def converge(client: Client, names: set[str], max_unavailable: str, seconds: float, check_mode: bool) -> Json:
    nodes = {name_of(node): node for node in client.each(NODES, accept=METADATA) if name_of(node) in names}
    left_cordoned = [name for name, node in nodes.items() if record.of(node).get("reason") == REASON]
    daemon_sets = client.all_of("apps/v1", "DaemonSet", SYSTEM_NAMESPACE, selecting({**OURS, APP: "device-plugin"}))
    behind = [item for item in daemon_sets if not rollout.is_updated(item)]
    pods = (pod for item in behind for pod, current in rollout.daemon_pods(client, item) if not current and not is_leaving(pod))
    # Plugins that are broken already go first.
    outdated = sorted((pod for pod in pods if pod["spec"].get("nodeName") in nodes), key=lambda pod: (is_ready(pod), pod["spec"]["nodeName"]))
    agents = agent.find(client) if outdated else {}

    def replace(pod: Json) -> str | None:
        """Why the pod stays, if it does. Earlier nodes may have taken minutes, so the node is read anew."""
        node = client.node(pod["spec"]["nodeName"])
        in_hand = record.of(node).get("reason") not in (None, REASON) or name_of(node) in budget.live_slots(ledger.read(client), _clock.now())
        if in_hand or not is_ready(node) or record.HOLD in annotations_of(node):
            return "it is down, on hold or in maintenance"
        sickness = _sickness(client, node, pod, agents)
        if not sickness and not check_mode:
            _replace(client, node, pod, seconds)
        return sickness

    if not check_mode:
        concurrently(lambda name: _lift(client, client.node(name)), left_cordoned)
    outcomes: dict[str, str | None] = {}
    while outdated:
        # Until one has worked, each is a canary.
        size = budget.allowance(max_unavailable, len(nodes)) if None in outcomes.values() else 1
        batch, outdated = outdated[:size], outdated[size:]
        outcomes |= zip((pod["spec"]["nodeName"] for pod in batch), concurrently(replace, batch), strict=True)
    skipped = {name: reason for name, reason in outcomes.items() if reason}
    warnings = [f"The device plugin stays outdated on {listed(f'{name} ({reason})' for name, reason in skipped.items())}."] if skipped else []
    replaced = [name for name in outcomes if name not in skipped]
    diff = {"before": dict.fromkeys(replaced, "outdated"), "after": dict.fromkeys(replaced, "current")}
    return {"changed": bool(replaced or left_cordoned), "replaced": replaced, "left": skipped, "warnings": warnings, "diff": diff}
