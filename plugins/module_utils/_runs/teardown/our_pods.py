"""Stopping our plugin and exporter, and waiting for our pods to end."""

from __future__ import annotations

from collections.abc import Collection

from ..._base.polling import attempts
from ..._base.text import listed
from ..._base.types import Json
from ..._capabilities.cache import teardown as cache
from ..._clients.kube.client import NODES, Client
from ..._model.kube.objects import allocatable_gpus, is_ours, is_ready, labels_of, name_of
from ..._model.names import APP, SYSTEM_NAMESPACE
from .findings import Findings

GPU_CLIENTS = ("device-plugin", "gpu-exporter")
WITHDRAWAL_SECONDS = 30


def _nodes_running(client: Client, apps: Collection[str]) -> set[str | None]:
    pods = client.all_of("v1", "Pod", SYSTEM_NAMESPACE)
    return {pod["spec"].get("nodeName") for pod in pods if is_ours(pod) and labels_of(pod).get(APP) in apps}


def await_end(found: Findings, apps: Collection[str], nodes: list[Json]) -> None:
    """Waits for the apps' pods on these nodes. A dead node's pods never end, and are not waited for."""
    live = {name_of(node) for node in nodes if is_ready(node)}
    for __ in attempts(found.fleet.rollout_timeout, waiting_for=f"the pods of {listed(apps)} to end"):
        if live.isdisjoint(_nodes_running(found.client, apps)):
            return


def _await_withdrawal(client: Client, names: Collection[str]) -> None:
    """GPUs that are still advertised would look like another owner's plugin to the next run."""
    for __ in attempts(WITHDRAWAL_SECONDS, waiting_for="the nodes to stop offering GPUs"):
        if not any(name_of(node) in names and is_ready(node) and allocatable_gpus(node) for node in client.each(NODES)):
            return


def _is_gpu_client(item: Json) -> bool:
    return item["kind"] == "DaemonSet" and labels_of(item).get(APP) in GPU_CLIENTS


def stop_gpu_clients(found: Findings) -> None:
    """From here on no new job gets a GPU, so a node that is idle stays so."""
    served = set(map(name_of, found.nodes)) & _nodes_running(found.client, ["device-plugin"])
    found.delete(list(filter(_is_gpu_client, found.items)))
    # Without its ConfigMap, no agent that starts builds a cache anew.
    found.delete(list(filter(cache.is_config, found.items)))
    await_end(found, GPU_CLIENTS, found.nodes)
    _await_withdrawal(found.client, served)
