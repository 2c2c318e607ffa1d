"""What `upgrade` does in Azure, one pool at a time: the node image, and the changes that `site` left."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NotRequired, TypedDict

from ..._base import clock
from ..._base.errors import FleetError, not_none
from ..._base.syntax import taint_text
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.azure import pool_plan, pools, quota
from ..._clients.azure.errors import AzureError
from ..._clients.azure.pool_plan import Disruption, PoolUpdate
from ..._description.aks_pool import DesiredPool
from ..._description.pools import Pool
from ..._maintenance import drain, lease
from ..._maintenance.budget import Answer
from ..._model import predictions
from ..._model.azure import images
from ..._model.kube.objects import full_name, is_ready, name_of
from ..._model.predictions import Prediction
from ..._model.records.ledger_record import Outcome
from ..._plan.aks_cluster import Cluster, azure_name, desired_pool, nodes_of
from . import canary, forecast, gate, node_versions
from .converge import await_nodes
from .gate import Gate
from .node_versions import NodeVersions

NEEDS_NOTHING = "it needs nothing"


class UpgradePlan(TypedDict):
    """The pools that need an upgrade, with a line about each."""

    pools: list[str]
    lines: list[str]
    started: float
    warnings: list[str]


class PoolOutcome(TypedDict):
    pool: str
    outcome: Outcome
    line: str
    # By node, once Azure has replaced the nodes.
    before: NotRequired[dict[str, NodeVersions]]
    after: NotRequired[dict[str, NodeVersions]]


class UpgradeResult(TypedDict):
    changed: bool
    upgrade: PoolOutcome
    warnings: NotRequired[list[str]]
    predictions: NotRequired[list[Prediction]]


@dataclass(frozen=True)
class Work:
    """What one pool needs."""

    pool: Pool
    # The pool as Azure has it.
    current: Json
    # The image to move to, if any.
    image: str | None
    # The disruptive changes that `site` deferred, in words.
    changes: list[str]
    # Whether an earlier run left a canary, a taint or a cordon.
    leftovers: bool

    @property
    def disrupts(self) -> bool:
        return bool(self.image or self.changes)

    @property
    def steps(self) -> list[str]:
        if self.image:
            return [*self.changes, f"image {images.of_pool(self.current)} -> {self.image}"]
        if self.changes:
            return self.changes
        return ["clean up after an earlier run"] if self.leftovers else []

    @property
    def wants_canary(self) -> bool:
        return bool(self.image and self.pool.aks and self.pool.aks["canary"])

    @property
    def line(self) -> str:
        steps = [*self.steps, "a canary first"] if self.wants_canary else self.steps
        return f"{self.pool.name}: {'; '.join(steps)}"

    def plan(self, allowed: Collection[Disruption]) -> PoolUpdate:
        return pool_plan.make(self.current, desired_pool(self.pool), allowed)


def _work(cluster: Cluster, pool: Pool) -> Work | None:
    name = azure_name(pool)
    current = cluster.pools.get(name)
    if not current or not pool.is_made_in_azure:
        return None
    latest = pools.latest_image(cluster.arm, name) if not_none(pool.aks)["latest"] else ""
    closed = taint_text(gate.CLOSED) in (current["properties"].get("nodeTaints") or [])
    leftovers = closed or bool(cluster.canaries_of(name)) or any(map(gate.is_closed, nodes_of(cluster.client, name)))
    work = Work(
        pool=pool,
        current=current,
        image=latest if images.is_behind(images.of_pool(current), latest) else None,
        changes=pool_plan.make(current, desired_pool(pool), ()).deferred,
        leftovers=leftovers,
    )
    return work if work.steps else None


def _require_quota(cluster: Cluster, due: list[Work]) -> list[str]:
    """Refuses a surge or a canary that the quota has no room for. Returns a warning where it cannot be read."""
    surging = list(filter(_replaces_nodes, due))
    if not surging:
        return []
    try:
        room = quota.Quota(cluster.arm, cluster.location)
    except AzureError as error:
        if error.status != 403:
            raise
        return [f"The quota for surge nodes was not checked. {error}"]
    for work in surging:
        pool = {**work.current, **(work.plan(pool_plan.DISRUPTIONS).body or {})}
        freed = len(cluster.canaries_of(azure_name(work.pool)))
        room.require(pool, quota.surge_nodes(pool) - freed, "the surge", "set max_unavailable: 1 instead of max_surge")
        room.require(pool, int(work.wants_canary) - freed, "the canary", "set canary: false")
    return []


def _blocker(turn: Gate) -> Answer | None:
    """Why the pool must be left as it is, as far as that shows before anything is cordoned or billed."""
    nodes, settings = turn.read_nodes(), turn.fleet.upgrade
    if answer := turn.interruption(nodes):
        return answer
    evictions = turn.evictions(nodes, settings.evict)
    if evictions.refusal:
        return None if settings.wait_for_jobs else evictions.refusal
    evictions.require_evictable(turn.pool)
    return None


def plan(cluster: Cluster) -> UpgradePlan:
    cluster.check()
    due = list(filter(None, (_work(cluster, pool) for pool in cluster.pools_in_scope())))
    warnings = _require_quota(cluster, due)
    if cluster.fleet.scope.limits_nodes and any(pool.is_made_in_azure for pool in cluster.fleet.pools):
        warnings.append(
            "Azure upgrades whole pools, so a run with gpufleet_only_nodes does not upgrade their node images."
        )
    return UpgradePlan(
        pools=[work.pool.name for work in due],
        lines=[work.line for work in due],
        started=clock.now(),
        warnings=warnings,
    )


def _change(cluster: Cluster, work: Work, desired: DesiredPool) -> None:
    arm, name = cluster.arm, azure_name(work.pool)
    changed, __ = pools.converge(
        arm, desired, lambda __: pool_plan.DISRUPTIONS, pools.reimage_timeout(arm, work.current)
    )
    current = pools.require_healthy(changed, name)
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


def _change_while_closed(cluster: Cluster, work: Work, desired: DesiredPool) -> None:
    """Makes the change under a taint that keeps new pods off the pool, since Azure would evict them."""
    try:
        _change(cluster, work, replace(desired, taints=[*(desired.taints or []), gate.CLOSED]))
    except FleetError as error:
        raise FleetError(f"{error} The pool may stay unschedulable until the upgrade playbook has run again.") from None


def _replace_nodes(cluster: Cluster, work: Work, turn: Gate) -> str | None:
    """Has Azure replace the nodes, and opens the pool again. Returns what is wrong with the new nodes, if anything."""
    client, name, desired = cluster.client, azure_name(work.pool), desired_pool(work.pool)
    if cluster.fleet.upgrade.evict:
        _change(cluster, work, desired)
    else:
        _change_while_closed(cluster, work, desired)
    turn.lift()
    reopened, __ = pools.converge(cluster.arm, desired, lambda __: ())
    current = pools.require_healthy(reopened, name)
    try:
        if late := await_nodes(cluster, name, current, work.pool.selector):
            return late[0]
        ready = [name_of(node) for node in nodes_of(client, name) if is_ready(node)]
        concurrently(lambda node: _await_service(cluster, work.pool, node), ready)
    except FleetError as error:
        return str(error)
    return None


def _outcome(pool: str, outcome: Outcome, text: str) -> UpgradeResult:
    return UpgradeResult(
        changed=outcome in ("done", "failed"),
        upgrade=PoolOutcome(pool=pool, outcome=outcome, line=f"{pool} {outcome}: {text}"),
        predictions=[predictions.skipped(forecast.POOL, pool, text)] if outcome in ("skipped", "stopped") else [],
    )


def _replaces_nodes(work: Work) -> bool:
    """A lower count and a new taint replace none."""
    return bool(work.image or work.plan([pool_plan.EVICT]).deferred)


def _predict_bill(work: Work) -> Iterator[Prediction]:
    name, update = work.pool.name, work.plan(pool_plan.DISRUPTIONS)
    pool = {**work.current, **(update.body or {})}
    size = pool["properties"]["vmSize"]
    yield from forecast.bill_for_growth(name, update)
    if _replaces_nodes(work) and (surge := quota.surge_nodes(pool)):
        yield predictions.disruption("bill", name, [f"{surge} x {size} as surge"])
    if work.wants_canary:
        yield predictions.disruption("bill", name, [f"1 x {size} as canary"])


def _predict(work: Work, turn: Gate) -> Iterator[Prediction]:
    name = work.pool.name
    yield predictions.change("change", "azure", forecast.POOL, name, work.steps)
    if not work.disrupts:
        return
    nodes = turn.read_nodes()
    evictions, budgets = turn.evictions(nodes, turn.fleet.upgrade.evict), drain.read_budgets(turn.client)
    if evictions.refusal:
        why = "its jobs must end within gpufleet_upgrade_wait_for_jobs"
        yield predictions.unknown("whether the pool is upgraded", name, why)
    pods = [pod for pod in evictions.pods if full_name(pod) not in evictions.blockers]
    guards = {guard for pod in pods for guard in drain.budgets_of(pod, budgets)}
    yield from predictions.if_any("reimage", name, map(name_of, nodes))
    yield from predictions.if_any("end_pods", name, sorted(map(full_name, pods)))
    yield from predictions.if_any("use_budgets", name, sorted(guards))
    yield from _predict_bill(work)


def _clear_leftovers(cluster: Cluster, work: Work, turn: Gate) -> list[str]:
    """Removes an earlier run's cordons, canaries and taint. Returns warnings."""
    turn.lift()
    warnings = []
    for leftover in cluster.canaries_of(azure_name(work.pool)):
        warnings += canary.remove(cluster, leftover)
    if work.leftovers:
        pools.converge(
            cluster.arm, desired_pool(work.pool), lambda __: (), pools.reimage_timeout(cluster.arm, work.current)
        )
    return warnings


