"""Removing what the collection made, for the whole fleet or for some pools. Check mode takes the same path, and skips the writes."""

from __future__ import annotations

from dataclasses import dataclass

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._capabilities.aks import teardown as aks_teardown
from ..._capabilities.cache import claims
from ..._capabilities.monitoring import operator
from ..._capabilities.operator import teardown as operator_teardown
from ..._capabilities.tenancy import converge as tenants
from ..._clients.kube import agent, apply
from ..._clients.kube.client import NODES, Client
from ..._description.description import Fleet
from ..._maintenance import teardown_guard
from ..._maintenance.teardown_guard import Guard
from ..._model import consent
from ..._model.azure.identity import AGENT_POOL
from ..._model.consent import Consent, Kept
from ..._model.kube.documents import title
from ..._model.kube.objects import (
    allocatable_gpus,
    annotations_of,
    full_name,
    is_leaving,
    is_ours,
    is_ready,
    labels_of,
    name_of,
)
from ..._model.names import APP, CACHE_SCOPE, POOL, SCOPE, SETUP, SYSTEM_NAMESPACE
from ..._model.records.ledger_record import NAME
from ..._model.records.operator_notes import RECORD
from ..._model.records.versioned import write_record
from ..._plan import aks_cluster, formats, survey
from ..._plan import gpu_operator as operator_found
from . import agents, namespaces, node_plan, nodes, objects
from .nodes import Member, Outcome

KINDS = (
    *tenants.KINDS,
    *operator.KINDS,
    *apply.PRUNED_KINDS,
    "v1/Secret",
    "v1/PersistentVolumeClaim",
    "v1/PersistentVolume",
    "v1/Pod",
    "node.k8s.io/v1/RuntimeClass",
    "scheduling.k8s.io/v1/PriorityClass",
)
STORAGE = ("PersistentVolumeClaim", "PersistentVolume")
LEDGER = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME, "namespace": SYSTEM_NAMESPACE}}
GPU_CLIENTS = ("device-plugin", "gpu-exporter")


@dataclass(frozen=True)
class Reach:
    """What the run found before its first write. `pool_of` is by node, and lacks those that have left their pool."""

    client: Client
    fleet: Fleet
    record: Json
    allowed: Consent
    azure: aks_cluster.Cluster | None
    items: list[Json]
    nodes: list[Json]
    pool_of: dict[str, str]
    cache_claims: set[str]

    def delete(self, items: list[Json]) -> None:
        concurrently(lambda item: self.client.delete(self.client.path_of(item)), items)

    def our_pods(self, *apps: str) -> list[Json]:
        return [
            pod
            for pod in self.client.all_of("v1", "Pod", SYSTEM_NAMESPACE)
            if is_ours(pod) and labels_of(pod).get(APP) in apps
        ]

    def await_end(self, apps: tuple[str, ...], among: list[Json]) -> None:
        """A dead node's pods never end, and are not waited for."""
        live = {name_of(node) for node in among if is_ready(node)}
        for __ in attempts(self.fleet.rollout_timeout):
            if not any(pod["spec"].get("nodeName") in live for pod in self.our_pods(*apps)):
                return


def _started_agents(client: Client) -> dict[str, str]:
    """The pools of the nodes on which an agent has started. On a node that is down, its pod keeps the phase and is not Ready."""
    pods = client.all_of("v1", "Pod", SYSTEM_NAMESPACE)
    return {
        pod["spec"]["nodeName"]: labels_of(pod)[POOL]
        for pod in pods
        if is_ours(pod, "node-agent") and pod["status"].get("phase") == "Running"
    }


def _has_our_notes(node: Json) -> bool:
    return nodes.has_notes(node) or RECORD in annotations_of(node)


def _read(client: Client, fleet: Fleet) -> Reach:
    stored, scope = survey.read_fleet_record(client, fleet), fleet.scope
    if scope.limits_nodes:
        raise FleetError(
            "Teardown works on whole pools. Use gpufleet_only_pools, or take the node out of the pool's selector and"
            " run site."
        )
    azure = aks_cluster.read(client, fleet) if fleet.aks else None
    known = sorted(
        {
            *stored.get("pools", {}),
            *(pool.name for pool in fleet.pools),
            *(aks_teardown.ours(azure).values() if azure else ()),
        }
    )
    scope.check_pools(known)
    allowed = consent.read(fleet.teardown_confirm, fleet.name, known)
    if not azure and (
        orphans := [name for name, pool in stored.get("pools", {}).items() if pool.get("aks") and scope.has_pool(name)]
    ):
        raise FleetError(f"The pool {listed(orphans)} is defined in Azure, and gpufleet_aks is missing. Set it.")
    found = [
        item for item in apply.find_ours(client, KINDS, {}) if objects.is_the_fleets(item) and not is_leaving(item)
    ]
    everyone = list(client.each(NODES))
    formats.refuse_later(client, everyone, operator_found.detect(client))
    # A node that joined after the last run has no label of ours, and its agent may have given it a layout and a cache.
    pool_of = _started_agents(client) | agents.pools_by_node(found)
    pool_of |= {name_of(node): labels_of(node)[POOL] for node in everyone if POOL in labels_of(node)}
    ours = [node for node in everyone if name_of(node) in pool_of or _has_our_notes(node)]
    reached = [node for node in ours if scope.has_pool(pool_of.get(name_of(node)))]
    teardown_guard.await_other_runs(client, set(map(name_of, reached)), scope.is_whole_fleet)
    items = [item for item in found if scope.has_pool(labels_of(item).get(POOL))]
    of_caches = (item for item in found if labels_of(item).get(SCOPE) == CACHE_SCOPE)
    cache_claims = {full_name(item) for item in of_caches if item["kind"] == "PersistentVolumeClaim"}
    return Reach(client, fleet, stored, allowed, azure, items, reached, pool_of, cache_claims)


