"""The pools and nodes that a run may touch, and the namespaces that it reports on."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any

from .._base.errors import FleetError
from .._base.text import suggestion


@dataclass(frozen=True)
class Scope:
    """The limits of a run. Each is None where it is absent, and else the names that it allows, even if none."""

    pools: tuple[str, ...] | None = None
    nodes: tuple[str, ...] | None = None
    # It narrows only what verify and usage report.
    namespaces: tuple[str, ...] | None = None

    @classmethod
    def from_names(cls, stored: Mapping[str, Any]) -> Scope:
        """The scope that a report or saved evidence records."""
        limits = (stored.get(field.name) for field in fields(cls))
        return cls(*(None if names is None else tuple(names) for names in limits))

    @property
    def limits_pools(self) -> bool:
        return self.pools is not None

    @property
    def limits_nodes(self) -> bool:
        return self.nodes is not None

    @property
    def is_whole_fleet(self) -> bool:
        return not self.limits_pools and not self.limits_nodes

    def has_pool(self, pool: str | None) -> bool:
        """Whether the limit on pools allows it. That on nodes may still leave out its nodes."""
        return self.pools is None or pool in self.pools

    def has_whole_pool(self, pool: str) -> bool:
        return self.has_pool(pool) and not self.limits_nodes

    def has_node(self, node: str, pool: str | None) -> bool:
        return self.has_pool(pool) and (self.nodes is None or node in self.nodes)

    def has_namespace(self, namespace: str) -> bool:
        return self.namespaces is None or namespace in self.namespaces

    def has_namespaces_of(self, other: Scope) -> bool:
        """Whether this allows every namespace that the other does."""
        if other.namespaces is None:
            return self.namespaces is None
        return all(map(self.has_namespace, other.namespaces))

    def check_pools(self, known: Collection[str]) -> None:
        for name in self.pools or ():
            if name not in known:
                raise FleetError(f"gpufleet_only_pools: there is no pool {name}. {suggestion(name, known)}")

    def check_nodes(self, known: Collection[str]) -> None:
        for name in self.nodes or ():
            if name not in known:
                raise FleetError(f"gpufleet_only_nodes: {name} is in no pool of this run. {suggestion(name, known)}")
