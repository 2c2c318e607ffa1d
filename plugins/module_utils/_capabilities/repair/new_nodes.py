"""The nodes that take the place of replaced ones. Each is kept closed until it has been tested."""

from __future__ import annotations

from collections.abc import Collection
from typing import TypedDict

from ..._base.errors import FleetError
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube import dra
from ..._clients.kube.client import Client
from ..._description.description import Fleet
from ..._maintenance import departure, inspection
from ..._model.kube.objects import holds_gpu, is_ready
from ..._model.records import maintenance_record
from . import replacement


class Arrival(TypedDict):
    """How a replacement has ended. Without a node, `msg` is the error."""

    node: str | None
    # Whether it is ours to test.
    closed: bool
    msg: str


def under_way(client: Client, fleet: Fleet) -> list[str]:
    """The named nodes whose machine is gone or going. One that still works gets an ordinary turn, with its drain."""

    def has_begun(name: str, note: replacement.Pending) -> bool:
        node = departure.find(client, name)
        if not node or node["metadata"]["uid"] != note["uid"]:
            return True
        return note["stage"] != "noted" and not is_ready(node)

    pending = replacement.pending(client)
    return [name for name in fleet.only_nodes if name in pending and has_begun(name, pending[name])]


def await_closed(client: Client, fleet: Fleet, old: str) -> Arrival:
    """Waits for the new node, and quarantines it. One that has a job already is left in service."""
    name = replacement.finish(client, fleet, old, fleet.rollout_timeout)
    reason = f"it replaces {old}, and has not been tested"

    def close(node: Json) -> Json | None:
        return None if maintenance_record.read(node) else maintenance_record.quarantine(node, reason)

    def reopen(node: Json) -> Json | None:
        return maintenance_record.remove(node) if maintenance_record.is_parked(node) else None

    node = client.update_node(client.node(name), close)
    quarantine = maintenance_record.quarantine_of(node)
    if not quarantine or quarantine["reason"] != reason:
        return Arrival(node=name, closed=False, msg="it is in another maintenance")
    if any(map(holds_gpu, dra.pods_on(client, name))):
        client.update_node(node, reopen)
        return Arrival(node=name, closed=False, msg="it has a job already")
    return Arrival(node=name, closed=True, msg="it waits for its test")


def _await_ready(client: Client, fleet: Fleet, old: str) -> Arrival:
    try:
        arrival = await_closed(client, fleet, old)
        if arrival["node"] and arrival["closed"]:
            node = client.node(arrival["node"])
            replacement.await_reboot(client, fleet, node)
            inspection.await_fitness(client, fleet, node, fleet.rollout_timeout, with_clients=True)
    except FleetError as error:
        return Arrival(node=None, closed=False, msg=str(error).rstrip("."))
    return arrival


def await_all(client: Client, fleet: Fleet, replaced: Collection[str]) -> dict[str, Arrival]:
    """By the old node's name. Each new one has had time to start its driver, its plugin and its exporter."""
    return dict(zip(replaced, concurrently(lambda old: _await_ready(client, fleet, old), replaced), strict=True))
