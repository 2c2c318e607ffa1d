"""Taking our things off the machines, through their agents."""

from __future__ import annotations

from ..._base.errors import FleetError, not_none
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube import agent, dra
from ..._clients.kube.client import Client
from ..._maintenance import teardown_guard
from ..._maintenance.teardown_guard import Guard
from ..._model import predictions
from ..._model.consent import Kept
from ..._model.kube.objects import annotations_of, is_ready, labels_of, name_of
from ..._model.names import POOL, SETUP
from ..._model.node.belongings import Belongings
from ..._model.teardown import Member, Removal, Report
from . import agents, node_plan
from .findings import Findings
from .node_plan import Plan

READ_SECONDS = 120
FORGET_SECONDS = 300
# What a node may keep, if it could not be read.
UNREAD = "any MIG layout, power limit, cache, package holds and runtime settings"


def _read(client: Client, member: Member) -> tuple[Belongings, Plan]:
    """What the node has of ours, and what becomes of it."""
    pod = not_none(member.agent)
    belongings = agent.ask(client, pod, "belongings", {"cache_path": member.cache_path}, READ_SECONDS)
    return belongings, node_plan.decide(member, belongings, dra.pods_on(client, member.name))


def _carry_out(client: Client, member: Member, belongings: Belongings, plan: Plan) -> None:
    """What fails moves to the plan's `kept`, and does not stop the rest. Our files go only if all else has gone."""
    for part, going in list(plan.by_part.items()):
        try:
            part.remove(client, member, going)
        except FleetError as error:
            del plan.by_part[part]
            plan.kept += [node_plan.kept(member, belonging, str(error)) for belonging in going]
    if belongings["files"] and not plan.kept:
        try:
            agent.ask(client, not_none(member.agent), "forget", {"cache_path": member.cache_path}, FORGET_SECONDS)
        except FleetError as error:
            plan.kept.append(Kept("our files", member.pool, member.name, obstacle=str(error)))


def _read_and_remove(guard: Guard, member: Member, check_mode: bool) -> tuple[Belongings, Plan]:
    client = guard.client
    if not member.agent:
        raise FleetError("the node or its agent is down")
    belongings, plan = _read(client, member)
    if check_mode:
        return belongings, plan
    if not any(belonging.is_disruptive for belonging in plan.going):
        _carry_out(client, member, belongings, plan)
        return belongings, plan
    with guard.cordoned(member.name):
        # A job may have landed before the cordon.
        belongings, plan = _read(client, member)
        _carry_out(client, member, belongings, plan)
    return belongings, plan


def _clear_node(guard: Guard, member: Member, check_mode: bool) -> Report:
    name = member.name
    try:
        belongings, plan = _read_and_remove(guard, member, check_mode)
    except FleetError as error:
        if isinstance(error, agent.NodeFailure) and error.details.get("later_format"):
            raise FleetError(f"On {name}, {error}.") from None
        # We never put anything on its disks.
        if member.agent and agent.lacks_python(member.agent):
            return Report()
        return Report(kept=[Kept(UNREAD, member.pool, name, member.pool, str(error), includes_cache=True)])

    report = Report(kept=plan.kept)
    for belonging in plan.going:
        report.removed.append(Removal.on_node(belonging.what, name, f"{belonging.title} on {name}", belonging.parts))
        for effect, lost in belonging.losses.items():
            report.disruptions += predictions.if_any(effect, name, lost)
        if belonging.is_disruptive:
            report.disruptions.append(predictions.disruption("cordon", name))
    if belongings["files"] and not plan.kept:
        line = f"gpufleet's files ({', '.join(belongings['files'])}) on {name}"
        report.removed.append(Removal.on_node("our files", name, line, belongings["files"]))
    if edited := belongings["edited"]:
        report.warnings.append(f"{name} keeps gpufleet's settings in {listed(edited)}, since someone has edited them.")
    return report


def clear(found: Findings, guard: Guard, nodes: list[Json], check_mode: bool) -> Report:
    """Clears each node on which an agent runs, or has run."""
    running, confined = agent.running(found.client), agents.pools_by_node(found.items)
    started = agents.started(found.client)
    pools_with_agent = {labels_of(item)[POOL] for item in filter(agents.is_daemon_set, found.items)}
    cache_paths = {pool.name: pool.cache["path"] for pool in found.fleet.pools if pool.cache}
    report, members = Report(), []
    for node in nodes:
        name = name_of(node)
        pool = found.pool_of.get(name, "")
        was_set_up = SETUP in annotations_of(node) or name in confined
        has_lost_agent = name in started and not is_ready(node)
        if pool in pools_with_agent and (name in running or has_lost_agent or was_set_up):
            pod = running.get(name) if is_ready(node) else None
            is_confirmed = pool in found.consent.pools
            members.append(Member(node, pool, is_confirmed, pod, cache_paths.get(pool), found.cache_claims))
        elif was_set_up:
            report.warnings.append(f"{name} has no agent any more, so it keeps {UNREAD}.")
    for of_node in concurrently(lambda member: _clear_node(guard, member, check_mode), members):
        report.add(of_node)
    return report


def lift_leftover_cordons(guard: Guard, nodes: list[Json], check_mode: bool) -> list[Removal]:
    """Lifts the cordons of a teardown that was killed. This follows `clear`, since its work may be half done."""
    names = [name_of(node) for node in nodes if teardown_guard.is_left_cordoned(node)]
    if not check_mode:
        concurrently(guard.lift_leftover, names)
    return [Removal.on_node("the cordon that an earlier teardown left", name) for name in names]
