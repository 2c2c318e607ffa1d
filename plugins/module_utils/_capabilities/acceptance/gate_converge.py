"""The gate's part of `site`: its settings before the plugin's pods start, and the waivers after the nodes' tests."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from datetime import UTC, datetime

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.text import listed
from ..._base.threads import concurrently, on_nodes
from ..._base.types import Json, ModuleResult
from ..._clients.kube import agent, apply, rollout
from ..._clients.kube.client import NODES, Client, selecting
from ..._description.description import Fleet
from ..._description.pools import Pool
from ..._model import predictions, work
from ..._model.acceptance.gate import has_taint, is_refused, waits_at_gate
from ..._model.checks.check import Check
from ..._model.kube import documents
from ..._model.kube.objects import is_leaving, is_ours, labels_of, name_of
from ..._model.names import APP, OURS, POOL, SYSTEM_NAMESPACE
from ..._model.node.gate import GateSettings, GateState
from ..._plan.model import PoolPlan
from ..._verify.checks.waivers import apply_waivers
from . import gate, gate_checks

SCOPE = "gpufleet.gate"
PLUGINS = selecting({**OURS, APP: "device-plugin"})
# Beside the load: for new settings to reach a pod, and for a GPU that hangs to be given up.
GRACE_SECONDS = 240


def settings_of(pool: Pool) -> GateSettings:
    return {
        "format": 1,
        "gpus": pool.expected_gpus,
        "model": pool.expected_model,
        "rdma_ports": pool.expected_rdma_ports,
        "seconds": pool.acceptance["seconds"],
        "tolerance": pool.acceptance["tolerance"],
    }


def _gated(fleet: Fleet, planned: list[PoolPlan]) -> list[Pool]:
    names = {pool.name for pool in planned if pool.gate}
    return [pool for pool in fleet.pools if pool.name in names]


def _config_map(pool: Pool) -> Json:
    labels = {APP: "gate", POOL: pool.name}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": f"gate-{pool.name}", "namespace": SYSTEM_NAMESPACE, "labels": labels},
        "data": {"settings.json": json.dumps(settings_of(pool), sort_keys=True)},
    }


def configure(client: Client, fleet: Fleet, planned: list[PoolPlan], check_mode: bool) -> ModuleResult:
    """Leaves what new nodes are held against. It is apart from the plugin's pods, so that a change replaces none."""
    names = [pool.name for pool in planned]
    items = documents.prepare(list(map(_config_map, _gated(fleet, planned))), SCOPE)
    pruned = apply.surplus(client, items, SCOPE, names, ["v1/ConfigMap"])
    result = apply.converge(client, items, pruned, None, check_mode, apply.Whole(SCOPE, names))
    published = gate.publish(client, fleet, check_mode)
    diff = [{"after_header": f"ConfigMap {name}", "before": "", "after": "the history's rates\n"} for name in published]
    predicted = [
        predictions.change(action, "cluster", "ConfigMap", f"{SYSTEM_NAMESPACE}/{name}")
        for name, action in published.items()
    ]
    return {
        **result,
        "changed": result["changed"] or bool(published),
        "diff": result["diff"] + diff,
        "predictions": result["predictions"] + predicted,
    }


def _waiting_pods(client: Client, names: Collection[str]) -> dict[str, Json]:
    pods = client.all_of("v1", "Pod", SYSTEM_NAMESPACE, PLUGINS)
    waiting = (pod for pod in pods if waits_at_gate(pod) and not is_leaving(pod))
    return {pod["spec"]["nodeName"]: pod for pod in waiting if pod["spec"]["nodeName"] in names}


def _states(client: Client, names: list[str]) -> dict[str, GateState | None]:
    """Each node's gate. None where its agent cannot tell."""
    agents = agent.find(client) if names else {}

    def read(name: str) -> GateState | None:
        try:
            return agent.ask(client, agents[name], "gate") if name in agents else None
        except FleetError:
            return None

    return dict(zip(names, on_nodes(read, names), strict=True))


def _has_verdict(state: GateState | None, pod: Json, pool: Pool) -> bool:
    """Whether the node stays held, with this pod and today's settings."""
    if not state:
        return True
    occasion = state["test"]["occasion"] if state["test"] else None
    is_current = occasion and (occasion["pod"], occasion["settings"]) == (name_of(pod), settings_of(pool))
    return is_refused(state) and bool(is_current)


