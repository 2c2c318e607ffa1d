"""The pools' power limits: every node is asked first, and then those that differ are changed. No node is drained."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from ..._base.errors import FleetError, not_none
from ..._base.text import listed
from ..._base.threads import on_nodes
from ..._base.types import Json, ModuleResult
from ..._clients.kube import agent
from ..._clients.kube.client import NODES, Client, selecting
from ..._model import predictions, work
from ..._model.kube.objects import is_leaving, is_ready, name_of
from ..._model.node.power import PowerPlan, PowerSettings
from ..._model.predictions import Prediction
from ..._plan.model import PoolPlan

# The agent of a new node may still be restoring, and a change waits for one of the MIG layout.
TIMEOUT_SECONDS = 300


@dataclass
class Target:
    """A node that should have a limit, and what has come of that so far."""

    node: Json
    pool: str
    watts: int
    # The agent's pod. None where none runs.
    agent: Json | None
    # What changes there. None where the node is left as it is.
    plan: PowerPlan | None = None
    # Why it does not get the limit, or not on every GPU.
    obstacles: list[str] = field(default_factory=list)
    # Whether the limit can never work there.
    is_refused: bool = False

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    def changes(self) -> bool:
        return bool(self.plan and (self.plan["gpus"] or self.plan["record_differs"]))


def _targets(client: Client, pools: list[PoolPlan]) -> Iterator[Target]:
    limits = [(pool, watts) for pool in pools if (watts := pool.partition.get("power_limit_watts"))]
    agents = agent.running(client) if limits else {}
    for pool, watts in limits:
        in_scope = set(pool.nodes)
        for node in client.each(NODES, selecting(pool.selector)):
            if name_of(node) in in_scope and not is_leaving(node):
                yield Target(node, pool.name, watts, agents.get(name_of(node)))


def _ask(client: Client, target: Target, action: Literal["power plan", "power"]) -> None:
    try:
        target.plan = agent.ask(client, not_none(target.agent), action, {"watts": target.watts}, TIMEOUT_SECONDS)
        target.obstacles = target.plan["errors"]
    except FleetError as error:
        target.plan, target.obstacles = None, [str(error)]
        target.is_refused = isinstance(error, agent.NodeFailure) and error.details.get("invalid", False)


def _plan(client: Client, target: Target) -> None:
    if not is_ready(target.node):
        target.obstacles = [work.NOT_READY]
        return
    if not target.agent:
        target.obstacles = ["no node agent runs there"]
        return
    _ask(client, target, "power plan")
    if work.is_held(target.node) and (target.changes or target.is_refused):
        target.plan, target.obstacles, target.is_refused = None, [work.ON_HOLD], False


def _refuse(targets: list[Target]) -> None:
    refused = [target for target in targets if target.is_refused]
    if not refused:
        return
    first = refused[0]
    names = [target.name for target in refused if target.pool == first.pool]
    raise FleetError(
        f"Pool {first.pool}: power_limit_watts is {first.watts}, which {listed(names)} cannot apply. "
        f"On {first.name}, {first.obstacles[0]}."
    )


def _warnings(targets: list[Target]) -> list[str]:
    names_by_cause: dict[str, list[str]] = {}
    for target in targets:
        if target.obstacles:
            names_by_cause.setdefault("; ".join(target.obstacles).rstrip("."), []).append(target.name)
    return [f"The power limit is not applied on {listed(names)}: {cause}." for cause, names in names_by_cause.items()]


def _text(settings: PowerSettings) -> str:
    mode = {None: "", False: ", persistence mode off", True: ", persistence mode on"}[settings["persistence"]]
    return f"{settings['limit_mw'] / 1000:g} W{mode}"


def _view(target: Target, side: Literal["before", "after"]) -> dict[str, str]:
    """One node on one side of the diff."""
    plan = not_none(target.plan)
    at_boot = plan["recorded_watts"] if side == "before" else target.watts
    gpus = {f"GPU {gpu['index']}": _text(gpu[side]) for gpu in plan["gpus"]}
    return {**gpus, "at boot": f"{at_boot} W" if at_boot else "as found"}


def _predict(target: Target) -> Iterator[Prediction]:
    if target.changes:
        yield predictions.on_node("power limit", target.name, [f"{target.watts} W"])
    if not target.agent and is_ready(target.node):
        yield predictions.unknown("power limit", target.name, target.obstacles[0])
    elif target.obstacles:
        yield predictions.skipped("power limit", target.name, "; ".join(target.obstacles))


def converge(client: Client, pools: list[PoolPlan], check_mode: bool) -> ModuleResult:
    """A node that fails gives a warning, and verify then reports it."""
    targets = list(_targets(client, pools))
    on_nodes(lambda target: _plan(client, target), targets)
    _refuse(targets)
    if not check_mode:
        pending = [target for target in targets if target.changes]
        on_nodes(lambda target: _ask(client, target, "power"), pending)
    changed = [target for target in targets if target.changes]
    return {
        "changed": bool(changed),
        "nodes": [target.name for target in changed],
        "warnings": _warnings(targets),
        "predictions": [found for target in targets for found in _predict(target)],
        "diff": {
            "before": {target.name: _view(target, "before") for target in changed},
            "after": {target.name: _view(target, "after") for target in changed},
        },
    }
