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
    """`name` would remove it, once `obstacle` is out of the way."""

    what: str
    pool: str | None = None
    node: str | None = None
    name: str | None = None
    obstacle: str | None = None


@dataclass(frozen=True)
class Consent:
    pools: frozenset[str]
    volume: bool
    volume_name: str


def read(given: Collection[str], fleet: str | None, pools: Collection[str]) -> Consent:
    """No word allows two things, so a pool that is called like the volume has the short name. The fleet's name allows nothing."""
    volume_name = LONG_VOLUME if VOLUME in pools else VOLUME
    for name in given:
        if name not in (*pools, volume_name, LONG_VOLUME, fleet):
            raise FleetError(
                f"{VARIABLE}: there is no pool or volume {name}, and nothing was changed."
                f" {suggestion(name, {*pools, volume_name})}"
            )
    return Consent(frozenset(given) & frozenset(pools), volume_name in given or LONG_VOLUME in given, volume_name)


def sentences(kept: Iterable[Kept], most: int | None = None) -> list[str]:
    """Nodes that keep the same thing for the same reason share one."""
    groups: dict[Kept, list[str]] = {}
    for entry in kept:
        groups.setdefault(entry._replace(node=None), []).extend([entry.node] if entry.node else [])
    lines = []
    for entry, nodes in groups.items():
        where = f" on {listed(sorted(nodes), most or len(nodes))}" if nodes else ""
        why = f", since {entry.obstacle.rstrip('.')}" if entry.obstacle else ""
        how = (
            "run teardown"
            f" again{' after that' if entry.obstacle else ''}{f' with {entry.name} in {VARIABLE}' if entry.name else ''}"
        )
        lines.append(f"Kept {entry.what}{where}{why}. To remove it, {how}.")
    return lines
