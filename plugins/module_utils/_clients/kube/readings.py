"""Reading many nodes through their agents. One visit serves several tasks, through a file that ends with the run."""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, overload

from ..._base.digests import digest
from ..._base.errors import FleetError
from ..._base.threads import on_nodes
from ..._base.types import Json
from ..._model.node.actions import Action, Message
from ..._model.node.cache import CachePlan, DesiredCache
from ..._model.node.driver import DesiredDriver, DriverSurvey
from ..._model.node.partition import PartitionPlan, PartitionRequest, PartitionResult, PlanRequest
from ..._model.node.setup import Setup, SetupRequest
from . import agent
from .client import Client

ARGUMENTS = {"readings": {"type": "path"}}
# One node's answers, by the digest of the action and its request.
Answers = dict[str, Message]


def take(client: Client, questions: Mapping[str, Mapping[Action, Message]], path: str) -> list[str]:
    """Asks each node its `questions`, saves the answers, and returns the nodes that gave any.

    What fails is left out, so that the task which needs it asks again, and says why it failed.
    """
    pods = agent.find(client)

    def visit(name: str) -> Answers:
        requests = questions[name]
        try:
            answers = agent.ask(client, pods[name], "readings", {"questions": list(requests.items())})["answers"]
        except FleetError:
            return {}
        return {digest([action, requests[action]]): answer for action, answer in answers.items()}

    names = [name for name in questions if name in pods]
    visits = zip(names, on_nodes(visit, names), strict=True)
    taken = {name: answers for name, answers in visits if answers}
    Path(path).write_text(json.dumps(taken))
    return list(taken)


class Readings:
    """The nodes' answers. A node is asked only where the file has no answer of it to the same question."""

    def __init__(self, client: Client, path: str | None = None) -> None:
        self.client = client
        self._taken: dict[str, Answers] = {}
        if path and Path(path).exists():
            self._taken = json.loads(Path(path).read_text())
        self._pods: dict[str, Json] | None = None
        self._lock = threading.Lock()

    def _pod(self, name: str) -> Json | None:
        with self._lock:
            if self._pods is None:
                self._pods = agent.running(self.client)
        return self._pods.get(name)

    def reaches(self, name: str) -> bool:
        return name in self._taken or bool(self._pod(name))

    @overload
    def ask(self, name: str, action: Literal["setup"], request: SetupRequest, seconds: float = ...) -> Setup: ...
    @overload
    def ask(self, name: str, action: Literal["plan"], request: PlanRequest, seconds: float = ...) -> PartitionPlan: ...
    @overload
    def ask(
        self, name: str, action: Literal["partition"], request: PartitionRequest, seconds: float = ...
    ) -> PartitionResult: ...
    @overload
    def ask(
        self, name: str, action: Literal["driver survey"], request: DesiredDriver, seconds: float = ...
    ) -> DriverSurvey: ...
    @overload
    def ask(
        self, name: str, action: Literal["cache plan"], request: DesiredCache, seconds: float = ...
    ) -> CachePlan: ...
    def ask(self, name: str, action: Action, request: Message, seconds: float = agent.SECONDS) -> Message:
        answer = self._taken.get(name, {}).get(digest([action, request]))
        if answer:
            return answer
        pod = self._pod(name) or agent.require(self.client, name)
        fresh: Message = agent.exchange(self.client, pod, action, request, seconds)
        return fresh
