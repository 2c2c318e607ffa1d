"""Reading many nodes through their agents. One visit can serve several tasks, by way of a file that ends with the run."""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping
from pathlib import Path

from ..._base.digests import digest
from ..._base.errors import FleetError
from ..._base.threads import READERS, concurrently
from ..._base.types import Json
from . import agent
from .client import Client

ARGUMENTS = {"readings": {"type": "path"}}


def take(client: Client, questions: Mapping[str, Mapping[str, Json]], path: str) -> list[str]:
    """`questions` has each node's requests by action. What fails is left out, so that the task which needs it asks, and says why."""
    pods = agent.find(client)

    def visit(name: str) -> Json:
        try:
            answers = agent.ask(client, pods[name], "readings", {"questions": list(questions[name].items())})["answers"]
        except FleetError:
            return {}
        return {digest([action, questions[name][action]]): answer for action, answer in answers.items()}

    names = [name for name in questions if name in pods]
    taken = {name: answers for name, answers in zip(names, concurrently(visit, names, READERS), strict=True) if answers}
    Path(path).write_text(json.dumps(taken))
    return list(taken)


class Readings:
    """A node is asked unless the file has its answer to the same question."""

    def __init__(self, client: Client, path: str | None = None) -> None:
        self.client = client
        self._taken: Json = json.loads(Path(path).read_text()) if path and Path(path).exists() else {}
        self._pods: dict[str, Json] | None = None
        self._lock = threading.Lock()

    def _pod(self, name: str) -> Json | None:
        with self._lock:
            if self._pods is None:
                self._pods = agent.running(self.client)
        return self._pods.get(name)

    def reaches(self, name: str) -> bool:
        return name in self._taken or bool(self._pod(name))

    def ask(self, name: str, action: str, request: Json, seconds: float = agent.SECONDS) -> Json:
        answer: Json | None = self._taken.get(name, {}).get(digest([action, request]))
        return answer or agent.ask(
            self.client, self._pod(name) or agent.require(self.client, name), action, request, seconds
        )