def _upgrade(cluster: Cluster, work: Work, turn: Gate, warnings: list[str], check_mode: bool) -> UpgradeResult:
    """Upgrades one pool, and adds to `warnings`."""
    name = work.pool.name
    if not check_mode:
        warnings += _clear_leftovers(cluster, work, turn)
    if work.disrupts and (answer := _blocker(turn)):
        return _outcome(name, *answer)
    if check_mode:
        return {**_outcome(name, "done", "; ".join(work.steps)), "predictions": list(_predict(work, turn))}
    if not work.disrupts:
        return _outcome(name, "done", "; ".join(work.steps))

    before = node_versions.read(cluster, work.pool)
    if work.image and work.wants_canary:
        warnings += canary.prove(cluster, work.pool, work.current, work.image)
    if answer := turn.close():
        return _outcome(name, *answer)
    failure = _replace_nodes(cluster, work, turn)
    if failure:
        turn.halt()
    after = node_versions.read(cluster, work.pool)
    node_versions.note_previous(cluster, work.pool, before, after)

    done = "; ".join([*work.changes, *node_versions.changes(before, after)])
    result = _outcome(name, "failed", f"{done}; {failure}") if failure else _outcome(name, "done", done)
    result["upgrade"].update({"before": before, "after": after})
    return result


def _take_turn(cluster: Cluster, pool: Pool, turn: Gate, check_mode: bool) -> UpgradeResult:
    # Another run may have changed the pool while this one waited.
    cluster = replace(cluster, pools=pools.by_name(cluster.arm))
    work = _work(cluster, pool)
    if not work:
        return _outcome(pool.name, "skipped", NEEDS_NOTHING)
    warnings: list[str] = []
    return {**_upgrade(cluster, work, turn, warnings, check_mode), "warnings": warnings}


def carry_out(cluster: Cluster, name: str, started: float, check_mode: bool) -> UpgradeResult:
    client, stop_after = cluster.client, cluster.fleet.upgrade.stop_after
    if stop_after is not None and clock.now() > started + stop_after:
        return _outcome(name, "skipped", "gpufleet_upgrade_stop_after has passed")
    pool = next((pool for pool in cluster.pools_in_scope() if pool.name == name), None)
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
