"""Removing what the collection made, for the whole fleet or for some pools."""

from __future__ import annotations

import time

from .._aks import cluster as aks_cluster
from .._aks import teardown as aks_teardown
from .._azure.identity import AGENT_POOL, PREVIOUS_IMAGE
from .._common import APP, MONITORING_NAMESPACE, PAUSED, POOL, SYSTEM_NAMESPACE, FleetError, Json, attempts, concurrently, listed, write_record
from .._driver import notes
from .._kube import agent, apply, node_job, node_pool
from .._kube.client import NODES, Client
from .._kube.documents import title
from .._kube.marks import Marks
from .._kube.objects import allocatable_gpus, annotations_of, is_ours, is_ready, labels_of, name_of, requested_gpus
from .._maintenance import budget, ledger, record
from .._metrics import operator
from .._operator import teardown as operator_teardown
from .._tenants import cluster as tenants
from . import survey
from .description import Fleet
from .node_setup import SETUP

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
GPU_CLIENTS = ("device-plugin", "gpu-exporter")
# Kubernetes makes these in every namespace, or from our Services.
AUTOMATIC_KINDS = ("Event", "Endpoints", "EndpointSlice", "PodMetrics")
AUTOMATIC_OBJECTS = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))
PATIENCE = 120
OUR_SCOPES = "gpufleet."


def _named_pools(fleet: Fleet) -> list[str]:
    """The first mention of the fleet's name stands for the fleet, also where a pool has that name."""
    names = list(fleet.teardown_confirm)
    if fleet.name in names:
        names.remove(fleet.name)
    return names


def _confirm(fleet: Fleet, what: str) -> None:
    given = fleet.teardown_confirm
    if fleet.name in given or {"true", "yes"} & set(map(str.lower, given)) or (fleet.only_pools and set(fleet.only_pools) <= set(given)):
        return
    if not fleet.only_pools and (named := [pool.name for pool in fleet.pools if pool.name in given]):
        raise FleetError(f"Teardown removes {what}. For only the pool {listed(named)}, add -e gpufleet_only_pools={','.join(named)}. Else name the fleet too.")
    raise FleetError(f"Teardown removes {what}. To go on, add -e gpufleet_teardown_confirm={fleet.name}. To see the list first, add --check --diff.")


def _await(client: Client, nodes: list[Json], apps: tuple[str, ...], seconds: float) -> None:
    """A dead node's pods never end, and are not waited for."""
    live = {name_of(node) for node in nodes if is_ready(node)}
    for _ in attempts(seconds):
        pods = [pod for pod in client.all_of("v1", "Pod", SYSTEM_NAMESPACE) if is_ours(pod) and labels_of(pod).get(APP) in apps]
        if not any(pod["spec"].get("nodeName") in live for pod in pods):
            return


def _remove_cache(client: Client, name: str) -> list[str]:
    try:
        node_job.run(client, name, "cache", PATIENCE, step="forget")
    except agent.NodeFailure as error:
        return [f"{name} keeps its cache, mounted until it reboots: {error}."]
    return []


def _forget(client: Client, nodes: list[Json]) -> list[str]:
    agents = agent.find(client)

    def forget(node: Json) -> str | None:
        name = name_of(node)
        if name not in agents or not is_ready(node):
            return f"{name} could not be reached, and keeps its MIG layout and /var/lib/gpufleet." if SETUP in annotations_of(node) else None
        try:
            idle = not any(map(requested_gpus, client.pods_on(name)))
            cache = _remove_cache(client, name)
            files = node_job.run(client, name, "driver", PATIENCE, step="forget", idle=idle)["files_left"]
            answer = agent.ask(client, agents[name], "forget", {"idle": idle}, 300)
        except FleetError as error:
            return f"{name} keeps /var/lib/gpufleet: {error}."
        layout = [f"{name} keeps its MIG layout until it reboots: {answer['layout_left']}."] if answer["layout_left"] else []
        why = "someone has edited that since" if idle else "a pod holds a GPU"
        return " ".join(cache + layout + ([f"{name} keeps our settings in {listed(files)}: {why}."] if files else []))

    return list(filter(None, concurrently(forget, nodes)))


def _unmark(client: Client, nodes: list[Json]) -> None:
    def rest(node: Json) -> Json:
        # A node that failed its maintenance stays cordoned: the fault has not gone with us.
        lifted = None if record.of(node).get("touched") else record.lift(node)
        metadata = {"labels": {SETUP: None, PAUSED: None}, "annotations": dict.fromkeys((SETUP, record.MAINTENANCE, notes.DRIVER, PREVIOUS_IMAGE))}
        return {"metadata": metadata, "spec": (lifted or {}).get("spec", {})}

    fresh = concurrently(lambda node: client.update_node(node, rest), nodes)
    node_pool.write(client, [(node, Marks()) for node in fresh], check_mode=False)


def _strangers(client: Client, namespace: str, going: set[str]) -> list[str]:
    versions = ["v1", *(group["preferredVersion"]["groupVersion"] for group in client.request("GET", "/apis")["groups"])]

    def content(version: str) -> list[Json]:
        try:
            kinds = [entry["kind"] for entry in client.resources(version) if entry["namespaced"] and {"list", "delete"} <= set(entry["verbs"])]
        except FleetError:
            # An aggregated API that is down stores nothing in this cluster.
            return []
        return [item for kind in kinds if kind not in AUTOMATIC_KINDS for item in client.all_of(version, kind, namespace)]

    items = (item for found in concurrently(content, versions) for item in found)
    made_by_hand = (item for item in items if not item["metadata"].get("ownerReferences") and (item["kind"], name_of(item)) not in AUTOMATIC_OBJECTS)
    return [title(item) for item in made_by_hand if title(item) not in going]


