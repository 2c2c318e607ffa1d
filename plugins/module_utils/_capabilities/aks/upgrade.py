"""What `upgrade` does in Azure, one pool at a time: the node image, and the changes that `site` left."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace

from ..._base import clock
from ..._base.errors import FleetError, not_none
from ..._base.syntax import taint_text
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.azure import pool_plan, pools, quota
from ..._clients.azure.errors import AzureError
from ..._clients.kube import agent
from ..._clients.kube.node_updates import each_node
from ..._description.aks_pool import Wish
from ..._description.pools import Pool
from ..._maintenance import lease
from ..._maintenance.budget import Answer
from ..._model.azure import images
from ..._model.azure.identity import IMAGE, PREVIOUS_IMAGE
from ..._model.kube.objects import is_ready, labels_of, name_of
from ..._model.records.versioned import write_record
from ..._plan.aks_cluster import Cluster, azure_name, nodes_of, wish_of
from . import canary, gate
from .converge import await_nodes
from .gate import Gate

NEEDS_NOTHING = "it needs nothing"


@dataclass(frozen=True)
class Work:
    """`image` is the one to move to, if any."""

    pool: Pool
    current: Json
    image: str | None
    changes: list[str]
    leftovers: bool

    @property
    def steps(self) -> list[str]:
        image = [f"image {images.of_pool(self.current)} -> {self.image}"] if self.image else []
        return [*self.changes, *image] or (["clear up after an earlier run"] if self.leftovers else [])

    @property
    def wants_canary(self) -> bool:
        return bool(self.image and self.pool.aks and self.pool.aks["canary"])


def _work(cluster: Cluster, pool: Pool) -> Work | None:
    name = azure_name(pool)
    current = cluster.pools.get(name)
    if not current or not pool.is_made_in_azure:
        return None
    latest = pools.latest_image(cluster.arm, name) if not_none(pool.aks)["latest"] else ""
    closed = taint_text(gate.CLOSED) in (current["properties"].get("nodeTaints") or [])
    leftovers = closed or bool(cluster.canaries_of(name)) or any(map(gate.is_closed, nodes_of(cluster.client, name)))
    work = Work(
        pool,
        current,
        latest if images.is_behind(images.of_pool(current), latest) else None,
        pool_plan.make(current, wish_of(pool), ()).deferred,
        leftovers,
    )
    return work if work.steps else None


def versions(cluster: Cluster, pool: Pool) -> Json:
    """Each node's image and driver. A driver that was not read is null."""
    agents = agent.find(cluster.client) if cluster.fleet.agent else {}

    def read(node: Json) -> Json:
        driver = None
        if name_of(node) in agents and is_ready(node):
            with contextlib.suppress(FleetError):
                driver = agent.ask(cluster.client, agents[name_of(node)], "gpus", {"timeout": 20})["driver_version"]
        return {"image": labels_of(node).get(IMAGE), "driver": driver}

    nodes = nodes_of(cluster.client, azure_name(pool))
    return dict(zip(map(name_of, nodes), concurrently(read, nodes), strict=True))


def _require_quota(cluster: Cluster, due: list[Work]) -> list[str]:
    """Returns a warning where it cannot be read."""
    # A lower count and a new taint replace no node.
    surging = [
        work
        for work in due
        if work.image or pool_plan.make(work.current, wish_of(work.pool), (pool_plan.EVICT,)).deferred
    ]
    if not surging:
        return []
    try:
        room = quota.Quota(cluster.arm, cluster.location)
    except AzureError as error:
        if error.status != 403:
            raise
        return [f"The quota for surge nodes was not checked. {error}"]
    for work in surging:
        pool = {**work.current, **(pool_plan.make(work.current, wish_of(work.pool), pool_plan.DISRUPTIONS).body or {})}
        freed = len(cluster.canaries_of(azure_name(work.pool)))
        room.require(pool, quota.surge_nodes(pool) - freed, "the surge", "set max_unavailable: 1 instead of max_surge")
        room.require(pool, work.wants_canary - freed, "the canary", "set canary: false")
    return []


def _obstacle(turn: Gate) -> Answer | None:
    """What shows before anything is cordoned or billed."""
    nodes, settings = turn.read_nodes(), turn.fleet.upgrade
    if answer := turn.interruption(nodes):
        return answer
    stakes = turn.stakes(nodes, settings.evict)
    if stakes.refusal:
        return None if settings.wait_for_jobs else stakes.refusal
    stakes.require_evictable(turn.pool)
    return None


def plan(cluster: Cluster) -> Json:
    cluster.check()
    due = list(filter(None, (_work(cluster, pool) for pool in cluster.in_reach())))
    warnings = _require_quota(cluster, due)
    if cluster.fleet.scope.limits_nodes and any(pool.is_made_in_azure for pool in cluster.fleet.pools):
        warnings.append("Azure upgrades whole pools, so a run with gpufleet_only_nodes leaves their images.")
    lines = [
        f"{work.pool.name}: {'; '.join(work.steps)}{'; a canary first' if work.wants_canary else ''}" for work in due
    ]
    return {"pools": [work.pool.name for work in due], "lines": lines, "started": clock.now(), "warnings": warnings}


