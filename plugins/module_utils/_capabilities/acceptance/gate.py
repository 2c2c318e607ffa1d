"""Letting a held node in, and leaving the rates that the next new node is held against."""

from __future__ import annotations

import json

from ..._base.errors import FleetError
from ..._base.types import Json
from ..._clients.kube import agent, gpu_history, pod_exec
from ..._clients.kube.client import ApiError, Client, selecting
from ..._description.description import Fleet
from ..._model.acceptance import speed
from ..._model.acceptance.gate import TAINT, has_taint, waits_at_gate
from ..._model.kube.objects import is_ours, name_of, taints_of
from ..._model.kube.pod_trouble import one_line
from ..._model.names import APP, OURS, POOL
from ..._model.node.gate import Reason
from ..._model.predictions import Action
from ..._model.records.ledger_record import CONFIG_MAPS
from ..._model.records.versioned import write_record
from ..._verify.model import Evidence

REFERENCES = {**OURS, APP: "gate-references"}
KEY = "references.json"
# The node's own folder, as the agent's container reaches it with no program of the node's.
STATE = "/proc/1/root/var/lib/gpufleet"
OPEN = f"{STATE}/gate-open.json"


def is_held(evidence: Evidence) -> bool:
    """Whether our gate is closed on the node."""
    state = evidence.answer.get("gate") if evidence.answer else None
    if state and (state["opened"] or state["test"]):
        return not state["opened"]
    return any(map(waits_at_gate, evidence.pods))


def was_waived(evidence: Evidence) -> bool:
    """Whether the node serves only by a waiver. verify warns of that until `let_in` is called for it."""
    state = evidence.answer.get("gate") if evidence.answer else None
    return bool(state and state["opened"] == "waived")


def in_agent(client: Client, pod: Json, script: str, *arguments: str) -> str:
    """The output of a script in the agent's container, for a node that cannot run the node program."""
    finished = pod_exec.run(client, pod, ["sh", "-c", script, "sh", *arguments], seconds=agent.SECONDS)
    if finished.status:
        cause = one_line(finished.stderr.decode(errors="replace"))
        raise FleetError(
            f"The gate of {pod['spec']['nodeName']} cannot be changed: {cause}. "
            "Check the file system at /var/lib on that node."
        )
    return finished.stdout.decode(errors="replace")


def let_in(client: Client, name: str, reason: Reason = "accepted") -> None:
    """Opens our gate on the node for good. A test of itself that still runs is ended."""
    pod = agent.require(client, name)
    if agent.lacks_python(pod):
        in_agent(client, pod, f'printf %s "$1" > {OPEN}', json.dumps({"format": 1, "reason": reason}))
    else:
        agent.ask(client, pod, "open gate", {"reason": reason})


def lift_taint(client: Client, name: str) -> None:
    def patch(node: Json) -> Json | None:
        if not has_taint(node):
            return None
        return {"spec": {"taints": [taint for taint in taints_of(node) if taint["key"] != TAINT]}}

    client.update_node(client.node(name), patch)


def _references(client: Client, fleet: Fleet) -> dict[str, Json]:
    """The ConfigMap of each gated pool that has accepted GPUs, by its name."""
    gated = [pool.name for pool in fleet.pools if pool.acceptance["gate"]]
    history = gpu_history.read(client) if gated else {}
    wanted = {}
    for pool in gated:
        if references := speed.references(history, pool):
            # No pool has a dot in its name.
            name = f"gate-{pool}.references"
            metadata = {"name": name, "labels": {**REFERENCES, POOL: pool}}
            wanted[name] = {"metadata": metadata, "data": {KEY: write_record({"references": references})}}
    return wanted


def _store(client: Client, config_map: Json, stored: Json | None) -> None:
    try:
        if stored:
            patch = {"data": config_map["data"]}
            client.request("PATCH", f"{CONFIG_MAPS}/{name_of(stored)}", patch, kind="application/merge-patch+json")
        else:
            client.request("POST", CONFIG_MAPS, config_map)
    except ApiError as error:
        # Another run has just published, from a history that is about as new.
        if error.status != 409:
            raise


def publish(client: Client, fleet: Fleet, check_mode: bool = False) -> dict[str, Action]:
    """Brings the gated pools' references in step with the history. Returns what that does to each ConfigMap.

    They are state like the history, so they are not among the objects that verify watches for drift.
    """
    wanted = _references(client, fleet)
    stored = {name_of(item): item for item in client.each(CONFIG_MAPS, selecting(REFERENCES)) if is_ours(item)}
    outdated = [name for name in wanted if wanted[name]["data"] != stored.get(name, {}).get("data")]
    described = {f"gate-{pool.name}.references" for pool in fleet.pools}
    surplus = [name for name in stored if name in described and name not in wanted]
    if not check_mode:
        for name in outdated:
            _store(client, wanted[name], stored.get(name))
        for name in surplus:
            client.delete(f"{CONFIG_MAPS}/{name}")
    written: dict[str, Action] = {name: "change" if name in stored else "add" for name in outdated}
    return written | dict.fromkeys(surplus, "remove")
