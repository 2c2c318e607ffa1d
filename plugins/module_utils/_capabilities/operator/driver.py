"""The GPU Operator's driver, one node at a time.

Its upgrade controller evicts jobs by itself. So every node is held back from it, and let go inside maintenance.
"""

from __future__ import annotations

from typing import NamedTuple

from ..._base import clock
from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.types import Json, ModuleResult
from ..._clients.kube import rollout
from ..._clients.kube.client import NODES, Client
from ..._clients.kube.node_updates import each_node
from ..._model.kube.objects import is_leaving, is_ready, labels_of, name_of
from ..._model.kube.pod_trouble import trouble_of
from ..._model.records import driver_record, maintenance_record, operator_record
from ..._plan.gpu_operator import SKIP, UPGRADE_STATE, Operator
from .spec import VERSION

DAEMON_SET = "nvidia-driver-daemonset"
DONE, REQUIRED, FAILED = "upgrade-done", "upgrade-required", "upgrade-failed"
# The controller lifts any cordon that it did not see when the node began to wait.
KEEP_CORDON = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"


class Pod(NamedTuple):
    """A node's driver pod. It is current if it is of the DaemonSet's newest template."""

    item: Json
    is_current: bool


def pods(client: Client, operator: Operator) -> dict[str, Pod]:
    """The driver's pod on each node that has one."""
    daemon_sets = (
        item
        for item in client.all_of("apps/v1", "DaemonSet", operator.namespace or "default")
        if name_of(item).startswith(DAEMON_SET)
    )
    return {
        pod["spec"].get("nodeName", ""): Pod(pod, current)
        for item in daemon_sets
        for pod, current in rollout.daemon_pods(client, item)
        if not is_leaving(pod)
    }


def has_version(pod_or_template: Json, version: str | None) -> bool:
    images = [container["image"] for container in pod_or_template["spec"]["containers"]]
    return not version or any(f":{version}-" in f"{image}-" or image.endswith(f"@{version}") for image in images)


def has_controller(operator: Operator) -> bool:
    return bool(operator.setting("driver.upgradePolicy.autoUpgrade"))


def _is_upgrading(node: Json) -> bool:
    return labels_of(node).get(UPGRADE_STATE) not in (None, DONE)


def await_all(client: Client, operator: Operator, seconds: float) -> None:
    """Waits for the end of every node's upgrade. A node has no driver pod while the controller replaces it."""
    served = pods(client, operator)
    for node in list(client.each(NODES)):
        if name_of(node) in served or _is_upgrading(node):
            _follow(client, operator, name_of(node), seconds)


def is_held(node: Json) -> bool:
    return bool(operator_record.read(node).get("held"))


def _hold_patch(node: Json, held: bool, state: str | None = None, annotations: Json | None = None) -> Json:
    labels = {SKIP: "true" if held else None}
    if state:
        labels[UPGRADE_STATE] = state
    noted = operator_record.noted(node, held=held)
    return {"metadata": {"labels": labels, "annotations": {**noted, **(annotations or {})}}}


def hold_all(client: Client, operator: Operator) -> None:
    """Holds every node back, also outside the fleet: the cluster has one version. Another's skip label stays theirs."""
    served = pods(client, operator)
    nodes = [node for node in client.each(NODES) if name_of(node) in served]
    each_node(client, nodes, lambda node: None if SKIP in labels_of(node) else _hold_patch(node, True))


def release(client: Client, node: Json) -> None:
    """Ends the hold on a node whose driver is current."""
    # The controller never ends a wait by itself, and would evict the jobs for nothing.
    state = DONE if labels_of(node).get(UPGRADE_STATE) == REQUIRED else None
    each_node(client, [node], lambda fresh: _hold_patch(fresh, False, state))


def note_waits(client: Client, node: Json, version: str | None) -> None:
    each_node(client, [node], lambda fresh: driver_record.patch(fresh, waits=version))


def _is_up_to_date(operator: Operator, pod: Pod) -> bool:
    return pod.is_current and is_ready(pod.item) and has_version(pod.item, operator.setting(VERSION))


def _follow(client: Client, operator: Operator, name: str, seconds: float) -> list[str]:
    """Waits for the end of the node's upgrade, giving each state `seconds`. Returns the states that were seen."""
    seen: list[str] = []
    since = clock.monotonic()
    for wait in attempts(20 * seconds, waiting_for=f"the GPU Operator to upgrade the driver on {name}"):
        state = labels_of(client.node(name)).get(UPGRADE_STATE, "no state")
        pod = pods(client, operator).get(name)
        if seen[-1:] != [state]:
            seen.append(state)
            since = clock.monotonic()
        # The `upgrade-done` of the last upgrade stands until the controller has seen the new template.
        if state == DONE and pod and _is_up_to_date(operator, pod):
            return seen
        if state == FAILED or clock.monotonic() > since + seconds:
            break
        wait.update(f"its state is {state}")
    outcome = "failed" if seen[-1] == FAILED else f"has stalled in {seen[-1]} for {seconds:.0f} s"
    if pod:
        events = client.all_of("v1", "Event", pod.item["metadata"]["namespace"])
        if trouble := trouble_of(pod.item, events):
            outcome += f": {trouble}"
    raise FleetError(
        f"The GPU Operator's upgrade of {name} {outcome}. It went through {', '.join(seen)}. "
        "Look at the node's driver pod. To roll back, set the earlier version and run upgrade"
    )


def _must_start_over(client: Client, operator: Operator, node: Json) -> bool:
    """Whether the node's last upgrade failed, or stalled with another version."""
    if not _is_upgrading(node):
        return False
    pod = pods(client, operator).get(name_of(node))
    return labels_of(node)[UPGRADE_STATE] == FAILED or not (pod and pod.is_current)


def upgrade(client: Client, operator: Operator, name: str, seconds: float) -> ModuleResult:
    """Lets the upgrade controller do one node that is in maintenance, and follows it."""
    node = client.node(name)
    if maintenance_record.phase_of(node) != "changing":
        raise FleetError(f"{name} is in service. Change it inside the maintenance role.")
    if SKIP in labels_of(node) and not is_held(node):
        raise FleetError(f"Someone has set {SKIP} on {name}. Remove it, or leave the node out.")
    # Setting this state is NVIDIA's way to try a node again.
    state = REQUIRED if _must_start_over(client, operator, node) else None

    def let_go(fresh: Json) -> Json:
        if not maintenance_record.stayed_cordoned(fresh):
            raise FleetError(
                f"Someone has uncordoned {name}, and the GPU Operator would evict any job that has landed there."
                " Run again to drain it."
            )
        return _hold_patch(fresh, False, state, {KEEP_CORDON: "true"})

    client.update_node(node, let_go)
    seen = _follow(client, operator, name, seconds)
    client.update_node(client.node(name), lambda __: {"metadata": {"annotations": {KEEP_CORDON: None}}})
    note_waits(client, client.node(name), None)
    return {"changed": True, "msg": f"{name} went through {', '.join(seen)}"}