def _namespaces(client: Client, going: list[Json], warnings: list[str]) -> list[Json]:
    removable = []
    for name in (MONITORING_NAMESPACE, SYSTEM_NAMESPACE):
        namespace = client.get(f"/api/v1/namespaces/{name}")
        if namespace and is_ours(namespace):
            if strangers := _strangers(client, name, set(map(title, going))):
                warnings.append(f"The namespace {name} stays, since it holds {listed(strangers)}.")
            else:
                removable.append(namespace)
    return removable


def _is_the_fleets(item: Json) -> bool:
    """Users' own playbooks may have applied other things with the manifests module."""
    return labels_of(item).get("gpufleet/scope", OUR_SCOPES).startswith(OUR_SCOPES)


def _remove(client: Client, fleet: Fleet, items: list[Json], nodes: list[Json], in_azure: aks_teardown.Plan | None, warnings: list[str]) -> None:
    def delete(some: list[Json]) -> None:
        concurrently(lambda item: client.delete(client.path_of(item)), some)

    if in_azure:
        in_azure.delete()
    served = {pod["spec"].get("nodeName") for pod in client.all_of("v1", "Pod", SYSTEM_NAMESPACE) if is_ours(pod, "device-plugin")}
    delete([item for item in items if item["kind"] == "DaemonSet" and labels_of(item).get(APP) in GPU_CLIENTS])
    _await(client, nodes, GPU_CLIENTS, fleet.rollout_timeout)
    warnings += _forget(client, nodes)
    # GPUs that are still advertised would look like another owner's plugin to the next run.
    for _ in attempts(30):
        if not any(
            name_of(node) in served and is_ready(node) and allocatable_gpus(node) for node in client.each(NODES) if name_of(node) in map(name_of, nodes)
        ):
            break
    if in_azure:
        in_azure.release()
    _unmark(client, nodes)
    # The fleet's record goes last: while it is there, the wrong inventory is refused.
    for last in (False, True):
        delete([item for item in items if (client.path_of(item) == survey.RECORD_PATH or item["kind"] == "Namespace") == last])
    _await(client, nodes, ("node-agent",), fleet.rollout_timeout)
    if all(map(is_ready, nodes)):
        for _ in attempts(fleet.rollout_timeout):
            if not any(client.get(client.path_of(item)) for item in items if item["kind"] == "Namespace"):
                break


def run(client: Client, fleet: Fleet, check_mode: bool) -> Json:
    stored = survey.read_fleet_record(client, fleet)
    if fleet.only_nodes:
        raise FleetError("Teardown works on whole pools. Use gpufleet_only_pools, or take the node out of the pool's selector and run site.")
    fleet.check_only_pools([*stored.get("pools", {}), *(pool.name for pool in fleet.pools)])
    pools = fleet.only_pools
    if not check_mode:
        _confirm(
            fleet,
            f"the pools {listed(pools)} from the fleet, with their caches"
            if pools
            else f"the fleet {fleet.name} from {client.host}, with Prometheus's data and the caches",
        )
    in_azure = aks_teardown.plan(aks_cluster.read(client, fleet), _named_pools(fleet)) if fleet.aks else None
    if not in_azure and (orphans := [name for name, pool in stored.get("pools", {}).items() if pool.get("aks") and name in (pools or [name])]):
        raise FleetError(f"The pool {listed(orphans)} is defined in Azure, and gpufleet_aks is missing. Set it.")
    of_azure, warnings = (in_azure.lines(), in_azure.warnings()) if in_azure else ([], [])
    items = [item for item in apply.find_ours(client, KINDS, {}) if _is_the_fleets(item) and (not pools or labels_of(item).get(POOL) in pools)]
    items += [] if pools else _namespaces(client, items, warnings)
    nodes = [node for node in client.each(NODES, POOL) if not pools or labels_of(node)[POOL] in pools]
    if in_hand := sorted(set(budget.live_slots(ledger.read(client), time.time())) & set(map(name_of, nodes))):
        raise FleetError(f"A run is maintaining {listed(in_hand)}. Wait for it, or end it.")
    nodes = [node for node in nodes if not in_azure or labels_of(node).get(AGENT_POOL) not in in_azure.deleted]
    for node in (node for node in nodes if record.of(node).get("touched")):
        warnings.append(f"{name_of(node)} stays cordoned, since its maintenance did not finish: {record.of(node).get('failure', 'it was cut off')}.")
    forgotten = [name for name in pools if name in stored.get("pools", {})]
    of_operator, kept = operator_teardown.run(client, pools, fleet.rollout_timeout, check_mode)
    warnings += kept
    namespaces = [] if pools else list(map(name_of, tenants.marked(client)))
    if not check_mode:
        tenants.unmark(client, namespaces)
        _remove(client, fleet, items, nodes, in_azure, warnings)
        if forgotten:
            remaining = {**stored, "pools": {name: pool for name, pool in stored["pools"].items() if name not in pools}}
            client.request("PATCH", survey.RECORD_PATH, {"data": {survey.RECORD_KEY: write_record(remaining)}}, kind="application/merge-patch+json")
    removed = [
        *of_azure,
        *of_operator,
        *map(title, items),
        *(f"the mark of namespace {name}" for name in namespaces),
        *(f"the marks of node {name_of(node)}" for node in nodes),
    ]
    return {
        "changed": bool(removed or forgotten),
        "removed": removed,
        "warnings": warnings,
        "diff": {"before": "".join(f"{line}\n" for line in removed), "after": ""},
    }
