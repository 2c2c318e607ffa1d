"""Our plugin and exporter hold the GPUs open, and a drain leaves them. A node label takes them off the node."""

from __future__ import annotations

from .._base.errors import FleetError
from .._base.polling import attempts
from .._base.text import listed
from .._base.types import Json
from .._clients.kube import agent
from .._clients.kube.client import Client
from .._model import owners
from .._model.kube.objects import full_name, is_ours
from .._model.node.gpus import Process


def await_release(client: Client, node: str, seconds: float) -> list[Process]:
    """Waits until our pods have let go of the GPUs.

    Returns the processes that hold one still: the node's own services, and other owners' pods.
    """
    ours: set[str] = set()
    for __ in attempts(seconds, waiting_for=f"the device plugin and the exporter to release the GPUs of {node}"):
        pods = [pod for pod in client.pods_on(node) if is_ours(pod) and owners.part_of(pod)]
        ours |= {pod["metadata"]["uid"] for pod in pods}
        if not pods:
            agent_pod = agent.find(client, node).get(node)
            holders = agent.ask(client, agent_pod, "holders")["holders"] if agent_pod else []
            if not any(holder["pod_uid"] in ours for holder in holders):
                return holders
    culprit = listed(map(full_name, pods)) or "A process in one of gpufleet's pods"
    raise FleetError(f"{culprit} still holds the GPUs of {node} after {seconds:.0f} s. Look at its kubelet.")


def expected_on(client: Client, node: Json) -> set[str]:
    """The parts that a DaemonSet should run on the node."""
    runners = filter(None, map(owners.runner_of, client.all_of("apps/v1", "DaemonSet")))
    return {runner.part for runner in runners if runner.runs_on(node)}
