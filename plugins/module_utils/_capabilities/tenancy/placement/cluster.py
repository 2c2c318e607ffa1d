"""The rules for this cluster, what they would refuse of its work, and putting them in force."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from ...._base.errors import FleetError
from ...._base.text import listed
from ...._base.types import Json
from ...._clients.kube import apply
from ...._clients.kube.client import METADATA, NODES, OTHERS_UNFINISHED, PODS, ApiError, Client
from ...._description.description import Fleet
from ...._model.kube import documents
from ...._model.kube.causes import Cause
from ...._model.kube.objects import GPU_PREFIXES, condition, controller_of, has_labels, is_leaving, name_of
from ...._model.names import SYSTEM_NAMESPACE
from . import policy, rules, samples
from .rules import Rules

SCOPE = "gpufleet.placement"
WORKLOADS = (("batch/v1", "CronJob"), ("apps/v1", "Deployment"), ("apps/v1", "StatefulSet"), ("batch/v1", "Job"))
NO_SUCH_RESOURCE = "gpufleet.example/probe"


def gpu_resources(nodes: list[Json]) -> set[str]:
    """Also those at 0, as they are while a plugin restarts."""
    return {
        name for node in nodes for name in node.get("status", {}).get("capacity", {}) if name.startswith(GPU_PREFIXES)
    }


def _tolerates_resources(client: Client, image: str) -> bool:
    """Whether the API server runs ExtendedResourceToleration."""
    namespace = (
        SYSTEM_NAMESPACE if client.get(f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/serviceaccounts/default") else "default"
    )
    try:
        admitted, __ = client.try_to_create(samples.pod(namespace, samples.spec(image, {NO_SUCH_RESOURCE: 1})))
    except ApiError as error:
        if error.status not in (400, 403, 422) or Cause.NO_RIGHT in error.causes:
            raise
        # Another policy refused the pod. This guess refuses nothing that would work.
        return True
    return any(entry.get("key") == NO_SUCH_RESOURCE for entry in admitted["spec"].get("tolerations", []))


def read_rules(client: Client, fleet: Fleet) -> Rules:
    nodes = list(client.each(NODES))
    targets = [
        rules.target_of(pool, gpu_resources([node for node in nodes if has_labels(node, pool.selector)]))
        for pool in fleet.pools
    ]
    runtimes = {
        name_of(item): [
            {key: entry.get(key, "") for key in ("key", "operator", "value", "effect")}
            for entry in item["scheduling"]["tolerations"]
        ]
        for item in client.all_of("node.k8s.io/v1", "RuntimeClass")
        if item.get("scheduling", {}).get("tolerations")
    }
    return Rules(targets, _tolerates_resources(client, fleet.images["agent"]), runtimes)


def _running(client: Client) -> Iterator[Json]:
    for version, kind in WORKLOADS:
        yield from (
            item
            for item in client.all_of(version, kind)
            if "True" not in (condition(item, end).get("status") for end in ("Complete", "Failed"))
        )
    yield from (
        {**pod, "kind": "Pod"}
        for pod in client.each(PODS, fields=OTHERS_UNFINISHED)
        if controller_of(pod).get("kind") not in ("DaemonSet", "Node")
    )


def _deployments_of_replica_sets(client: Client) -> dict[str, str]:
    """By uid. An account that may not list them sees a Deployment's pods listed beside it."""
    try:
        replica_sets = list(client.each("/apis/apps/v1/replicasets", accept=METADATA))
    except ApiError as error:
        if error.status != 403:
            raise
        return {}
    return {item["metadata"]["uid"]: controller_of(item)["uid"] for item in replica_sets if controller_of(item)}


def violators(client: Client, found: Rules, exempt: list[str]) -> list[str]:
    """A workload speaks for what it has made. Owners come before what they own."""
    lines: list[str] = []
    spoken_for: set[str] = set()
    deployments = cache(lambda: _deployments_of_replica_sets(client))

    def has_listed_owner(item: Json) -> bool:
        owner = controller_of(item)
        if spoken_for and owner.get("kind") == "ReplicaSet":
            return deployments().get(owner["uid"]) in spoken_for
        return owner.get("uid") in spoken_for

    for item in _running(client):
        if item["metadata"]["namespace"] in exempt or is_leaving(item):
            continue
        if has_listed_owner(item):
            spoken_for.add(item["metadata"]["uid"])
        elif fault := next(rules.faults(found, item), None):
            spoken_for.add(item["metadata"]["uid"])
            lines.append(f"{documents.title(item)} {fault}")
    return lines


def exempt_namespaces(client: Client, fleet: Fleet) -> list[str]:
    """With the GPU Operator's, whose validators take every GPU by variable. Only a cluster administrator can write where it says that is."""
    operators = (item.get("status", {}).get("namespace") for item in client.all_of("nvidia.com/v1", "ClusterPolicy"))
    return sorted({*fleet.admission.exempt, *filter(None, operators)})


def mode_in_force(client: Client) -> str:
    binding = client.get(f"/apis/{policy.VERSION}/validatingadmissionpolicybindings/{policy.NAME}")
    return "disabled" if not binding else "deny" if "Deny" in binding["spec"]["validationActions"] else "warn"


class Violated(FleetError):
    def __init__(self, lines: list[str]) -> None:
        super().__init__(
            f"Placement was not switched to deny, since these could not start another pod: {listed(lines, 20)}. "
            "Correct them, exempt their namespaces, or add -e gpufleet_admission_confirm=true."
        )
        self.lines = lines

    def returned(self) -> Json:
        return {"violators": self.lines}


def converge(client: Client, fleet: Fleet, check_mode: bool) -> Json:
    settings, exempt = fleet.admission, exempt_namespaces(client, fleet)
    found = None if settings.mode == "disabled" else read_rules(client, fleet)
    lines = violators(client, found, exempt) if found else []
    if lines and settings.mode == "deny" and not settings.confirmed and mode_in_force(client) != "deny":
        raise Violated(lines)
    items = documents.prepare(policy.placement(found, settings.mode, exempt) if found else [], SCOPE)
    result = apply.converge(
        client, items, apply.surplus(client, items, SCOPE, None, policy.KINDS), None, check_mode, apply.Whole(SCOPE)
    )
    consequence = "can start no other pod" if settings.mode == "deny" else "would be refused under deny"
    warnings = [f"These break the placement rules, and {consequence}: {listed(lines, 10)}."] if lines else []
    return {**result, "violators": lines, "warnings": [*warnings, *result["warnings"]]}
