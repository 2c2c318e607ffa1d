"""The cache's part of teardown: the cache on each node, and the objects that lead to it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from ..._base.text import listed
from ..._base.types import Json
from ..._clients.kube import node_job
from ..._clients.kube.client import Client
from ..._model.kube.objects import full_name, labels_of, name_of
from ..._model.names import CACHE_SCOPE, SCOPE
from ..._model.node.belongings import Belongings
from ..._model.teardown import Belonging, Member
from .claims import claim_names

PATIENCE = 120


def is_config(item: Json) -> bool:
    """Whether one of our objects is the ConfigMap from which an agent that starts builds its cache."""
    return item["kind"] == "ConfigMap" and name_of(item).startswith("nvme-cache-")


def is_storage(item: Json) -> bool:
    """Whether one of our objects is a claim or a volume through which pods reach a cache."""
    return labels_of(item).get(SCOPE) == CACHE_SCOPE and item["kind"] != "ConfigMap"


def claims_among(items: Iterable[Json]) -> set[str]:
    return {full_name(item) for item in items if is_storage(item) and item["kind"] == "PersistentVolumeClaim"}


def _uses_cache(pod: Json, claims: Collection[str], path: str) -> bool:
    if not claim_names(pod).isdisjoint(claims):
        return True
    folders = (volume["hostPath"]["path"] for volume in pod["spec"].get("volumes", []) if "hostPath" in volume)
    return any(PurePosixPath(folder).is_relative_to(path) for folder in folders)


def find(member: Member, belongings: Belongings, pods: list[Json]) -> list[Belonging]:
    path = belongings["cache"]
    if not path:
        return []
    users = [full_name(pod) for pod in pods if _uses_cache(pod, member.cache_claims, path)]
    obstacle = f"{listed(users)} uses it" if users else None
    title = f"the cache at {path}"
    return [
        Belonging(
            title,
            is_disruptive=True,
            needs_confirmation=True,
            obstacle=obstacle,
            is_cache=True,
            losses={"erase_disks": belongings.get("cache_disks", [])},
        )
    ]


def remove(client: Client, member: Member, _going: list[Belonging]) -> None:
    node_job.run(client, member.name, "cache", PATIENCE, step="forget")