def _change(cluster: Cluster, work: Work, wish: Wish) -> None:
    arm, name = cluster.arm, azure_name(work.pool)
    current = pools.require_sound(
        pools.converge(arm, wish, lambda __: pool_plan.DISRUPTIONS, pools.patience(arm, work.current))[0], name
    )
    # Another OS has another image.
    if work.image and images.is_behind(images.of_pool(current), latest := pools.latest_image(arm, name)):
        pools.upgrade_image(arm, current, latest)


def _await_service(cluster: Cluster, pool: Pool, node: str) -> None:
    try:
        canary.await_service(cluster, pool, node, probe=False)
    except FleetError:
        # The autoscaler may remove an idle node at any time.
        if node in map(name_of, nodes_of(cluster.client, azure_name(pool))):
            raise


def _replace_nodes(cluster: Cluster, work: Work, turn: Gate) -> str | None:
    """Returns what is wrong with the new nodes, if anything."""
    client, name, wish = cluster.client, azure_name(work.pool), wish_of(work.pool)
    try:
        _change(
            cluster,
            work,
            wish if cluster.fleet.upgrade.evict else replace(wish, taints=[*(wish.taints or []), gate.CLOSED]),
        )
    except FleetError as error:
        advice = (
            ""
            if cluster.fleet.upgrade.evict
            else " The pool may take no new pod until the upgrade playbook has run again."
        )
        raise FleetError(f"{error}{advice}") from None
    turn.lift()
    current = pools.require_sound(pools.converge(cluster.arm, wish, lambda __: ())[0], name)
    try:
        if late := await_nodes(cluster, name, current, work.pool.selector):
            return late[0]
        ready = [name_of(node) for node in nodes_of(client, name) if is_ready(node)]
        concurrently(lambda node: _await_service(cluster, work.pool, node), ready)
    except FleetError as error:
        return str(error)
    return None


def _sides(found: Json, part: str) -> str:
    return ", ".join(sorted({entry[part] or "unknown" for entry in found.values()})) or "no nodes"


def _note_previous(cluster: Cluster, pool: Pool, before: Json) -> None:
    """On the new nodes, for the report."""
    noted = write_record({part: _sides(before, part) for part in ("image", "driver")})
    each_node(
        cluster.client,
        nodes_of(cluster.client, azure_name(pool)),
        lambda __: {"metadata": {"annotations": {PREVIOUS_IMAGE: noted}}},
    )


def _outcome(pool: str, outcome: str, text: str, **more: object) -> Json:
    return {
        "changed": outcome in ("done", "failed"),
        "upgrade": {"pool": pool, "outcome": outcome, "line": f"{pool} {outcome}: {text}", **more},
    }


def _upgrade(cluster: Cluster, work: Work, turn: Gate, warnings: list[str], check_mode: bool) -> Json:
    name, disrupts = work.pool.name, bool(work.image or work.changes)
    if not check_mode:
        turn.lift()
        for leftover in cluster.canaries_of(azure_name(work.pool)):
            warnings += canary.remove(cluster, leftover)
        if work.leftovers:
            pools.converge(cluster.arm, wish_of(work.pool), lambda __: (), pools.patience(cluster.arm, work.current))
    if disrupts and (answer := _obstacle(turn)):
        return _outcome(name, *answer)
    if check_mode or not disrupts:
        return _outcome(name, "done", "; ".join(work.steps))
    before = versions(cluster, work.pool)
    if work.image and work.wants_canary:
        warnings += canary.prove(cluster, work.pool, work.current, work.image)
    if answer := turn.close():
        return _outcome(name, *answer)
    failure = _replace_nodes(cluster, work, turn)
    if failure:
        turn.halt()
    after = versions(cluster, work.pool)
    if _sides(before, "image") != _sides(after, "image"):
        _note_previous(cluster, work.pool, before)
    moves = [f"{part} {_sides(before, part)} -> {_sides(after, part)}" for part in ("image", "driver")]
    return _outcome(
        name,
        "failed" if failure else "done",
        "; ".join([*work.changes, *moves, *filter(None, [failure])]),
        before=before,
        after=after,
    )


def _take_turn(cluster: Cluster, pool: Pool, turn: Gate, check_mode: bool) -> Json:
    # Another run may have changed the pool while this one waited.
    cluster = replace(cluster, pools=pools.by_name(cluster.arm))
    work = _work(cluster, pool)
    if not work:
        return _outcome(pool.name, "skipped", NEEDS_NOTHING)
    warnings: list[str] = []
    return {**_upgrade(cluster, work, turn, warnings, check_mode), "warnings": warnings}


def carry_out(cluster: Cluster, name: str, started: float, check_mode: bool) -> Json:
    client, stop_after = cluster.client, cluster.fleet.upgrade.stop_after
    if stop_after is not None and clock.now() > started + stop_after:
        return _outcome(name, "skipped", "gpufleet_upgrade_stop_after has passed")
    pool = next((pool for pool in cluster.in_reach() if pool.name == name), None)
    if not pool:
        return _outcome(name, "skipped", NEEDS_NOTHING)
    turn = Gate(client, cluster.fleet, lease.new_run(started), name, lambda: nodes_of(client, azure_name(pool)))
    if check_mode:
        answer = turn.predict_entry()
        return _outcome(name, *answer) if answer else _take_turn(cluster, pool, turn, check_mode)
    with lease.holding(client, turn.run):
        if answer := turn.enter():
            return _outcome(name, *answer)
        try:
            return _take_turn(cluster, pool, turn, check_mode)
        except FleetError:
            with contextlib.suppress(FleetError):
                turn.halt()
            raise
