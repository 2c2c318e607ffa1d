"""The nodes' MIG layout and sharing, whether the node agent sets them or the GPU Operator does."""

from __future__ import annotations

from collections.abc import Iterator

from .._base.errors import FleetError
from .._base.types import Json, ModuleResult
from .._capabilities.mig import converge as mig
from .._capabilities.operator import node_labels
from .._clients.kube.client import NODES, Client
from .._clients.kube.readings import Readings
from .._model import predictions, work
from .._model.kube.objects import name_of
from .._model.predictions import Prediction
from .._model.records import maintenance_record
from .._plan.model import PoolPlan


def _unfinished(pools: list[PoolPlan], nodes: dict[str, Json]) -> list[str]:
    names = [name for pool in pools for name in pool.nodes if name in nodes]
    return [name for name in names if maintenance_record.is_own_work(nodes[name], work.UPGRADE)]


def _predict_records(found: mig.Survey, noted: list[str]) -> Iterator[Prediction]:
    for name in (*found.unrecorded, *noted):
        yield predictions.on_node("record of the MIG layout and sharing", name)
    for name in found.unplanned:
        yield predictions.unknown("MIG layout and sharing", name, found.unread[name])


def _predict_turns(found: mig.Survey, by_operator: dict[str, list[str]]) -> Iterator[Prediction]:
    for name in found.pending:
        yield from mig.predict(name, found.plans[name])
    for name, parts in by_operator.items():
        yield predictions.on_node("GPU Operator's labels", name, parts)
        if "mig" in parts:
            yield predictions.unknown("MIG profiles that vanish, and a reboot", name, "the GPU Operator decides")


def _survey(
    readings: Readings, pools: list[PoolPlan], nodes: dict[str, Json], check_mode: bool, in_turn: bool = False
) -> ModuleResult:
    by_agent = mig.survey(readings, pools, nodes)
    by_operator, noted = node_labels.survey(readings.client, pools, nodes, check_mode)
    unfinished = _unfinished(pools, nodes)
    if not check_mode:
        mig.update_records(readings, by_agent)
    operator_view = {name: {"through the GPU Operator": parts} for name, parts in by_operator.items()}
    predicted: list[Prediction] = list(_predict_turns(by_agent, by_operator))
    if not in_turn:
        # So that the plan can name what a busy node is left without.
        pending = [found for found in predicted if found["type"] == "change"]
        predicted = [*_predict_records(by_agent, noted), *predictions.in_turn(pending)]
    return {
        "changed": bool(by_agent.unrecorded or noted),
        "pending": sorted({*by_agent.pending, *by_operator, *unfinished}),
        "warnings": by_agent.warnings,
        "predictions": predicted,
        "diff": {"before": by_agent.view("before"), "after": {**by_agent.view("after"), **operator_view}},
    }


def survey(readings: Readings, pools: list[PoolPlan], check_mode: bool) -> ModuleResult:
    """Records what needs no disruption, and returns the rest as `pending`.

    A pending node does not count as changed, since it may be busy.
    """
    nodes = {name_of(node): node for node in readings.client.each(NODES)}
    return _survey(readings, pools, nodes, check_mode)


def change(client: Client, pools: list[PoolPlan], name: str, may_reboot: bool, check_mode: bool) -> ModuleResult:
    """Changes one node, which must be in maintenance."""
    pool = next((pool for pool in pools if name in pool.nodes), None)
    if not pool:
        raise FleetError(f"{name} is in none of the pools.")
    node = client.node(name)
    if check_mode:
        planned = _survey(Readings(client), [pool], {name: node}, check_mode, in_turn=True)
        predicted = planned["predictions"] or [predictions.on_node("MIG layout", name, ["finish the earlier attempt"])]
        return {"changed": True, "reboot_required": False, "diff": planned["diff"], "predictions": predicted}
    if maintenance_record.phase_of(node) != "changing":
        raise FleetError(f"{name} is in service. Change it inside the maintenance role.")
    if pool.operator:
        node_labels.change(client, pool, name, mig.TIMEOUT_SECONDS)
        if not mig.is_ours(pool):
            return {"changed": True, "reboot_required": False}
    return mig.change(client, pool, name, may_reboot)
