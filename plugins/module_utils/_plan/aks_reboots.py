"""AKS reboots each new MIG node once, a minute after its kubelet starts. Until then, Ready means nothing."""

from __future__ import annotations

from datetime import datetime

from .._base import clock
from .._base.polling import attempts
from .._base.text import listed
from .._base.types import Json
from .._description.aks_pool import MIG
from .._model.kube.objects import is_ready, name_of
from .aks_cluster import Cluster, nodes_of

# By this age a node has gone down for its reboot, if it ever will.
REBOOT_DUE_SECONDS = 300
# An older node that is not Ready is broken, and no longer rebooting.
NEW_SECONDS = 900


def reboots_new_nodes(pool: Json) -> bool:
    return bool(pool["properties"].get(MIG))


def _age(node: Json, now: float) -> float:
    return now - datetime.fromisoformat(node["metadata"]["creationTimestamp"]).timestamp()


def is_new(node: Json, now: float) -> bool:
    return _age(node, now) < NEW_SECONDS


def is_pending(node: Json, reboot_events: list[Json], now: float) -> bool:
    """Whether the node's reboot is yet to come or to end. The kubelet's event names the boot that followed one."""
    if not is_new(node, now):
        return False
    if not is_ready(node):
        return True
    boot = node["status"]["nodeInfo"]["bootID"]
    has_rebooted = any(boot in event["message"] for event in reboot_events)
    return not has_rebooted and _age(node, now) < REBOOT_DUE_SECONDS


def _pending(cluster: Cluster, name: str) -> set[str]:
    new = [node for node in nodes_of(cluster.client, name) if is_new(node, clock.now())]
    if not new:
        return set()
    events = list(cluster.client.each("/api/v1/namespaces/default/events", fields="reason=Rebooted"))
    return {name_of(node) for node in new if is_pending(node, events, clock.now())}


def wait(cluster: Cluster, name: str, current: Json) -> list[str]:
    """Waits for the reboots, except those of nodes that join meanwhile. Returns a warning if one does not end."""
    if not reboots_new_nodes(current):
        return []
    waiting = _pending(cluster, name)
    for wait in attempts(
        REBOOT_DUE_SECONDS + cluster.fleet.rollout_timeout,
        2,
        waiting_for=f"AKS to reboot the new MIG nodes of pool {name}",
    ):
        if not waiting:
            return []
        waiting &= _pending(cluster, name)
        wait.update(f"left: {listed(sorted(waiting))}")
    if not waiting:
        return []
    return [f"Pool {name}: AKS reboots each new MIG node, and {listed(sorted(waiting))} has not come back."]