def _stop_gpu_clients(reach: Reach) -> None:
    """From here on no new job gets a GPU, so a node that is idle stays so."""
    served = {pod["spec"].get("nodeName") for pod in reach.our_pods("device-plugin")} & set(map(name_of, reach.nodes))
    reach.delete(
        [item for item in reach.items if item["kind"] == "DaemonSet" and labels_of(item).get(APP) in GPU_CLIENTS]
    )
    # Without its ConfigMap, no agent that starts builds a cache anew.
    reach.delete(
        [item for item in reach.items if item["kind"] == "ConfigMap" and name_of(item).startswith("nvme-cache-")]
    )
    reach.await_end(GPU_CLIENTS, reach.nodes)
    # GPUs that are still advertised would look like another owner's plugin to the next run.
    for __ in attempts(30):
        if not any(
            name_of(node) in served and is_ready(node) and allocatable_gpus(node) for node in reach.client.each(NODES)
        ):
            return


def _clear_nodes(reach: Reach, held: Guard, remaining: list[Json], check_mode: bool) -> Outcome:
    running, confined = agent.running(reach.client), agents.pools_by_node(reach.items)
    started = _started_agents(reach.client)
    with_agent = {labels_of(item)[POOL] for item in filter(agents.is_daemon_set, reach.items)}
    paths = {pool.name: pool.cache["path"] for pool in reach.fleet.pools if pool.cache}
    outcome, members = Outcome(), []
    for node in remaining:
        name = name_of(node)
        pool, was_set_up = reach.pool_of.get(name, ""), SETUP in annotations_of(node) or name in confined
        has_lost_agent = name in started and not is_ready(node)
        if pool in with_agent and (name in running or has_lost_agent or was_set_up):
            pod = running.get(name) if is_ready(node) else None
            members.append(Member(node, pool, pool in reach.allowed.pools, pod, paths.get(pool), reach.cache_claims))
        elif was_set_up:
            outcome.warnings.append(f"{name} has no agent any more, so it keeps {nodes.UNREAD}.")
    for one in concurrently(lambda member: nodes.clear(held, member, check_mode), members):
        outcome.add(one)
    return outcome


def _confine_agents(reach: Reach, kept: list[Kept], check_mode: bool) -> list[str]:
    lines = []
    for item in filter(agents.is_daemon_set, reach.items):
        names = sorted({entry.node for entry in kept if entry.node and entry.pool == labels_of(item)[POOL]})
        if names and names != agents.confined_to(item):
            lines.append(f"{title(item)} from every node but {', '.join(names)}")
            if not check_mode:
                apply.send(reach.client, agents.confine(item, names))
    return lines


def _trim_record(reach: Reach, kept: list[Kept], check_mode: bool) -> list[str]:
    pools = reach.record.get("pools", {})
    done = [name for name in pools if reach.fleet.scope.has_pool(name) and name not in {entry.pool for entry in kept}]
    if done and not check_mode:
        text = write_record({**reach.record, "pools": {name: pool for name, pool in pools.items() if name not in done}})
        reach.client.request(
            "PATCH", survey.RECORD_PATH, {"data": {survey.RECORD_KEY: text}}, kind="application/merge-patch+json"
        )
    return [f"the pool {name} from the fleet's record" for name in done]


def _in_use(client: Client, items: list[Json]) -> dict[str, Kept]:
    """By title, the claims and volumes that others' unfinished pods use. Our own pods are going too."""

    def check(item: Json) -> Kept | None:
        pods = [full_name(pod) for pod in claims.users(client, claims.claim_of(client, item)) if not is_ours(pod)]
        return (
            Kept(f"the {title(item)}", labels_of(item).get(POOL), obstacle=f"{listed(pods)} uses it") if pods else None
        )

    storage = [item for item in items if item["kind"] in STORAGE]
    return {title(item): kept for item, kept in zip(storage, concurrently(check, storage), strict=True) if kept}


