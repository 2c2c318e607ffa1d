"""The gate's part of teardown on a node without Python. Elsewhere the node program removes its files with the rest."""

from __future__ import annotations

from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube import agent
from ..._clients.kube.client import Client
from ..._model.teardown import Removal, Report
from .gate import OPEN, STATE, in_agent

FIND = f"if test -e {OPEN}; then echo found; fi"
REMOVE = f"rm {OPEN} && {{ rmdir {STATE} 2> /dev/null || true; }}"


def unmark(client: Client, _nodes: list[Json], pool_of: dict[str, str], check_mode: bool) -> Report:
    agents = {name: pod for name, pod in agent.running(client).items() if name in pool_of and agent.lacks_python(pod)}
    answers = concurrently(lambda pod: in_agent(client, pod, FIND), agents.values())
    names = [name for name, found in zip(agents, answers, strict=True) if found]
    if not check_mode:
        concurrently(lambda name: in_agent(client, agents[name], REMOVE), names)
    return Report([Removal.on_node("the gate's file", name) for name in names])
