"""Whether a node's device plugin may be restarted. A new plugin forgets which GPUs were unhealthy."""

from __future__ import annotations

from ..._base.errors import FleetError
from ..._base.types import Json
from ..._clients.kube import agent
from ..._clients.kube.client import Client
from ..._model.kube.objects import allocatable_gpus, is_ready, name_of
from ..._model.node.gpus import GpuReading
from ..._verify.checks.resources import advertised

UNHEALTHY = "the plugin reports a GPU as unhealthy"


def _by_capacity(node: Json) -> str | None:
    """The kubelet's own sign of an unhealthy GPU: it counts towards the capacity, and is not allocatable."""
    allocatable = allocatable_gpus(node)
    capacity = node["status"].get("capacity", {})
    # A resource of an earlier layout can linger in the capacity, with nothing allocatable.
    if allocatable and all(str(count) == capacity.get(name) for name, count in allocatable.items()):
        return None
    return UNHEALTHY


def _fault(reading: GpuReading) -> str | None:
    if reading["error"]:
        return reading["error"]
    return next((f"GPU {gpu['index']}: {gpu['error']}" for gpu in reading["gpus"] if gpu["error"]), None)


def blocker(client: Client, node: Json, pod: Json, agents: dict[str, Json]) -> str | None:
    """Why the plugin's pod must stay, if it must. One that is not Ready has nothing to forget."""
    if not is_ready(pod):
        return None
    if name_of(node) not in agents:
        return _by_capacity(node)
    try:
        host = agent.ask(client, agents[name_of(node)], "evidence", {"timeout": 20})
    except FleetError as error:
        return f"its GPUs could not be read: {error}"
    reading = host["nvml"]
    if reading.get("no_tool"):
        return _by_capacity(node)
    if fault := _fault(reading):
        return fault
    if reading.get("vendor") == "amd":
        return _by_capacity(node)
    expected = advertised(reading["gpus"], host["plugin_config"] or {})
    return None if allocatable_gpus(node) == expected else UNHEALTHY
