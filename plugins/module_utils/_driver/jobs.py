"""Running a step of the node program's driver work through the agent."""

from __future__ import annotations

import uuid

from .._common import FleetError, Json, attempts
from .._kube import agent
from .._kube.client import Client

SECONDS = 3600
# The nodes do the work, so many can be waited for at once.
AT_ONCE = 64


def run(client: Client, node: str, step: str, patience: float, **request: object) -> Json:
    """`patience` is for a node that does not answer, as while containerd restarts. The job's id makes it safe to ask again."""
    request |= {"id": uuid.uuid4().hex, "step": step}
    for _ in attempts(SECONDS, 0):
        for _try in attempts(patience, 2):
            try:
                answer = agent.ask(client, agent.require(client, node), "driver job", request)
                break
            except agent.NodeFailure:
                raise
            except FleetError as error:
                silence = error
        else:
            raise silence
        if not answer.get("running"):
            return answer
    raise FleetError(f"its work has not ended after {SECONDS} s. Read journalctl -u gpufleet-driver there")
