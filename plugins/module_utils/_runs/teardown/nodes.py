"""Taking our things off the nodes, and our marks off their Node objects."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from ..._base.errors import FleetError, not_none
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._capabilities.pools import converge
from ..._clients.kube import agent, node_job
from ..._clients.kube.client import ApiError, Client
from ..._maintenance.teardown_guard import Guard
from ..._model.azure.identity import PREVIOUS_IMAGE
from ..._model.consent import Kept
from ..._model.kube import impact
from ..._model.kube.objects import annotations_of, is_cordoned, labels_of, name_of
from ..._model.names import PAUSED, SETUP
from ..._model.records import marks, notes, record
from ..._model.records.versioned import node_record
from . import node_plan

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
    """`agent` is None where none answers. `cache_path` is the description's, and `claims` are the fleet's cache claims."""

    node: Json
    pool: str
    named: bool
    agent: Json | None
    cache_path: str | None
    claims: Collection[str]

    @property
    def name(self) -> str:
        return name_of(self.node)


def _carry_out(client: Client, member: Member, pod: Json, has: Json, plan: node_plan.Plan) -> None:
    """What fails moves to the plan's `kept`, and does not stop the rest."""
    steps = {
        ("cache",): lambda: node_job.run(client, member.name, "cache", PATIENCE, step="forget"),
        ("holds", "settings"): lambda: node_job.run(
            client, member.name, "driver", PATIENCE, step="forget", idle="settings" in plan.going
        ),
        ("layout",): lambda: agent.ask(client, pod, "put back", {}, LAYOUT_SECONDS),
    }
    for keys, step in steps.items():
        going = [key for key in keys if key in plan.going]
        try:
            if going:
                step()
        except FleetError as error:
            plan.kept += [
                Kept(
                    plan.going.pop(key), member.pool, member.name, None if "holds" in keys else member.pool, str(error)
                )
                for key in going
            ]
    if has["files"] and not plan.kept:
        try:
            agent.ask(client, pod, "forget", {"cache_path": member.cache_path}, LAYOUT_SECONDS)
        except FleetError as error:
            plan.kept.append(Kept("our files", member.pool, member.name, obstacle=str(error)))


def _look(client: Client, member: Member) -> tuple[Json, node_plan.Plan]:
    """What the node has of ours, and what becomes of it."""
    has = agent.ask(client, not_none(member.agent), "belongings", {"cache_path": member.cache_path}, PATIENCE)
    return has, node_plan.decide(
        member.node, member.pool, has, client.pods_on(member.name), member.named, member.claims
    )


def _clear(guard: Guard, member: Member, check_mode: bool) -> tuple[Json, node_plan.Plan]:
    client, pod = guard.client, member.agent
    if not pod:
        raise FleetError("the node or its agent is down")
    has, plan = _look(client, member)
    if check_mode:
        return has, plan
    if node_plan.DISRUPTIVE.isdisjoint(plan.going):
        _carry_out(client, member, pod, has, plan)
        return has, plan
    with guard.cordoned(member.name):
        # A job may have landed before the cordon.
        has, plan = _look(client, member)
        _carry_out(client, member, pod, has, plan)
    return has, plan


def clear(guard: Guard, member: Member, check_mode: bool) -> Outcome:
    name = member.name
    try:
        has, plan = _clear(guard, member, check_mode)
    except FleetError as error:
        if isinstance(error, agent.NodeFailure) and error.details.get("later_format"):
            raise FleetError(f"On {name}, {error}.") from None
        # We never put anything on its disks.
        if member.agent and agent.lacks_python(member.agent):
            return Outcome()
        return Outcome(kept=[Kept(UNREAD, member.pool, name, member.pool, str(error))])
    files = [f"our files ({', '.join(has['files'])})"] if has["files"] and not plan.kept else []
    edited = (
        [f"{name} keeps our settings in {listed(has['edited'])}, since someone has edited that."]
        if has["edited"]
        else []
    )
    return Outcome([f"{title} on {name}" for title in (*plan.going.values(), *files)], plan.kept, edited)


def has_notes(node: Json) -> bool:
    return bool(set(LABELS) & set(labels_of(node)) or set(ANNOTATIONS) & set(annotations_of(node)))


def _stays_cordoned(node: Json) -> bool:
    """A node that failed its maintenance does: the fault has not gone with us."""
    return is_cordoned(node) and bool(record.of(node).get("touched"))


def _without_notes(node: Json) -> Json | None:
    if not has_notes(node):
        return None
    lifted = record.lift(node, keep_cordon=_stays_cordoned(node)) or {"metadata": {"annotations": {}}, "spec": {}}
    annotations = {**lifted["metadata"]["annotations"], **dict.fromkeys(ANNOTATIONS)}
    return {"metadata": {"labels": dict.fromkeys(LABELS), "annotations": annotations}, "spec": lifted["spec"]}


def _remove_marks(client: Client, node: Json) -> None:
    try:
        fresh = client.update_node(node, _without_notes)
    except ApiError as error:
        # The autoscaler may remove a node at any time.
        if error.status != 404:
            raise
        return
    converge.write(client, [(fresh, marks.Marks())], check_mode=False)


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
    outcome, going, stranded = Outcome(), [], []
    marked = [node for node in nodes if has_notes(node) or marks.RECORD in annotations_of(node)]
    templates = impact.templates_of(client.each("/apis/apps/v1/daemonsets")) if marked else {}
    for node, pods in zip(marked, concurrently(client.pods_on, map(name_of, marked)), strict=True):
        name, effect = name_of(node), node_plan.of_unmarking(node, pods, templates)
        if jobs := impact.names(effect.ended):
            outcome.kept.append(
                Kept(
                    "our labels and taints",
                    pool_of.get(name),
                    name,
                    obstacle=f"{listed(jobs)} would be ended without them",
                )
            )
            continue
        going.append(node)
        stranded += effect.stranded
        if _stays_cordoned(node):
            outcome.warnings.append(
                f"{name} stays cordoned, since its maintenance did not finish:"
                f" {record.of(node).get('failure', 'it was cut off')}."
            )
    if stranded:
        outcome.warnings.append(
            "Without our labels and taints, these pods cannot come back after a restart:"
            f" {listed(impact.names(stranded), 10)}."
        )
    outcome.removed = list(map(_marks_title, going))
    if not check_mode:
        concurrently(lambda node: _remove_marks(client, node), going)
    return outcome
