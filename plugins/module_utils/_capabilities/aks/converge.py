"""What `site` does in Azure: everything that evicts nothing."""

from __future__ import annotations

from functools import partial

from ..._base import clock
from ..._base.errors import FleetError, not_none
from ..._base.polling import attempts
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Diff, Json, ModuleResult
from ..._clients.azure import container_storage, pool_plan, pools
from ..._clients.azure.pool_plan import Disruption, PoolUpdate
from ..._clients.kube import dra
from ..._description.aks_pool import DesiredPool
from ..._description.pools import Pool
from ..._maintenance.occupants import pods_to_drain
from ..._model import predictions
from ..._model.azure import images
from ..._model.azure.identity import AGENT_POOL, IMAGE
from ..._model.kube.objects import annotations_of, has_labels, is_cordoned, is_ours, is_ready, labels_of, name_of
from ..._model.records import maintenance_record
from ..._plan import aks_reboots
from ..._plan.aks_cluster import Cluster, azure_name, desired_pool, nodes_of
from . import channel, forecast, gate, marks


def await_nodes(cluster: Cluster, name: str, current: Json, labels: dict[str, str]) -> list[str]:
    """Waits for the pool's nodes, since an operation can end before they show it. Returns a warning if they don't."""
    wanted, ready = current["properties"].get("count") or 0, []

    def has_joined(node: Json) -> bool:
        return is_ready(node) or (aks_reboots.reboots_new_nodes(current) and aks_reboots.is_new(node, clock.now()))

    for wait in attempts(min(cluster.fleet.rollout_timeout, 300), waiting_for=f"the nodes of pool {name} to join"):
        ready = [node for node in nodes_of(cluster.client, name) if has_joined(node) and has_labels(node, labels)]
        if len(ready) >= wanted:
            return aks_reboots.wait(cluster, name, current)
        wait.update(f"{len(ready)} of {wanted} are Ready")
    return [f"Pool {name}: Azure counts {wanted} nodes, and {len(ready)} are Ready."]


def _is_in_use(cluster: Cluster, nodes: list[Json]) -> bool:
    """Whether a node is cordoned, is on hold, or runs a pod that an eviction would end."""
    if any(is_cordoned(node) or maintenance_record.HOLD in annotations_of(node) for node in nodes):
        return True
    pods_by_node = concurrently(partial(dra.pods_on, cluster.client), map(name_of, nodes))
    pods = [pod for found in pods_by_node for pod in found if not is_ours(pod)]
    return bool(pods_to_drain(pods, "all"))


def _allowed(cluster: Cluster, desired: DesiredPool, current: Json | None) -> set[Disruption]:
    """The disruptions that would harm nothing now."""
    if desired.guarded_labels:
        return set()
    nodes = nodes_of(cluster.client, desired.name)
    if _is_in_use(cluster, nodes):
        return set()
    node_images = (labels_of(node).get(IMAGE, "") for node in nodes)
    if current and any(images.is_behind(image, images.of_pool(current)) for image in node_images):
        # A retry would go on with the upgrade that is half done.
        return {pool_plan.EVICT}
    return {pool_plan.EVICT, pool_plan.RETRY}


def _current(cluster: Cluster, name: str, check_mode: bool) -> Json | None:
    """The pool as Azure has it. A real run waits for a running operation to end."""
    listed_pool = cluster.pools.get(name)
    if check_mode:
        return listed_pool
    seconds = pools.reimage_timeout(cluster.arm, listed_pool) if listed_pool else None
    return cluster.arm.settled(pools.resource(cluster.arm, name), seconds)


def _converge_pool(cluster: Cluster, pool: Pool, leave_failed: bool, check_mode: bool) -> tuple[PoolUpdate, list[str]]:
    name, desired = azure_name(pool), desired_pool(pool)
    if gate.is_taken(cluster.client, pool.name):
        return PoolUpdate(None, {}, {}, []), [f"Pool {pool.name} is left as it is, since another run is upgrading it."]
    current = _current(cluster, name, check_mode)
    # The pods are read only for a pool that has something to change.
    has_work = pool_plan.make(current, desired, pool_plan.DISRUPTIONS).body
    plan, warnings = pools.predict(current, desired, _allowed(cluster, desired, current) if has_work else ())
    if has_work:
        warnings += marks.warnings(cluster, pool)
    if plan.body and not check_mode:
        current, plan = pools.converge(cluster.arm, desired, lambda found: _allowed(cluster, desired, found))
        labels = {key: value for key, value in (desired.labels or {}).items() if key not in desired.guarded_labels}
        warnings += await_nodes(cluster, name, pools.require_healthy(current, name), labels)
    elif not plan.body and not leave_failed:
        pools.require_healthy(current, name)
    if plan.deferred and not leave_failed:
        warnings.append(
            f"Pool {pool.name} waits for the upgrade playbook, since this would evict pods or reimage nodes:"
            f" {'; '.join(plan.deferred)}."
        )
    if canaries := cluster.canaries_of(name):
        warnings.append(
            f"The canary pool {listed(canaries)} is left over from an upgrade. Run the upgrade playbook to remove it."
        )
    return plan, warnings


