"""The pause of a node that has no driver. It ends when the node has one, and not when a maintenance ends."""

from __future__ import annotations

from .._clients.kube import agent
from .._clients.kube.client import Client
from .._model.kube.objects import labels_of
from .._model.names import PAUSED
from .._model.records import driver_record


def end_if_driver_runs(client: Client, name: str) -> None:
    """Ends the pause after a change that has installed the driver."""
    node = client.node(name)
    if labels_of(node).get(PAUSED) != driver_record.NO_DRIVER:
        return
    agent_pod = agent.find(client, name).get(name)
    if agent_pod and agent.ask(client, agent_pod, "gpus", {"timeout": 20})["driver_version"]:
        client.update_node(node, lambda fresh: driver_record.keep_clients_off(fresh, False))
