"""Taking our things off the nodes, and our marks off their Node objects."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._azure.identity import PREVIOUS_IMAGE
from .._common import PAUSED, FleetError, Json, concurrently, listed
from .._driver import notes
from .._fleet.node_setup import SETUP
from .._kube import agent, marks, node_job, node_pool
from .._kube.client import Client
from .._kube.objects import annotations_of, holds_gpu, labels_of, name_of, node_record
from .._maintenance import record
from . import node_plan
from .consent import Kept

PATIENCE = 120
LAYOUT_SECONDS = 300
LABELS = (SETUP, PAUSED)
ANNOTATIONS = (SETUP, record.MAINTENANCE, notes.DRIVER, PREVIOUS_IMAGE)
UNREAD = "any MIG layout, cache, package holds and runtime settings"


@dataclass
class Outcome:
    removed: list[str] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, other: Outcome) -> None:
        self.removed += other.removed
        self.kept += other.kept
        self.warnings += other.warnings


@dataclass(frozen=True)
class Member:
    """`agent` is None where none answers. `cache_path` is the description's."""

    name: str
    pool: str
    named: bool
    agent: Json | None
    cache_path: str | None


def _carry_out(client: Client, member: Member, pod: Json, has: Json, plan: node_plan.Plan, idle: bool) -> None:
    """What fails moves to the plan's `kept`, and does not stop the rest."""
    steps = {
        ("cache",): lambda: node_job.run(client, member.name, "cache", PATIENCE, step="forget"),
        ("holds", "settings"): lambda: node_job.run(client, member.name, "driver", PATIENCE, step="forget", idle=idle),
        ("layout",): lambda: agent.ask(client, pod, "put back", {}, LAYOUT_SECONDS),
    }
    for keys, step in steps.items():
        going = [key for key in keys if key in plan.going]
        try:
            if going:
                step()
        except FleetError as error:
            plan.kept += [Kept(plan.going.pop(key), member.pool, member.name, None if "holds" in keys else member.pool, str(error)) for key in going]
    if has["files"] and not plan.kept:
        try:
            agent.ask(client, pod, "forget", {"cache_path": member.cache_path}, LAYOUT_SECONDS)
        except FleetError as error:
            plan.kept.append(Kept("our files", member.pool, member.name, obstacle=str(error)))


def clear(client: Client, member: Member, check_mode: bool) -> Outcome:
    name = member.name
    try:
        if not member.agent:
            raise FleetError("the node or its agent is down")
        has = agent.ask(client, member.agent, "belongings", {"cache_path": member.cache_path}, PATIENCE)
    except FleetError as error:
        # We never put anything on its disks.
        if member.agent and agent.lacks_python(member.agent):
            return Outcome()
        return Outcome(kept=[Kept(UNREAD, member.pool, name, member.pool, str(error))])
    pods = client.pods_on(name)
    plan = node_plan.decide(name, member.pool, has, pods, member.named)
    if not check_mode:
        _carry_out(client, member, member.agent, has, plan, idle=not any(map(holds_gpu, pods)))
    files = [f"our files ({', '.join(has['files'])})"] if has["files"] and not plan.kept else []
    edited = [f"{name} keeps our settings in {listed(has['edited'])}, since someone has edited that."] if has["edited"] else []
    return Outcome([f"{title} on {name}" for title in (*plan.going.values(), *files)], plan.kept, edited)


def has_notes(node: Json) -> bool:
    return bool(set(LABELS) & set(labels_of(node)) or set(ANNOTATIONS) & set(annotations_of(node)))


def _without_notes(node: Json) -> Json | None:
    # A node that failed its maintenance stays cordoned: the fault has not gone with us.
    lifted = None if record.of(node).get("touched") else record.lift(node)
    metadata = {"labels": dict.fromkeys(LABELS), "annotations": dict.fromkeys(ANNOTATIONS)}
    return {"metadata": metadata, "spec": (lifted or {}).get("spec", {})} if has_notes(node) else None


def _marks_title(node: Json) -> str:
    stored = node_record(node, marks.RECORD)
    parts = {
        "labels": [*stored.get("labels", {}), *(key for key in LABELS if key in labels_of(node))],
        "taints": list(stored.get("taints", {})),
        "annotations": [key for key in (marks.RECORD, *ANNOTATIONS) if key in annotations_of(node)],
    }
    named = "; ".join(f"{kind} {', '.join(keys)}" for kind, keys in parts.items() if keys)
    return f"the marks of node {name_of(node)} ({named})"


def unmark(client: Client, nodes: list[Json], pool_of: dict[str, str], check_mode: bool) -> Outcome:
    outcome, going = Outcome(), []
    marked = [node for node in nodes if has_notes(node) or marks.RECORD in annotations_of(node)]
    for node, pods in zip(marked, concurrently(client.pods_on, map(name_of, marked)), strict=True):
        name = name_of(node)
        if jobs := node_plan.ended_by_unmarking(node, pods):
            outcome.kept.append(Kept("our labels and taints", pool_of.get(name), name, obstacle=f"{listed(jobs)} would be ended without them"))
            continue
        going.append(node)
        if record.of(node).get("touched"):
            outcome.warnings.append(f"{name} stays cordoned, since its maintenance did not finish: {record.of(node).get('failure', 'it was cut off')}.")
    outcome.removed = list(map(_marks_title, going))
    if not check_mode:
        fresh = concurrently(lambda node: client.update_node(node, _without_notes), going)
        node_pool.write(client, [(node, marks.Marks()) for node in fresh], check_mode=False)
    return outcome
