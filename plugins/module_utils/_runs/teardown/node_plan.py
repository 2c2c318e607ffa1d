"""What goes from one node, and what stays. It does no I/O itself."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._base.types import Json
from ..._model.consent import Kept
from ..._model.node.belongings import Belongings
from ..._model.teardown import Belonging, Member
from ..capabilities import MACHINE_PARTS, MachinePart


@dataclass
class Plan:
    # Only the parts of which something goes.
    by_part: dict[MachinePart, list[Belonging]] = field(default_factory=dict)
    kept: list[Kept] = field(default_factory=list)

    @property
    def going(self) -> list[Belonging]:
        return [belonging for belongings in self.by_part.values() for belonging in belongings]


def kept(member: Member, belonging: Belonging, obstacle: str | None) -> Kept:
    name = member.pool if belonging.needs_confirmation else None
    return Kept(belonging.title, member.pool, member.name, name, obstacle, includes_cache=belonging.is_cache)


def decide(member: Member, belongings: Belongings, pods: list[Json]) -> Plan:
    plan = Plan()
    for part in MACHINE_PARTS:
        for belonging in part.find(member, belongings, pods):
            if belonging.obstacle or (belonging.needs_confirmation and not member.is_confirmed):
                plan.kept.append(kept(member, belonging, belonging.obstacle))
            else:
                plan.by_part.setdefault(part, []).append(belonging)
    return plan
