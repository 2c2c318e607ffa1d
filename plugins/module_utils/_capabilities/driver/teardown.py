"""The driver's part of teardown: our package holds, and our settings of the container runtime. The driver stays."""

from __future__ import annotations

from ..._base.types import Json
from ..._clients.kube import node_job
from ..._clients.kube.client import Client
from ..._maintenance.teardown_guard import why_busy
from ..._model.node.belongings import Belongings
from ..._model.teardown import Belonging, Member

PATIENCE = 120


def find(member: Member, belongings: Belongings, pods: list[Json]) -> list[Belonging]:
    found = []
    if holds := belongings["holds"]:
        found.append(Belonging("the package holds", parts=holds))
    if files := belongings["settings"]:
        obstacle = why_busy(member.node, pods)
        found.append(
            Belonging(
                "the runtime's settings",
                is_disruptive=True,
                obstacle=obstacle,
                losses={"restart_runtime": files},
                parts=files,
            )
        )
    return found


def remove(client: Client, member: Member, going: list[Belonging]) -> None:
    """The node always drops the holds. It puts the settings back only if it is told that it is idle."""
    with_settings = any(belonging.is_disruptive for belonging in going)
    node_job.run(client, member.name, "driver", PATIENCE, step="forget", idle=with_settings)
