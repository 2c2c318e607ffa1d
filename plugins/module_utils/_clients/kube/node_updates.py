"""Patching many nodes, of which any may leave the cluster meanwhile."""

from __future__ import annotations

from collections.abc import Callable

from ..._base.threads import concurrently
from ..._base.types import Json
from .client import ApiError, Client


def each_node(client: Client, nodes: list[Json], patch_for: Callable[[Json], Json | None]) -> None:
    def update(node: Json) -> None:
        try:
            client.update_node(node, patch_for)
        except ApiError as error:
            # An autoscaler may remove a node at any time.
            if error.status != 404:
                raise

    concurrently(update, nodes)
