"""What `site` does in Azure: everything that evicts nothing."""

from __future__ import annotations

from ..._base import clock
from ..._base.errors import FleetError, not_none
from ..._base.polling import attempts
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.azure import container_storage, pool_plan, pools
from ..._clients.azure.pool_plan import Plan
from ..._description.aks_pool import Wish
from ..._description.pools import Pool
from ..._maintenance import drain
from ..._model.azure import images
from ..._model.azure.identity import AGENT_POOL, IMAGE
from ..._model.kube.objects import annotations_of, has_labels, is_cordoned, is_ours, is_ready, labels_of, name_of
from ..._model.records import record
from ..._plan.aks_cluster import Cluster, azure_name, nodes_of, wish_of
from . import channel, gate, marks, reboots


def await_nodes(cluster: Cluster, name: str, current: Json, labels: dict[str, str]) -> list[str]:
    """An operation can end before the nodes show it. Returns a warning if they never do."""
    wanted, ready = current["properties"].get("count") or 0, []

    def has_joined(node: Json) -> bool:
        return is_ready(node) or (reboots.reboots_new_nodes(current) and reboots.is_new(node, clock.now()))

    for __ in attempts(min(cluster.fleet.rollout_timeout, 300)):
        ready = [node for node in nodes_of(cluster.client, name) if has_joined(node) and has_labels(node, labels)]
        if len(ready) >= wanted:
            return reboots.wait(cluster, name, current)
    return [f"Pool {name}: Azure counts {wanted} nodes, and {len(ready)} are Ready."]


def _pods(cluster: Cluster, nodes: list[Json]) -> list[Json]:
    return [
        pod for found in concurrently(cluster.client.pods_on, map(name_of, nodes)) for pod in found if not is_ours(pod)
    ]


def _allowed(cluster: Cluster, wish: Wish, current: Json | None) -> set[str]:
    if wish.guarded_labels:
        return set()
    nodes = nodes_of(cluster.client, wish.name)
    if any(is_cordoned(node) or record.HOLD in annotations_of(node) for node in nodes) or drain.at_stake(
        _pods(cluster, nodes), "all"
    ):
        return set()
    half_upgraded = current and any(
        images.is_behind(labels_of(node).get(IMAGE, ""), images.of_pool(current)) for node in nodes
    )
    return {pool_plan.EVICT} if half_upgraded else {pool_plan.EVICT, pool_plan.RETRY}


def _pool(cluster: Cluster, pool: Pool, leave_failed: bool, check_mode: bool) -> tuple[Plan, list[str]]:
    name, wish = azure_name(pool), wish_of(pool)
    if gate.is_taken(cluster.client, pool.name):
        return Plan(None, {}, {}, []), [f"Pool {pool.name} is left as it is, since another run is upgrading it."]
    current = (
        cluster.pools.get(name)
        if check_mode
        else cluster.arm.settled(pools.resource(cluster.arm, name), _patience(cluster, name))
    )
    has_work = pool_plan.make(current, wish, pool_plan.DISRUPTIONS).body
    plan, warnings = pools.predict(current, wish, _allowed(cluster, wish, current) if has_work else ())
    warnings += marks.warnings(cluster, pool) if has_work else []
    if plan.body and not check_mode:
        current, plan = pools.converge(cluster.arm, wish, lambda found: _allowed(cluster, wish, found))
        labels = {key: value for key, value in (wish.labels or {}).items() if key not in wish.guarded_labels}
        warnings += await_nodes(cluster, name, pools.require_sound(current, name), labels)
    elif not plan.body and not leave_failed:
        pools.require_sound(current, name)
    if plan.deferred and not leave_failed:
        warnings.append(
            f"Pool {pool.name} waits for the upgrade playbook, since this would evict pods or reimage nodes:"
            f" {'; '.join(plan.deferred)}."
        )
    if canaries := cluster.canaries_of(name):
        warnings.append(
            f"The canary pool {listed(canaries)} is left from an upgrade. Run the upgrade playbook to remove it."
        )
    return plan, warnings


def _patience(cluster: Cluster, name: str) -> float | None:
    return pools.patience(cluster.arm, cluster.pools[name]) if name in cluster.pools else None


def _await_reboots(cluster: Cluster, written: list[str]) -> list[str]:
    """A pool that we did not write to can have new nodes too: from the autoscaler, its owner, or a run that was killed."""
    names = [azure_name(pool) for pool in cluster.in_reach() if pool.name not in written]
    present = [name for name in names if name in cluster.pools]
    return [warning for name in present for warning in reboots.wait(cluster, name, cluster.pools[name])]


def node_pools(cluster: Cluster, leave_failed: bool, check_mode: bool) -> Json:
    """`leave_failed` is for `upgrade`, which takes up a failed pool after its own checks."""
    warnings = cluster.check()
    ours = [pool for pool in cluster.in_reach() if pool.is_made_in_azure]
    whole = cluster.fleet.scope.is_whole_fleet and not leave_failed
    wanted = not_none(cluster.fleet.aks)["upgrade_channel"] if whole else None
    if wanted:
        channel.cluster_write(cluster.arm.running_cluster(), wanted, despite_failures=True)

    def attempt(pool: Pool) -> tuple[Plan, list[str]] | FleetError:
        try:
            return _pool(cluster, pool, leave_failed, check_mode)
        except FleetError as error:
            return error

    outcomes = dict(zip((pool.name for pool in ours), concurrently(attempt, ours, at_once=4), strict=True))
    if failures := [str(outcome) for outcome in outcomes.values() if isinstance(outcome, FleetError)]:
        raise FleetError(" ".join(failures))
    done = {name: outcome for name, outcome in outcomes.items() if not isinstance(outcome, FleetError)}
    if not check_mode:
        warnings += _await_reboots(cluster, [name for name, (plan, __) in done.items() if plan.body])
    changed = {name: plan for name, (plan, __) in done.items() if plan.body}
    of_channel: Json = (
        channel.converge(cluster.arm, wanted, check_mode) if wanted else {"changed": False, "warnings": []}
    )
    diffs = [
        {"before_header": f"pool {name}", "after_header": f"pool {name}", "before": plan.before, "after": plan.after}
        for name, plan in changed.items()
    ]
    return {
        "changed": bool(changed or of_channel["changed"]),
        "diff": diffs + ([of_channel["diff"]] if of_channel["changed"] else []),
        "warnings": [
            *warnings,
            *(warning for __, of_pool in done.values() for warning in of_pool),
            *of_channel["warnings"],
        ],
    }


def storage(cluster: Cluster, check_mode: bool) -> Json:
    """The class is shared, so it comes from the whole description."""
    users = [azure_name(pool) for pool in cluster.fleet.pools if pool.container_storage]
    if users:
        present = [name for name in users if name in cluster.pools or check_mode]
        return (
            container_storage.install(cluster.arm, cluster.client, present, container_storage.CLASS, check_mode)
            if present
            else {}
        )
    for pool in (pool for pool in cluster.in_reach() if pool.cache):
        if any(
            is_ours(item) and container_storage.reaches(item, {AGENT_POOL: azure_name(pool)})
            for item in container_storage.classes(cluster.client)
        ):
            raise FleetError(
                f"Pool {pool.name}: Azure Container Storage still has its disks. Remove it with aks_container_storage"
                " and state: absent."
            )
    return {}
