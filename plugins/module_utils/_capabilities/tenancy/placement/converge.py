"""The placement rules for this cluster, and putting them in force."""

from __future__ import annotations

from ...._base.errors import FleetError
from ...._base.text import listed
from ...._base.types import Json, ModuleResult
from ...._clients.kube import apply, dra
from ...._clients.kube.client import NODES, ApiError, Client
from ...._description.description import Fleet
from ...._description.tenancy import AdmissionMode
from ...._model import allocators, predictions
from ...._model.kube import documents
from ...._model.kube.causes import Cause
from ...._model.kube.objects import has_labels, is_gpu_resource, name_of
from ...._model.names import SYSTEM_NAMESPACE
from ...._plan import gpu_operator
from .. import device_classes
from . import policy, rules, samples, violators
from .claims import Classes
from .rules import Rules

SCOPE = "gpufleet.placement"
NO_SUCH_RESOURCE = "gpufleet.example/probe"


def gpu_resources(nodes: list[Json], fleet: Fleet) -> set[str]:
    """The nodes' GPU resources, also those at 0, as they are while a plugin restarts."""
    offered = {name for node in nodes for name in node.get("status", {}).get("capacity", {})}
    return {name for name in offered if is_gpu_resource(name, fleet.own_gpus)}


def has_kai(client: Client) -> bool:
    """Only a cluster administrator can define this kind. If KAI has gone and left it, KAI's pods never get a node."""
    return bool(client.resource("scheduling.run.ai/v1alpha2", "BindRequest"))


def _tolerates_resources(client: Client, image: str) -> bool:
    """Whether the API server runs ExtendedResourceToleration."""
    has_our_namespace = client.get(f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/serviceaccounts/default")
    namespace = SYSTEM_NAMESPACE if has_our_namespace else "default"
    try:
        admitted, __ = client.try_to_create(samples.pod(namespace, samples.spec(image, {NO_SUCH_RESOURCE: 1})))
    except ApiError as error:
        if error.status not in (400, 403, 422) or Cause.NO_RIGHT in error.causes:
            raise
        # Another policy refused the pod. This guess refuses nothing that would work.
        return True
    return any(entry.get("key") == NO_SUCH_RESOURCE for entry in admitted["spec"].get("tolerations", []))


def _runtime_tolerations(client: Client) -> dict[str, list[Json]]:
    """The tolerations of each RuntimeClass that has any, with every key present."""
    keys = ("key", "operator", "value", "effect")
    found = {}
    for item in client.all_of("node.k8s.io/v1", "RuntimeClass"):
        if tolerations := item.get("scheduling", {}).get("tolerations"):
            found[name_of(item)] = [{key: entry.get(key, "") for key in keys} for entry in tolerations]
    return found


def _classes(client: Client, fleet: Fleet) -> tuple[Classes, set[str]]:
    """The device classes, and the resources that those for GPUs serve under names which we do not know."""
    every = device_classes.read(client)
    of_gpus = [item for item in every if device_classes.is_for_gpus(item, fleet.own_gpus)]
    others = [item for item in every if item not in of_gpus]
    served = filter(None, (item["spec"].get("extendedResourceName") for item in of_gpus))
    classes = Classes(dra.version(client), sorted(map(name_of, of_gpus)), sorted(map(name_of, others)))
    return classes, {name for name in served if not is_gpu_resource(name)}


def read_rules(client: Client, fleet: Fleet) -> Rules:
    return rules_for(client, fleet, list(client.each(NODES)))


def rules_for(client: Client, fleet: Fleet, nodes: list[Json]) -> Rules:
    targets = []
    for pool in fleet.pools:
        members = [node for node in nodes if has_labels(node, pool.selector)]
        targets.append(rules.target_of(pool, gpu_resources(members, fleet)))
    runtime_tolerations = _runtime_tolerations(client)
    tolerates_resources = _tolerates_resources(client, fleet.images["agent"])
    classes, served = _classes(client, fleet)
    own_gpus = sorted({*fleet.own_gpus, *served})
    return Rules(targets, tolerates_resources, runtime_tolerations, has_kai(client), own_gpus, classes)


def exempt_namespaces(client: Client, fleet: Fleet) -> list[str]:
    """The described exemptions, and the GPU Operator's namespace, whose validators take every GPU by variable."""
    # Only a cluster administrator can write this status.
    configurations = (item for version, kind in gpu_operator.KINDS for item in client.all_of(version, kind))
    operators = (item.get("status", {}).get("namespace") for item in configurations)
    # KAI's reservation pods ask for a GPU, name their node, and have no toleration.
    reservations = [allocators.KAI_RESERVATIONS] if has_kai(client) else []
    return sorted({*fleet.admission.exempt, *filter(None, operators), *reservations})


def mode_in_force(client: Client) -> AdmissionMode:
    binding = client.get(f"/apis/{policy.VERSION}/validatingadmissionpolicybindings/{policy.NAME}")
    if not binding:
        return "disabled"
    return "deny" if "Deny" in binding["spec"]["validationActions"] else "warn"


class Violated(FleetError):
    """Switching to deny would stop workloads that run now."""

    def __init__(self, lines: list[str]) -> None:
        super().__init__(
            "Placement was not switched to deny, since these workloads could not start new pods: "
            f"{listed(lines, 20)}. Correct them, exempt their namespaces, or add -e gpufleet_admission_confirm=true."
        )
        self.lines = lines

    def returned(self) -> ModuleResult:
        return {"violators": self.lines}


def converge(client: Client, fleet: Fleet, check_mode: bool) -> ModuleResult:
    settings = fleet.admission
    exempt = exempt_namespaces(client, fleet)
    found = None if settings.mode == "disabled" else read_rules(client, fleet)
    lines = violators.find(client, found, exempt) if found else []
    if lines and settings.mode == "deny" and not settings.confirmed and mode_in_force(client) != "deny":
        raise Violated(lines)
    items = documents.prepare(policy.placement(found, settings.mode, exempt) if found else [], SCOPE)
    surplus = apply.surplus(client, items, SCOPE, None, policy.KINDS)
    result = apply.converge(client, items, surplus, None, check_mode, apply.Whole(SCOPE))
    consequence = "cannot start new pods" if settings.mode == "deny" else "would be refused under deny"
    warnings = [f"These workloads break the placement rules, and {consequence}: {listed(lines, 10)}."] if lines else []
    if settings.mode == "deny" and result["changed"]:
        result["predictions"] += predictions.if_any("strand_pods", "placement rules", lines)
    return {**result, "violators": lines, "warnings": [*warnings, *result["warnings"]]}
