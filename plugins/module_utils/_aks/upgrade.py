"""What `upgrade` does in Azure, one pool at a time: the node image, and the changes that `site` left."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass

from .._azure import pool_plan, pools, quota
from .._azure.client import ENDED, state_of
from .._azure.errors import AzureError
from .._azure.identity import IMAGE, PREVIOUS_IMAGE
from .._common import FleetError, Json, concurrently, listed, write_record
from .._fleet.pools import Pool
from .._kube import agent
from .._kube.objects import is_ready, labels_of, name_of
from . import canary, gate
from .cluster import Cluster, azure_name, nodes_of, wish_of
from .converge import await_nodes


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
        image = [f"image {pools.image_of(self.current)} -> {self.image}"] if self.image else []
        return [*self.changes, *image] or (["clear up after an earlier run"] if self.leftovers else [])

    @property
    def wants_canary(self) -> bool:
        return bool(self.image and self.pool.aks and self.pool.aks["canary"])


def _work(cluster: Cluster, pool: Pool) -> Work | None:
    assert pool.aks
    name = azure_name(pool)
    current = cluster.pools.get(name)
    if not current or not pool.is_made_in_azure:
        return None
    latest = pools.latest_image(cluster.arm, name) if pool.aks["latest"] else ""
    leftovers = bool(cluster.canaries_of(name)) or any(map(gate.is_our_cordon, nodes_of(cluster.client, name)))
    work = Work(
        pool, current, latest if pools.is_behind(pools.image_of(current), latest) else None, pool_plan.make(current, wish_of(pool), ()).deferred, leftovers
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
    # Only a new image, or the rest of a failed one, is sure to surge. A canary left over has its quota.
    surging = [work for work in due if (work.image or pool_plan.has_failed(work.current)) and not work.leftovers]
    try:
        room = quota.Quota(cluster.arm, cluster.location) if surging else None
    except AzureError as error:
        if error.status != 403:
            raise
        return [f"The quota for surge nodes was not checked. {error}"]
    for work in surging if room else ():
        assert room
        room.require(work.current, quota.surge_nodes(work.current), "the surge", "set max_surge: 0 and max_unavailable: 1")
        room.require(work.current, int(work.wants_canary), "the canary", "set canary: false")
    return []


def _obstacle(cluster: Cluster, work: Work, look_for_jobs: bool) -> str | None:
    nodes = nodes_of(cluster.client, azure_name(work.pool))
    if reason := gate.reserved(cluster.client, nodes, pool_plan.has_failed(work.current)):
        return reason
    stakes = gate.Stakes(cluster.client, nodes, cluster.fleet.upgrade.evict)
    if stakes.blockers:
        return _busy(stakes) if look_for_jobs else None
    stakes.require_evictable(work.pool.name)
    return None


def _busy(stakes: gate.Stakes) -> str:
    return f"Azure would evict {listed(stakes.blockers)}. Set gpufleet_upgrade_wait_for_jobs or gpufleet_upgrade_evict"


def plan(cluster: Cluster) -> Json:
    cluster.check()
    due = list(filter(None, (_work(cluster, pool) for pool in cluster.in_reach())))
    warnings = _require_quota(cluster, due)
    if cluster.fleet.only_nodes and any(pool.is_made_in_azure for pool in cluster.fleet.pools):
        warnings.append("Azure upgrades whole pools, so a run with gpufleet_only_nodes leaves their images.")
    lines = [f"{work.pool.name}: {'; '.join(work.steps)}{'; a canary first' if work.wants_canary else ''}" for work in due]
    return {"pools": [work.pool.name for work in due], "lines": lines, "started": time.time(), "warnings": warnings}


def _change(cluster: Cluster, work: Work) -> list[str]:
    arm, name, wish = cluster.arm, azure_name(work.pool), wish_of(work.pool)
    current = pools.require_sound(pools.converge(arm, wish, pool_plan.DISRUPTIONS, pools.patience(arm, work.current))[0], name)
    if work.image:
        current = pools.upgrade_image(arm, current, work.image)
    return await_nodes(cluster, name, current, wish.labels or {})


def _behind_the_gate(cluster: Cluster, work: Work, warnings: list[str]) -> str | None:
    """Why the pool was skipped, if it was."""
    client, settings, name = cluster.client, cluster.fleet.upgrade, azure_name(work.pool)
    try:
        stakes = gate.close(client, lambda: nodes_of(client, name), settings)
        if reason := gate.reserved(client, nodes_of(client, name), pool_plan.has_failed(work.current)) or (stakes.blockers and _busy(stakes)):
            return reason
        stakes.require_evictable(work.pool.name)
        if settings.evict:
            # The evicted pods need the pool's other nodes.
            gate.lift(client, nodes_of(client, name))
        warnings += _change(cluster, work)
        return None
    finally:
        # While Azure still works through the pool, the cordons keep new jobs off the nodes that it will drain.
        found = cluster.arm.get(pools.resource(cluster.arm, name))
        if not found or state_of(found) in ENDED:
            gate.lift(client, nodes_of(client, name))


def _sides(found: Json, part: str) -> str:
    return ", ".join(sorted({entry[part] or "unknown" for entry in found.values()})) or "no nodes"


def _note_previous(cluster: Cluster, pool: Pool, before: Json) -> None:
    """On the new nodes, for the report."""
    noted = write_record({part: _sides(before, part) for part in ("image", "driver")})
    gate.each_node(cluster.client, nodes_of(cluster.client, azure_name(pool)), lambda _: {"metadata": {"annotations": {PREVIOUS_IMAGE: noted}}})


def carry_out(cluster: Cluster, name: str, started: float, check_mode: bool) -> Json:
    work = next((_work(cluster, pool) for pool in cluster.in_reach() if pool.name == name), None)
    settings, warnings = cluster.fleet.upgrade, list[str]()

    def ended(outcome: str, text: str, **more: object) -> Json:
        record = {"pool": name, "outcome": outcome, "line": f"{name} {outcome}: {text}", **more}
        return {"changed": outcome == "done", "upgrade": record, "warnings": warnings}

    if not work:
        return ended("skipped", "it needs nothing")
    if settings.stop_after is not None and time.time() > started + settings.stop_after:
        return ended("skipped", "gpufleet_upgrade_stop_after has passed")
    for leftover in () if check_mode else cluster.canaries_of(azure_name(work.pool)):
        warnings += canary.remove(cluster, leftover)
    disrupts = bool(work.image or work.changes)
    reason = _obstacle(cluster, work, look_for_jobs=not settings.wait_for_jobs) if disrupts else None
    if not check_mode and (reason or not disrupts):
        gate.lift(cluster.client, nodes_of(cluster.client, azure_name(work.pool)))
    if reason:
        return ended("skipped", reason)
    if check_mode or not disrupts:
        return ended("done", "; ".join(work.steps))
    before = versions(cluster, work.pool)
    if work.image and work.wants_canary:
        warnings += canary.prove(cluster, work.pool, work.current, work.image)
    if reason := _behind_the_gate(cluster, work, warnings):
        return ended("skipped", reason)
    if work.image:
        _note_previous(cluster, work.pool, before)
    failure = None
    try:
        ready = [name_of(node) for node in nodes_of(cluster.client, azure_name(work.pool)) if is_ready(node)]
        concurrently(lambda node: canary.await_service(cluster, work.pool, node, probe=False), ready)
    except FleetError as error:
        failure = str(error)
    after = versions(cluster, work.pool)
    moves = [f"{part} {_sides(before, part)} -> {_sides(after, part)}" for part in ("image", "driver")]
    return ended("failed" if failure else "done", "; ".join([*work.changes, *moves, *filter(None, [failure])]), before=before, after=after) | {"changed": True}
