"""The tenants in a cluster. Their namespaces never carry our managed-by label, so nothing of ours deletes one."""

from __future__ import annotations

from collections.abc import Iterator

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json, ModuleResult
from ..._clients.kube import apply
from ..._clients.kube.client import NODES, ApiError, Client
from ..._description.description import Fleet
from ..._description.tenancy import Tenant
from ..._model import predictions
from ..._model.kube import documents
from ..._model.kube.objects import BY_CLASS, name_of
from ..._model.names import MONITORING_NAMESPACE
from ..._plan import monitoring_plan
from . import adoption, device_classes, marks, objects, quotas
from .objects import TENANT, GpuKeys, Surroundings
from .placement import converge as placement
from .placement import policy, rules

SCOPE = "gpufleet.tenants"
KINDS = (*objects.KINDS, *policy.KINDS)
NAMESPACES = "/api/v1/namespaces"
DNS_NAMESPACES = ("kube-system", "openshift-dns")


def gpu_resources(nodes: list[Json], fleet: Fleet) -> list[str]:
    """The GPU resources of any node, those that a pool will have, and the user's own."""
    described = (rules.target_of(pool, set()).resources for pool in fleet.pools)
    own = (name for name in fleet.own_gpus if not name.startswith(BY_CLASS))
    offered = placement.gpu_resources(nodes, fleet)
    return sorted({rules.WHOLE_GPU, *offered, *own, *(name for names in described for name in names)})


def gpu_keys(client: Client, fleet: Fleet, nodes: list[Json]) -> GpuKeys:
    resources = [f"requests.{name}" for name in gpu_resources(nodes, fleet)]
    return GpuKeys(resources, device_classes.read_keys(client, fleet.own_gpus))


def _serves_dns(service: Json) -> bool:
    return any((port["port"], port["protocol"]) == (53, "UDP") for port in service["spec"].get("ports", []))


def _scrapers(client: Client, fleet: Fleet) -> list[str]:
    found = {item["metadata"]["namespace"] for item in client.all_of("monitoring.coreos.com/v1", "Prometheus")}
    # A tenant could start a Prometheus of its own to get in.
    found -= {tenant.name for tenant in fleet.tenants or []}
    return sorted({MONITORING_NAMESPACE, *found})


def surroundings(client: Client, fleet: Fleet, nodes: list[Json]) -> Surroundings:
    scrapers = _scrapers(client, fleet)
    keys = gpu_keys(client, fleet, nodes)
    services = (service for namespace in DNS_NAMESPACES for service in client.all_of("v1", "Service", namespace))
    return Surroundings(keys, list(filter(_serves_dns, services)), scrapers)


def marked(client: Client) -> list[Json]:
    """The namespaces that carry a tenant's label."""
    return list(client.each(NAMESPACES, TENANT))


def _patch_metadata(client: Client, name: str, patch: Json) -> None:
    client.request("PATCH", f"{NAMESPACES}/{name}", {"metadata": patch}, kind="application/merge-patch+json")


def unmark(client: Client, names: list[str]) -> None:
    """Puts back the values that ours replaced."""
    for name in names:
        if live := client.get(f"{NAMESPACES}/{name}"):
            _patch_metadata(client, name, marks.release(live))


def _pool_policies(client: Client, fleet: Fleet, nodes: list[Json], tenants: list[Tenant]) -> list[Json]:
    confined = [tenant for tenant in tenants if tenant.pools]
    if not confined:
        return []
    found = placement.rules_for(client, fleet, nodes)
    selectors = {pool.name: pool.selector for pool in fleet.pools}
    policies = []
    for tenant in confined:
        policies += policy.only_pools(found, tenant.name, {name: selectors[name] for name in tenant.pools})
    return policies


