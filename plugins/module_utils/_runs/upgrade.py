"""The plan of `upgrade`: what each node's maintenance does. No I/O."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, TypedDict

from .._base.types import Json
from .._plan.model import PoolPlan


@dataclass(frozen=True)
class Pending:
    """The nodes on which each capability has work that needs them out of service."""

    # A NoExecute taint that would evict pods.
    taints: Collection[str] = ()
    # Our own driver or the OS, and the nodes that this is known to reboot.
    driver: Collection[str] = ()
    reboot: Collection[str] = ()
    # The GPU Operator's driver.
    operator: Collection[str] = ()
    # The MIG layout or the sharing.
    layout: Collection[str] = ()


class PoolArguments(TypedDict):
    """A pool, as the module node_pool takes it."""

    name: str
    selector: dict[str, str]
    labels: dict[str, str]
    taints: list[Json]
    take_over: bool


class Steps(TypedDict):
    """One node's maintenance, in the order of its steps."""

    drain: Literal["all", "gpu"]
    taints: PoolArguments | None
    driver: bool
    operator: bool
    layout: bool
    # Whether the node must run CUDA before it is given back.
    probe: bool
    # Whether a failure is recorded against the driver's version, and rolled back.
    undo: bool


class UpgradePlan(TypedDict):
    nodes: list[str]
    drain_all: list[str]
    steps: dict[str, Steps]
    # For any other node. The roll-out adds those whose earlier maintenance is unfinished.
    default_steps: Steps


def _arguments(pool: PoolPlan) -> PoolArguments:
    return {
        "name": pool.name,
        "selector": pool.selector,
        "labels": pool.labels,
        "taints": pool.taints,
        "take_over": pool.take_over,
    }


def plan(pools: list[PoolPlan], pending: Pending) -> UpgradePlan:
    """Each node's steps. A node that joined after the pools were planned gets its taints in the next run."""
    taints = {name: _arguments(pool) for pool in pools for name in pool.nodes if name in pending.taints}
    drain_all = {*taints, *pending.reboot}
    nodes = {*taints, *pending.driver, *pending.operator, *pending.layout}

    def steps_of(name: str) -> Steps:
        return {
            "drain": "all" if name in drain_all else "gpu",
            "taints": taints.get(name),
            "driver": name in pending.driver,
            "operator": name in pending.operator,
            "layout": name in pending.layout,
            "probe": name in pending.driver or name in pending.operator,
            "undo": name in pending.driver,
        }

    return {
        "nodes": sorted(nodes),
        "drain_all": sorted(drain_all),
        "steps": {name: steps_of(name) for name in sorted(nodes | drain_all)},
        "default_steps": steps_of(""),
    }
