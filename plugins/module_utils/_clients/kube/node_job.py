"""Running the node program's long work through the agent."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Collection

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.threads import concurrently
from ..._base.types import Json
from . import agent
from .client import Client

SECONDS = 3600
# The nodes do the work, so many can be waited for at once.
AT_ONCE = 64


def _ask(client: Client, node: str, request: Json, patience: float) -> Json:
    silences = []
    for __ in attempts(patience, 2):
        try:
            return agent.ask(client, agent.require(client, node), "job", request)
        except agent.NodeFailure:
            raise
        except FleetError as error:
            silences.append(error)
    raise silences[-1]


def run(client: Client, node: str, work: str, patience: float, **request: object) -> Json:
    """`patience` is for a node that does not answer, as while containerd restarts. The job's id makes it safe to ask again."""
    request |= {"id": uuid.uuid4().hex, "work": work}
    for __ in attempts(SECONDS, 0):
        answer = _ask(client, node, request, patience)
        if not answer.get("running"):
            return answer
    raise FleetError(f"its work has not ended after {SECONDS} s. Read journalctl -u gpufleet-{work} there")


def on_each(names: Collection[str], work: Callable[[str], Json]) -> tuple[dict[str, Json], dict[str, str]]:
    """The results, and the failures. Every node gets to its end."""

    def attempt(name: str) -> Json:
        try:
            return work(name)
        except FleetError as error:
            return {"failure": str(error)}

    answers = dict(zip(names, concurrently(attempt, names, AT_ONCE), strict=True))
    failures = {name: answer["failure"] for name, answer in answers.items() if "failure" in answer}
    return {name: answer for name, answer in answers.items() if name not in failures}, failures
