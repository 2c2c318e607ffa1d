"""What gpufleet_teardown_confirm allows, and how a run words what it keeps. No I/O."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from .._base.errors import FleetError
from .._base.text import listed, suggestion
from .names import MONITORING_NAMESPACE

VARIABLE = "gpufleet_teardown_confirm"
VOLUME = "prometheus"
LONG_VOLUME = f"{MONITORING_NAMESPACE}/{VOLUME}"


class Kept(NamedTuple):
    """Something that teardown leaves."""

    what: str
    pool: str | None = None
    node: str | None = None
    # The confirmation that would remove it, once the obstacle is out of the way.
    name: str | None = None
    obstacle: str | None = None
    # Whether a node's cache is or may be part of it, so that the pool's claims must stay too.
    includes_cache: bool = False


@dataclass(frozen=True)
class Consent:
    """What the user has confirmed."""

    pools: frozenset[str]
    volume: bool
    # The name that confirms the removal of Prometheus's volume.
    volume_name: str


def read(given: Collection[str], fleet: str | None, pools: Collection[str]) -> Consent:
    """Reads the confirmations. The fleet's name is accepted, and allows nothing.

    No word allows two things, so a pool that is called like the volume has the short name.
    """
    volume_name = LONG_VOLUME if VOLUME in pools else VOLUME
    for name in given:
        if name not in (*pools, volume_name, LONG_VOLUME, fleet):
            hint = suggestion(name, {*pools, volume_name})
            raise FleetError(f"{VARIABLE}: there is no pool or volume {name}, and nothing was changed. {hint}")
    return Consent(frozenset(given) & frozenset(pools), volume_name in given or LONG_VOLUME in given, volume_name)


def _sentence(entry: Kept, nodes: list[str], most: int | None, verb: str) -> str:
    where = f" on {listed(sorted(nodes), most or len(nodes))}" if nodes else ""
    why = f", since {entry.obstacle.rstrip('.')}" if entry.obstacle else ""
    when = " after that" if entry.obstacle else ""
    how = f" with {entry.name} in {VARIABLE}" if entry.name else ""
    return f"{verb} {entry.what}{where}{why}. To remove it, run teardown again{when}{how}."


def why_kept(entry: Kept) -> str:
    return entry.obstacle or f"its removal needs {entry.name} in {VARIABLE}"


def sentences(kept: Iterable[Kept], most: int | None = None, verb: str = "Kept") -> list[str]:
    """A sentence for each thing that is kept. Nodes that keep the same thing for the same reason share one."""
    groups: dict[Kept, list[str]] = {}
    for entry in kept:
        nodes = groups.setdefault(entry._replace(node=None), [])
        if entry.node:
            nodes.append(entry.node)
    return [_sentence(entry, nodes, most, verb) for entry, nodes in groups.items()]