def _await_reboots(cluster: Cluster, written: list[str]) -> list[str]:
    """Waits for the reboots in the pools that were not written to. Returns warnings.

    Those can have new nodes too: from the autoscaler, their owner, or a run that was killed.
    """
    names = [azure_name(pool) for pool in cluster.pools_in_scope() if pool.name not in written]
    present = [name for name in names if name in cluster.pools]
    return [warning for name in present for warning in aks_reboots.wait(cluster, name, cluster.pools[name])]


def _converge_pools(cluster: Cluster, leave_failed: bool, check_mode: bool) -> dict[str, tuple[PoolUpdate, list[str]]]:
    """Each pool's plan and warnings. One pool's failure does not stop the others, and is raised at the end."""

    def attempt(pool: Pool) -> tuple[PoolUpdate, list[str]] | FleetError:
        try:
            return _converge_pool(cluster, pool, leave_failed, check_mode)
        except FleetError as error:
            return error

    ours = [pool for pool in cluster.pools_in_scope() if pool.is_made_in_azure]
    done, failures = {}, []
    for pool, outcome in zip(ours, concurrently(attempt, ours, at_once=4), strict=True):
        if isinstance(outcome, FleetError):
            failures.append(str(outcome))
        else:
            done[pool.name] = outcome
    if failures:
        raise FleetError(" ".join(failures))
    return done


def _diff_of(pool: str, plan: PoolUpdate) -> Diff:
    return Diff(before_header=f"pool {pool}", after_header=f"pool {pool}", before=plan.before, after=plan.after)


def node_pools(cluster: Cluster, leave_failed: bool, check_mode: bool) -> ModuleResult:
    """Converges the pools, and then the upgrade channel.

    `leave_failed` is for `upgrade`, which takes up a failed pool after its own checks.
    """
    warnings = cluster.check()
    sets_channel = cluster.fleet.scope.is_whole_fleet and not leave_failed
    desired_channel = not_none(cluster.fleet.aks)["upgrade_channel"] if sets_channel else None
    if desired_channel:
        # What would be refused is refused before any pool is written. A failed pool may be repaired by then.
        channel.cluster_write(cluster.arm.running_cluster(), desired_channel, despite_failures=True)

    done = _converge_pools(cluster, leave_failed, check_mode)
    written = {name: plan for name, (plan, __) in done.items() if plan.body}
    if not check_mode:
        warnings += _await_reboots(cluster, list(written))
    for __, pool_warnings in done.values():
        warnings += pool_warnings
    diffs = [_diff_of(name, plan) for name, plan in written.items()]
    predicted = [found for name, plan in written.items() for found in forecast.of_pool(name, plan)]
    predicted += [
        predictions.skipped("; ".join(plan.deferred), name, "it waits for the upgrade playbook")
        for name, (plan, __) in done.items()
        if plan.deferred and not leave_failed
    ]

    if desired_channel:
        result = channel.converge(cluster.arm, desired_channel, check_mode)
        warnings += result["warnings"]
        if result["changed"]:
            diffs.append(result["diff"])
            before = channel.channel_of(cluster.arm.running_cluster()) if check_mode else None
            predicted += forecast.of_channel(before, result["node_os"], desired_channel["reimage"])
    return {"changed": bool(diffs), "diff": diffs, "warnings": warnings, "predictions": predicted}


def _refuse_disks_in_use(cluster: Cluster, pool: Pool) -> None:
    """Refuses a local cache on a pool that a class of ours still gives to Azure Container Storage."""
    for item in filter(is_ours, container_storage.classes(cluster.client)):
        if container_storage.allows_node(item, {AGENT_POOL: azure_name(pool)}):
            raise FleetError(
                f"Pool {pool.name}: Azure Container Storage still has its disks."
                " Remove it with aks_container_storage and state: absent."
            )


def storage(cluster: Cluster, check_mode: bool) -> ModuleResult:
    """Installs Azure Container Storage. Its class is shared, so it follows the whole description."""
    users = [azure_name(pool) for pool in cluster.fleet.pools if pool.container_storage]
    if not users:
        for pool in cluster.pools_in_scope():
            if pool.cache:
                _refuse_disks_in_use(cluster, pool)
        return {}
    present = [name for name in users if name in cluster.pools or check_mode]
    if not present:
        return {}
    return container_storage.install(cluster.arm, cluster.client, present, container_storage.CLASS, check_mode)
