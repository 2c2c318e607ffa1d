"""What goes from one node, and what stays. It does no I/O itself."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..._base.types import Json
from ..._capabilities.cache import teardown as cache
from ..._capabilities.driver import teardown as driver
from ..._capabilities.mig import teardown as mig
from ..._clients.kube.client import Client
from ..._model.consent import Kept
from ..._model.node.belongings import Belongings
from ..._model.teardown import Belonging, Member


class Part(NamedTuple):
    """One capability's share of a node."""

    # Picks its own things from the node program's answer. It is also given the node's unfinished pods.
    find: Callable[[Member, Belongings, list[Json]], list[Belonging]]
    # Removes those of them that may go.
    remove: Callable[[Client, Member, list[Belonging]], None]


# In the order of their removal.
PARTS = (
    Part(cache.find, cache.remove),
    Part(driver.find, driver.remove),
    Part(mig.find, mig.remove),
)


@dataclass
class Plan:
    # Only the parts of which something goes.
    by_part: dict[Part, list[Belonging]] = field(default_factory=dict)
    kept: list[Kept] = field(default_factory=list)

    @property
    def going(self) -> list[Belonging]:
        return [belonging for belongings in self.by_part.values() for belonging in belongings]


def kept(member: Member, belonging: Belonging, obstacle: str | None) -> Kept:
    name = member.pool if belonging.needs_confirmation else None
    return Kept(belonging.title, member.pool, member.name, name, obstacle, includes_cache=belonging.is_cache)


def decide(member: Member, belongings: Belongings, pods: list[Json]) -> Plan:
    plan = Plan()
    for part in PARTS:
        for belonging in part.find(member, belongings, pods):
            if belonging.obstacle or (belonging.needs_confirmation and not member.is_confirmed):
                plan.kept.append(kept(member, belonging, belonging.obstacle))
            else:
                plan.by_part.setdefault(part, []).append(belonging)
    return plan
