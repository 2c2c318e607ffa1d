"""Reaching a node through its agent."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any, Literal, overload

from ..._base import replies
from ..._base.errors import FleetError
from ..._base.types import Json
from ..._model.kube.objects import is_ours, is_ready
from ..._model.kube.pod_trouble import one_line
from ..._model.names import APP, OURS, SYSTEM_NAMESPACE
from . import pod_exec
from .client import Client, selecting

# Each task over the node connection imports this file anew.
if TYPE_CHECKING:
    from ..._model.node.actions import Action, Empty, Failure, Message, ReadingsAnswer, ReadingsRequest
    from ..._model.node.belongings import Belongings, BelongingsRequest
    from ..._model.node.evidence import EvidenceRequest, HostEvidence
    from ..._model.node.gate import GateState, OpenRequest
    from ..._model.node.gpus import GpuReading, GpusRequest, Holders
    from ..._model.node.partition import PartitionPlan, PartitionRequest, PartitionResult, PlanRequest
    from ..._model.node.power import PowerPlan, PowerRequest
    from ..._model.node.setup import Setup, SetupRequest
    from ..._model.node.support import Logs, MemoryAnswer, MemoryRequest

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ENTER_NODE = ["nsenter", "-t", "1", "-m", "-u", "-i", "-n", "-p", "--"]
ON_NODE = [*ENTER_NODE, "env", "-i", f"PATH={PATH}", "HOME=/root", "USER=root", "LANG=C.UTF-8"]
# The ConfigMap's path is gone after nsenter, and an open file is not.
PROGRAM = ["sh", "-c", 'exec "$@" 3< /gpufleet/node.zip', "sh", *ON_NODE, "python3", "-I", "/proc/self/fd/3"]
SECONDS = 45
# These change nothing, so they can be asked again.
READINGS: set[Action] = {
    "readings",
    "setup",
    "plan",
    "driver survey",
    "cache plan",
    "power plan",
    "evidence",
    "holders",
    "logs",
    "memory errors",
    "belongings",
    "gate",
}


class NoPython(FleetError):
    def __init__(self) -> None:
        super().__init__("the node has no Python 3.9 or later, which the node agent needs")


class NodeFailure(FleetError):
    """The node program ran, and refused or failed."""

    def __init__(self, answer: Failure) -> None:
        super().__init__(answer["failure"])
        self.details = answer


def lacks_python(pod: Json) -> bool:
    """The agent's init container looks, and leaves the answer as its termination message."""
    states = (entry.get("state", {}) for entry in pod["status"].get("initContainerStatuses", []))
    return any(state.get("terminated", {}).get("message") == "no-python" for state in states)


def running(client: Client, node: str = "") -> dict[str, Json]:
    """The agents by node, also those that can run only plain commands."""
    pods = client.each(
        f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/pods",
        selecting({**OURS, APP: "node-agent"}),
        f"spec.nodeName={node}" if node else "",
    )
    return {pod["spec"]["nodeName"]: pod for pod in pods if is_ours(pod) and is_ready(pod)}


def find(client: Client, node: str = "") -> dict[str, Json]:
    """The agents that can run the node program, by node."""
    return {name: pod for name, pod in running(client, node).items() if not lacks_python(pod)}


def require(client: Client, node: str) -> Json:
    """The agent of a node, by the node's name or address."""
    if pod := running(client, node).get(node):
        return pod
    is_address = re.fullmatch(r"[\d.]+|.*:.*", node)
    if is_address:
        for pod in running(client).values():
            if pod["status"].get("hostIP") == node:
                return pod
    raise FleetError(
        f"No node agent runs on {node}. Check that the node is Ready and in a pool, and run the site playbook."
    )


def exchange(
    client: Client,
    pod: Json,
    action: Action,
    request: Message | None,
    seconds: float = SECONDS,
    most: int = replies.COMMAND,
) -> Any:
    """Runs an action of the node program, and decodes its answer. `ask` is the same with types."""
    if lacks_python(pod):
        raise NoPython
    run = pod_exec.read if action in READINGS else pod_exec.run
    finished = run(client, pod, [*PROGRAM, action], json.dumps(request or {}).encode(), seconds, most=most)
    if finished.status == 127:
        raise NoPython
    try:
        answer = json.loads(finished.stdout)
    except ValueError:
        raise FleetError(f"the node program failed: {one_line(finished.stderr.decode(errors='replace'))}") from None
    if answer.get("format") != 1:
        raise FleetError("the node agent is from another release. Run the site playbook")
    if "failure" in answer:
        raise NodeFailure(answer)
    return answer


@overload
def ask(
    client: Client, pod: Json, action: Literal["gpus"], request: GpusRequest, seconds: float = ...
) -> GpuReading: ...
@overload
def ask(
    client: Client, pod: Json, action: Literal["holders"], request: None = None, seconds: float = ...
) -> Holders: ...
@overload
def ask(client: Client, pod: Json, action: Literal["logs"], request: None = None, seconds: float = ...) -> Logs: ...
@overload
def ask(
    client: Client, pod: Json, action: Literal["memory errors"], request: MemoryRequest, seconds: float = ...
) -> MemoryAnswer: ...
@overload
def ask(
    client: Client, pod: Json, action: Literal["evidence"], request: EvidenceRequest, seconds: float = ...
) -> HostEvidence: ...
@overload
def ask(
    client: Client, pod: Json, action: Literal["readings"], request: ReadingsRequest, seconds: float = ...
) -> ReadingsAnswer: ...
@overload
def ask(client: Client, pod: Json, action: Literal["setup"], request: SetupRequest, seconds: float = ...) -> Setup: ...
@overload
def ask(
    client: Client, pod: Json, action: Literal["plan"], request: PlanRequest, seconds: float = ...
) -> PartitionPlan: ...
@overload
def ask(
    client: Client, pod: Json, action: Literal["partition"], request: PartitionRequest, seconds: float = ...
) -> PartitionResult: ...
@overload
def ask(
    client: Client, pod: Json, action: Literal["power plan", "power"], request: PowerRequest, seconds: float = ...
) -> PowerPlan: ...
@overload
def ask(
    client: Client, pod: Json, action: Literal["power put back"], request: Empty, seconds: float = ...
) -> Empty: ...
@overload
def ask(
    client: Client, pod: Json, action: Literal["belongings"], request: BelongingsRequest, seconds: float = ...
) -> Belongings: ...
@overload
def ask(client: Client, pod: Json, action: Literal["put back"], request: Empty, seconds: float = ...) -> Empty: ...
@overload
def ask(
    client: Client, pod: Json, action: Literal["forget"], request: BelongingsRequest, seconds: float = ...
) -> Empty: ...
@overload
def ask(
    client: Client, pod: Json, action: Literal["gate"], request: None = None, seconds: float = ...
) -> GateState: ...
@overload
def ask(
    client: Client, pod: Json, action: Literal["open gate"], request: OpenRequest, seconds: float = ...
) -> Empty: ...
def ask(client: Client, pod: Json, action: Action, request: Message | None = None, seconds: float = SECONDS) -> Message:
    """The node program's answer to a request."""
    answer: Message = exchange(client, pod, action, request, seconds)
    return answer