def _remove_objects(
    reach: Reach, remaining: list[Json], on_nodes: list[Kept], kept: list[Kept], check_mode: bool
) -> Outcome:
    client, whole, outcome = reach.client, reach.fleet.scope.is_whole_fleet, Outcome()
    volume = objects.CLAIM in map(title, reach.items) and not reach.allowed.volume
    outcome.kept += [Kept(f"Prometheus's volume ({objects.CLAIM})", name=reach.allowed.volume_name)] if volume else []
    with_agent = {entry.pool for entry in on_nodes if entry.pool}
    with_cache = {
        entry.pool
        for entry in on_nodes
        if entry.pool and entry.what.startswith((node_plan.TITLES["cache"].format(""), nodes.UNREAD))
    }
    used = _in_use(
        client, [item for item in reach.items if not objects.stays(item, with_agent, with_cache, volume, True)]
    )
    outcome.kept += used.values()
    kept = [*kept, *used.values()]
    staying: list[Json] = []
    going: list[Json] = []
    for item in reach.items:
        stays = title(item) in used or objects.stays(item, with_agent, with_cache, volume, bool(volume or kept))
        (staying if stays else going).append(item)
    if serving := [title(item) for item in staying if title(item) not in (objects.CLAIM, *used)]:
        outcome.warnings.append(f"These stay until the rest is removed: {listed(serving, 20)}.")
    if objects.RECORD not in map(title, going):
        outcome.removed += _trim_record(reach, kept, check_mode)
    marked = list(map(name_of, tenants.marked(client))) if whole else []
    if not check_mode:
        tenants.unmark(client, marked)
        reach.delete([item for item in going if title(item) != objects.RECORD])
        # This run may have made the ledger, for its own slots.
        reach.delete([LEDGER] if whole else [])
        reach.await_end(
            ("node-agent",), [node for node in remaining if name_of(node) not in {entry.node for entry in on_nodes}]
        )
    emptied, of_namespaces = namespaces.release(client, going, staying, check_mode) if whole else ([], Outcome())
    outcome.add(of_namespaces)
    if not check_mode:
        reach.delete([*(item for item in going if title(item) == objects.RECORD), *emptied])
        # A dead node's pods hold their namespace.
        for __ in attempts(reach.fleet.rollout_timeout if all(map(is_ready, remaining)) else 0):
            if not any(
                client.get(client.path_of(item))
                for item in (*emptied, *(item for item in going if title(item) == objects.CLAIM))
            ):
                break
    outcome.removed += [*map(title, [*going, *emptied]), *(f"the mark of namespace {name}" for name in marked)]
    return outcome


def _lift_leftovers(held: Guard, remaining: list[Json], check_mode: bool) -> list[str]:
    """After the nodes' work, since the killed run may have left that half done."""
    names = [name_of(node) for node in remaining if teardown_guard.is_left_cordoned(node)]
    if not check_mode:
        concurrently(held.lift_leftover, names)
    return [f"the cordon that an earlier teardown left on {name}" for name in names]


def _walk(reach: Reach, held: Guard, check_mode: bool) -> Outcome:
    client, fleet, outcome = reach.client, reach.fleet, Outcome()
    in_azure = aks_teardown.plan(reach.azure, reach.allowed.pools) if reach.azure else None
    storage = in_azure.storage_lines() if in_azure else []
    if not check_mode:
        _stop_gpu_clients(reach)
        # A job may have started meanwhile.
        in_azure = aks_teardown.plan(reach.azure, reach.allowed.pools) if reach.azure else None
        if in_azure:
            in_azure.delete()
    remaining = [
        node for node in reach.nodes if not in_azure or labels_of(node).get(AGENT_POOL) not in in_azure.deleted
    ]
    pool_of = {name_of(node): reach.pool_of[name_of(node)] for node in remaining if name_of(node) in reach.pool_of}
    outcome.add(Outcome(*operator_teardown.run(held, fleet, pool_of, reach.allowed.pools, check_mode)))
    outcome.add(_clear_nodes(reach, held, remaining, check_mode))
    outcome.removed += _lift_leftovers(held, remaining, check_mode)
    on_nodes = list(outcome.kept)
    outcome.removed += _confine_agents(reach, on_nodes, check_mode)
    if in_azure and not check_mode:
        in_azure.release()
    outcome.add(nodes.unmark(client, remaining, pool_of, check_mode))
    outcome.add(_remove_objects(reach, remaining, on_nodes, outcome.kept, check_mode))
    # Azure knows these pools by their names, so they hold nothing back in the cluster.
    outcome.add(Outcome([*in_azure.lines(), *storage], in_azure.kept) if in_azure else Outcome())
    return outcome


def run(client: Client, fleet: Fleet, check_mode: bool) -> Json:
    reach = _read(client, fleet)
    # Whatever cannot be read or is refused shows here, before the first write.
    outcome = _walk(reach, Guard(client), check_mode=True)
    if outcome.removed and not check_mode:
        with teardown_guard.holding(client, set(map(name_of, reach.nodes)), fleet.scope.is_whole_fleet) as held:
            outcome = _walk(reach, held, check_mode=False)
    return {
        "changed": bool(outcome.removed),
        "removed": outcome.removed,
        "kept": consent.sentences(outcome.kept),
        "warnings": [*consent.sentences(outcome.kept, 10), *outcome.warnings],
        "diff": {"before": "".join(f"{line}\n" for line in outcome.removed), "after": ""},
    }
