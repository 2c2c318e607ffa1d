"""Which nodes need their MIG layout or their sharing changed, and changing one."""

from __future__ import annotations

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.threads import READERS, concurrently
from ..._base.types import Json
from ..._clients.kube import agent
from ..._clients.kube.client import NODES, Client
from ..._clients.kube.readings import Readings
from ..._maintenance import departure
from ..._model import work
from ..._model.kube.objects import is_ready, name_of
from ..._model.records import record
from ..operator import node_labels

# The agent of a new node may still be restoring, and a change may take minutes on eight GPUs.
PATIENCE = 420


def _sides(state: Json) -> tuple[Json, Json]:
    before, after = (
        {
            **{f"GPU {gpu['index']}": gpu[side] for gpu in state["gpus"]},
            **{key: state[key][side] for key in ("strategy", "replicas")},
        }
        for side in ("before", "after")
    )
    return before, after


def is_planned(pool: Json) -> bool:
    return bool(pool["wish"]["owns_mig"] or pool["wish"]["starts_new_nodes"])


def survey(readings: Readings, pools: list[Json], check_mode: bool) -> Json:
    """Records what needs no disruption, and returns the rest as `pending`. That is no change yet: a node may be busy."""
    nodes = {name_of(node): node for node in readings.client.each(NODES)}
    return _survey(readings, pools, nodes, check_mode)


def _record(readings: Readings, name: str, wish: Json) -> None:
    try:
        readings.ask(name, "partition", {"wish": wish, "may_reboot": False}, PATIENCE)
    except FleetError:
        if departure.find(readings.client, name):
            raise


def _survey(readings: Readings, pools: list[Json], nodes: dict[str, Json], check_mode: bool) -> Json:
    client = readings.client
    wishes = {name: pool["wish"] for pool in filter(is_planned, pools) for name in pool["nodes"] if name in nodes}

    def ask(name: str) -> Json:
        if not (is_ready(nodes[name]) and readings.reaches(name)):
            return {"unread": "no agent runs there"}
        try:
            return readings.ask(name, "plan", {"wish": wishes[name]}, PATIENCE)
        except agent.NodeFailure as error:
            if error.details.get("invalid"):
                raise FleetError(f"The layout is refused on {name}, and nothing was changed. {error}.") from None
            return {"unread": str(error)}
        except FleetError as error:
            return {"unread": str(error)}

    states = dict(zip(wishes, concurrently(ask, wishes, READERS), strict=True))
    read = {name: state for name, state in states.items() if "unread" not in state}
    disruptive = {
        name: state
        for name, state in read.items()
        if (wishes[name]["owns_mig"] and state["gpus"])
        or (wishes[name]["starts_new_nodes"] and state["plugin_differs"])
    }
    operated, renoted = node_labels.survey(client, pools, nodes, check_mode)
    unfinished = [
        name
        for name, node in nodes.items()
        if record.is_own_work(node, work.UPGRADE) and any(name in pool["nodes"] for pool in pools)
    ]
    unrecorded = [name for name, state in read.items() if state["record_differs"] and name not in disruptive]
    if not check_mode:
        concurrently(lambda name: _record(readings, name, wishes[name]), unrecorded)
    unread = [name for name in states if name not in read and (wishes[name]["mig"] or wishes[name]["replicas"])]
    warnings = (
        [f"The MIG layout and sharing of {listed(unread)} cannot be planned yet: {states[unread[0]]['unread']}."]
        if unread
        else []
    )
    diff = {
        side: {name: _sides(state)[position] for name, state in disruptive.items()}
        for position, side in enumerate(("before", "after"))
    }
    diff["after"] |= {name: {"through the GPU Operator": parts} for name, parts in operated.items()}
    changed = bool(unrecorded or renoted)
    return {
        "changed": changed,
        "pending": sorted({*disruptive, *operated, *unfinished}),
        "warnings": warnings,
        "diff": diff,
    }


def change(client: Client, pools: list[Json], name: str, may_reboot: bool, check_mode: bool) -> Json:
    pool = next((pool for pool in pools if name in pool["nodes"]), None)
    if not pool:
        raise FleetError(f"{name} is in none of the pools.")
    if check_mode:
        planned = _survey(Readings(client), [pool], {name: client.node(name)}, check_mode)
        return {"changed": True, "reboot_required": False, "diff": planned["diff"]}
    if record.of(client.node(name)).get("phase") != "changing":
        raise FleetError(f"{name} is in service. Change it inside the maintenance role.")
    wish = pool["wish"]
    if pool.get("operator"):
        node_labels.change(client, pool, name, PATIENCE)
        if not (wish["owns_mig"] or wish["starts_new_nodes"]):
            return {"changed": True, "reboot_required": False}
    try:
        agent.ask(client, agent.require(client, name), "partition", {"wish": wish, "may_reboot": may_reboot}, PATIENCE)
    except agent.NodeFailure as error:
        if not error.details.get("reboot_required"):
            raise FleetError(f"{name}: {error}.") from None
        return {"changed": may_reboot, "reboot_required": True, "msg": str(error)}
    return {"changed": True, "reboot_required": False}