def _await_verdicts(client: Client, pool_of: dict[str, Pool], seconds: float) -> dict[str, GateState | None]:
    """The gates of the nodes that are still held, once their tests have ended or the time is up."""
    held: dict[str, GateState | None] = {}
    settled: list[str] = []
    for wait in attempts(seconds, 2, waiting_for="new nodes to test themselves"):
        pods = _waiting_pods(client, pool_of)
        held = {name: held[name] for name in settled if name in pods}
        held |= _states(client, [name for name in pods if name not in held])
        settled = [name for name in pods if _has_verdict(held[name], pods[name], pool_of[name])]
        if len(settled) == len(pods):
            break
        wait.update(f"{len(settled)} of {len(pods)} have finished")
    return {name: state for name, state in held.items() if not (state and state["opened"])}


def _is_waived(fleet: Fleet, checks: list[Check]) -> bool:
    return all(check.waiver for check in apply_waivers(checks, fleet.verification.waivers, datetime.now(UTC).date()))


def _waived_at_gate(fleet: Fleet, held: dict[str, GateState | None], pool_of: dict[str, Pool]) -> Iterator[str]:
    for name, state in held.items():
        if _is_waived(fleet, gate_checks.of_held(pool_of[name].name, name, state["test"] if state else None)):
            yield name


def _waived_taints(fleet: Fleet, nodes: list[Json], planned: list[PoolPlan]) -> Iterator[str]:
    pool_of = {name: pool.name for pool in planned for name in pool.nodes}
    for name in map(name_of, filter(has_taint, nodes)):
        if name in pool_of and _is_waived(fleet, [gate_checks.of_taint(pool_of[name], name)]):
            yield name


def _await_plugins(client: Client, fleet: Fleet, pools: list[Pool], opened: list[str]) -> list[str]:
    """Waits for the plugins that the gate has let start. Returns warnings."""
    for __ in attempts(fleet.rollout_timeout, waiting_for="the device plugin to start on the new nodes"):
        if not opened or not _waiting_pods(client, opened):
            break
    names = {pool.name for pool in pools}
    daemon_sets = client.all_of("apps/v1", "DaemonSet", SYSTEM_NAMESPACE, PLUGINS) if names else []
    gated = [item for item in daemon_sets if is_ours(item) and labels_of(item)[POOL] in names]
    return rollout.wait(client, gated, fleet.rollout_timeout)


def admit(client: Client, fleet: Fleet, planned: list[PoolPlan], check_mode: bool) -> ModuleResult:
    """Waits for the tests that run, and lets in the nodes whose every finding has a waiver."""
    gated = _gated(fleet, planned)
    by_name = {pool.name: pool for pool in gated}
    pool_of = {name: by_name[pool.name] for pool in planned if pool.gate for name in pool.nodes}
    seconds = 2 * max((pool.acceptance["seconds"] for pool in gated), default=0) + GRACE_SECONDS
    held = _await_verdicts(client, pool_of, 0 if check_mode else seconds) if gated else {}

    has_waivers = any(waiver.check == "acceptance.gate" for waiver in fleet.verification.waivers)
    nodes = [node for node in client.each(NODES) if not work.is_held(node)] if has_waivers else []
    reachable = set(map(name_of, nodes)) & set(agent.running(client) if nodes and held else ())
    opened = [name for name in _waived_at_gate(fleet, held, pool_of) if name in reachable]
    lifted = list(_waived_taints(fleet, nodes, planned))
    warnings = []
    if not check_mode:
        concurrently(lambda name: gate.let_in(client, name, "waived"), opened)
        concurrently(lambda name: gate.lift_taint(client, name), lifted)
        warnings += _await_plugins(client, fleet, gated, opened)

    waived = sorted({*opened, *lifted})
    still_held = sorted(set(held) - set(opened))
    if still_held:
        warnings.append(
            f"The gate holds back {listed(still_held)}. "
            "Run the verify playbook: its check acceptance.gate gives the reason."
        )
    return {
        "changed": bool(waived),
        "waived": waived,
        "held": still_held,
        "predictions": [predictions.on_node("acceptance gate", name, ["opened by a waiver"]) for name in waived],
        "warnings": warnings,
        "diff": {"before": dict.fromkeys(waived, "held back"), "after": dict.fromkeys(waived, "let in")},
    }
