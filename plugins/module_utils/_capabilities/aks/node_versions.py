"""The image and the driver of a pool's nodes, before and after an upgrade."""

from __future__ import annotations

import contextlib
from typing import Literal, TypedDict

from ..._base.errors import FleetError
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube import agent
from ..._clients.kube.node_updates import each_node
from ..._description.pools import Pool
from ..._model.azure.identity import IMAGE, PREVIOUS_IMAGE
from ..._model.kube.objects import is_ready, labels_of, name_of
from ..._model.records.image_record import PreviousImage
from ..._model.records.versioned import write_record
from ..._plan.aks_cluster import Cluster, azure_name, nodes_of


class NodeVersions(TypedDict):
    """What one node runs. What was not read is None."""

    image: str | None
    driver: str | None


def read(cluster: Cluster, pool: Pool) -> dict[str, NodeVersions]:
    agents = agent.find(cluster.client) if cluster.fleet.agent else {}

    def of_node(node: Json) -> NodeVersions:
        driver = None
        if name_of(node) in agents and is_ready(node):
            with contextlib.suppress(FleetError):
                driver = agent.ask(cluster.client, agents[name_of(node)], "gpus", {"timeout": 20})["driver_version"]
        return NodeVersions(image=labels_of(node).get(IMAGE), driver=driver)

    nodes = nodes_of(cluster.client, azure_name(pool))
    return dict(zip(map(name_of, nodes), concurrently(of_node, nodes), strict=True))


def _summary(nodes: dict[str, NodeVersions], part: Literal["image", "driver"]) -> str:
    distinct = {versions[part] or "unknown" for versions in nodes.values()}
    return ", ".join(sorted(distinct)) or "no nodes"


def changes(before: dict[str, NodeVersions], after: dict[str, NodeVersions]) -> list[str]:
    return [
        f"image {_summary(before, 'image')} -> {_summary(after, 'image')}",
        f"driver {_summary(before, 'driver')} -> {_summary(after, 'driver')}",
    ]


def note_previous(
    cluster: Cluster, pool: Pool, before: dict[str, NodeVersions], after: dict[str, NodeVersions]
) -> None:
    """Where the image has changed, notes on the new nodes what the pool ran before, for the report."""
    if _summary(before, "image") == _summary(after, "image"):
        return
    previous = PreviousImage(image=_summary(before, "image"), driver=_summary(before, "driver"))
    noted = write_record(previous)
    nodes = nodes_of(cluster.client, azure_name(pool))
    each_node(cluster.client, nodes, lambda __: {"metadata": {"annotations": {PREVIOUS_IMAGE: noted}}})
