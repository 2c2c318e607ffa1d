"""MIG's part of teardown: a node gets back the layout that our first change replaced."""

from __future__ import annotations

from ..._base.errors import not_none
from ..._base.types import Json
from ..._clients.kube import agent
from ..._clients.kube.client import Client
from ..._maintenance.teardown_guard import why_busy
from ..._model.node.belongings import Belongings
from ..._model.teardown import Belonging, Member

LAYOUT_SECONDS = 300


def find(member: Member, belongings: Belongings, pods: list[Json]) -> list[Belonging]:
    if not belongings["layout"]:
        return []
    obstacle = why_busy(member.node, pods) or belongings["layout_obstacle"]
    lost = belongings.get("lost_profiles", [])
    return [
        Belonging(
            "the MIG layout",
            is_disruptive=True,
            needs_confirmation=True,
            obstacle=obstacle,
            losses={"remove_mig_profiles": lost},
        )
    ]


def remove(client: Client, member: Member, _going: list[Belonging]) -> None:
    agent.ask(client, not_none(member.agent), "put back", {}, LAYOUT_SECONDS)
