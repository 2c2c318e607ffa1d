"""Running the node program's long work through the agent."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Collection
from typing import Literal, overload

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.threads import on_nodes
from ..._base.types import Outcome
from ..._model.node.actions import Empty, Message
from ..._model.node.cache import CachePlan, DesiredCache
from ..._model.node.driver import DesiredDriver, DriverResult, Held, PackagePlan
from ..._model.node.load import LoadAnswer
from . import agent
from .client import Client

SECONDS = 3600


def _ask(client: Client, node: str, request: Message, patience: float) -> Message:
    silences = []
    for __ in attempts(patience, 2, waiting_for=f"the agent on {node} to answer"):
        try:
            answer: Message = agent.exchange(client, agent.require(client, node), "job", request)
            return answer
        except agent.NodeFailure:
            raise
        except FleetError as error:
            silences.append(error)
    raise silences[-1]


@overload
def run(
    client: Client, node: str, work: Literal["driver"], patience: float, *, step: Literal["hold"], wish: DesiredDriver
) -> Held: ...
@overload
def run(
    client: Client,
    node: str,
    work: Literal["driver"],
    patience: float,
    *,
    step: Literal["predict", "prepare"],
    wish: DesiredDriver,
) -> PackagePlan: ...
@overload
def run(
    client: Client,
    node: str,
    work: Literal["driver"],
    patience: float,
    *,
    step: Literal["change"],
    wish: DesiredDriver,
    change_id: str,
) -> DriverResult: ...
@overload
def run(
    client: Client, node: str, work: Literal["driver"], patience: float, *, step: Literal["forget"], idle: bool
) -> Empty: ...
@overload
def run(
    client: Client, node: str, work: Literal["cache"], patience: float, *, step: Literal["change"], wish: DesiredCache
) -> CachePlan: ...
@overload
def run(
    client: Client, node: str, work: Literal["cache"], patience: float, *, step: Literal["guard"], wish: DesiredCache
) -> Empty: ...
@overload
def run(client: Client, node: str, work: Literal["cache"], patience: float, *, step: Literal["forget"]) -> Empty: ...
@overload
def run(client: Client, node: str, work: Literal["load"], patience: float, *, seconds: int) -> LoadAnswer: ...
@overload
def run(
    client: Client, node: str, work: Literal["reset"], patience: float, *, uuids: list[str], seconds: float
) -> Empty: ...
def run(client: Client, node: str, work: str, patience: float, **request: object) -> Message:
    """Runs a job on a node, and waits for its result.

    `patience` is for a node that does not answer, as while containerd restarts.
    The job's id makes it safe to ask again.
    """
    request |= {"id": uuid.uuid4().hex, "work": work}
    for __ in attempts(SECONDS, 0, waiting_for=f"the {work} job on {node} to finish"):
        answer = _ask(client, node, request, patience)
        if not answer.get("running"):
            return answer
    raise FleetError(f"its work has not ended after {SECONDS} s. Read journalctl -u gpufleet-{work} there")


def on_each(names: Collection[str], work: Callable[[str], Outcome]) -> tuple[dict[str, Outcome], dict[str, str]]:
    """The results and the failures, by node. One node's failure does not stop the others."""

    def attempt(name: str) -> Outcome | FleetError:
        try:
            return work(name)
        except FleetError as error:
            return error

    results, failures = {}, {}
    for name, outcome in zip(names, on_nodes(attempt, names), strict=True):
        if isinstance(outcome, FleetError):
            failures[name] = str(outcome)
        else:
            results[name] = outcome
    return results, failures