def _warnings(client: Client, fleet: Fleet, tenant: Tenant, live: Json | None) -> Iterator[str]:
    defaults = {*tenant.default_limits, *tenant.default_requests}
    counted = {key.rpartition(".")[2] for key in tenant.quota} & {"cpu", "memory"}
    if bare := sorted(counted - defaults):
        yield (
            f"Tenant {tenant.name}: its quota counts {listed(bare)}, "
            "so Kubernetes refuses any pod that does not specify a value for each. Give the tenant default_limits."
        )
    if tenant.gpus and placement.has_kai(client):
        yield (
            f"Tenant {tenant.name}: its quota cannot count the GPU fractions that KAI allocates. "
            "Limit those in its KAI queue."
        )
    if live:
        yield from adoption.warnings(client, fleet, tenant, live)


def _try_elsewhere(client: Client, item: Json) -> None:
    """Has the server judge an object whose namespace does not exist yet.

    A refusal after the namespace is made would leave it open.
    """
    try:
        apply.send(client, {**item, "metadata": {**item["metadata"], "namespace": "default"}}, dry_run=True)
    except ApiError as error:
        raise FleetError(f"{documents.title(item)} was refused: {error}") from None


def converge(client: Client, fleet: Fleet, check_mode: bool) -> ModuleResult:
    described = [tenant.name for tenant in fleet.tenants or []]
    departed = {name_of(namespace): namespace for namespace in marked(client) if name_of(namespace) not in described}
    if fleet.tenants is None:
        note = (
            f"gpufleet_tenants is not set, so {listed(departed)} stay as they are."
            " To remove their quotas and policies, set it to []."
        )
        return {"applied": [], "pruned": [], "warnings": [note] if departed else []}
    live = {name: client.get(f"{NAMESPACES}/{name}") for name in described}
    planned = {tenant.name: marks.plan(tenant, live[tenant.name]) for tenant in fleet.tenants}
    nodes = list(client.each(NODES))
    around = surroundings(client, fleet, nodes)
    warnings = [note for tenant in fleet.tenants for note in _warnings(client, fleet, tenant, live[tenant.name])]
    content = [item for tenant in fleet.tenants for item in objects.content(tenant, around)]
    content += _pool_policies(client, fleet, nodes, fleet.tenants)
    content, excesses = quotas.hold_back(client, content, fleet.quota_confirm)
    warnings += excesses

    absent = {name for name in described if live[name] is None}
    # Not the bindings below: they hold nothing that a user wrote, and their roles are not there either.
    without_namespace = [item for item in content if item["metadata"].get("namespace") in absent]
    if monitoring_plan.stack_of(client, fleet) == "bundled":
        content += [item for tenant in fleet.tenants for item in objects.discovery(tenant)]
    items = [*(plan.namespace for plan in planned.values()), *documents.prepare(content, SCOPE)]
    concurrently(lambda item: _try_elsewhere(client, item), without_namespace)

    given_back = {name: plan.given_back for name, plan in planned.items() if plan.given_back}
    if given_back and not check_mode:
        # The apply drops these keys from the record, so they go first, once the server has judged the rest.
        apply.plan(client, items, check_mode)
        for name, patch in given_back.items():
            _patch_metadata(client, name, patch)
    surplus = apply.surplus(client, items, SCOPE, None, KINDS)
    result = apply.converge(client, items, surplus, None, check_mode, apply.Whole(SCOPE))
    if not check_mode:
        unmark(client, list(departed))

    diff = [*result["diff"], *(marks.diff_of(live[name] or {}, patch) for name, patch in given_back.items())]
    diff += [marks.diff_of(namespace, marks.release(namespace)) for namespace in departed.values()]
    warnings += [
        f"The namespace {name} is no longer a tenant. It is kept, without gpufleet's quota and policies."
        for name in departed
    ]
    unmarked = [
        predictions.change("change", "cluster", "Namespace", name, ["our labels and annotations come off"])
        for name in (*given_back, *departed)
    ]
    return {
        **result,
        "changed": bool(diff),
        "diff": diff,
        "warnings": [*warnings, *result["warnings"]],
        "predictions": [*result["predictions"], *unmarked],
    }
