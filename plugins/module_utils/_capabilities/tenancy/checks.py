"""Drift, placement and the tenants: what belongs to the whole cluster, and to no node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube.client import ApiError, Client
from ..._clients.kube.inventory import Inventory
from ..._description.description import Fleet
from ..._description.tenancy import Tenant
from ..._model.kube.documents import title
from ..._model.kube.objects import labels_of, name_of
from ..._runs.verify import drift_checks
from ..._verify.model import Check
from ..._verify.read.access import Access
from . import comparison, dry_runs, network_probe, objects, quotas
from . import converge as tenants
from .dry_runs import RUN_SITE


def _lacking_marks(tenant: Tenant, live: Json) -> list[str]:
    wanted = objects.namespace(tenant, labels_of(live))["metadata"]
    return [
        f"{key}={value}"
        for part in ("labels", "annotations")
        for key, value in wanted.get(part, {}).items()
        if live["metadata"].get(part, {}).get(key) != value
    ]


def _held_excesses(client: Client, wanted: Json, live: Json | None) -> list[quotas.Excess]:
    """The limits that site keeps above the description, since more than that is in use."""
    if wanted["kind"] != "ResourceQuota" or not live or not comparison.missing_limits(wanted, live):
        return []
    return [excess for excess in quotas.excesses(client, wanted) if excess.is_held]


def _namespace(client: Client, tenant: Tenant, around: objects.Surroundings, recorded: Inventory) -> Check:
    namespace = client.get(f"{tenants.NAMESPACES}/{tenant.name}")
    if not namespace:
        return Check("tenant.namespace", "fail", f"{tenant.name}: the namespace does not exist", RUN_SITE)
    lacking, drifted = _lacking_marks(tenant, namespace), []
    held: list[quotas.Excess] = []
    for wanted in objects.content(tenant, around):
        live, name = client.get(client.path_of(wanted)), f"the {wanted['kind']} {name_of(wanted)}"
        if excesses := _held_excesses(client, wanted, live):
            held, wanted = excesses, quotas.held(wanted, excesses)
        # A dry run cannot tell a raised quota from one that is partly used.
        if wanted["kind"] == "ResourceQuota" and (limits := comparison.missing_limits(wanted, live)):
            lacking += [f"the quota {limit}" for limit in limits]
        elif not live:
            lacking.append(name)
        elif found := comparison.differences(wanted, live, recorded.get(title(wanted))):
            drifted.append(f"{name} is not as described: {listed(found)}")
    faults = [f"the namespace lacks {listed(lacking)}", *drifted] if lacking else drifted
    if faults:
        return Check("tenant.namespace", "fail", f"{tenant.name}: {'; '.join(faults)}", RUN_SITE)
    if held:
        return Check(
            "tenant.namespace",
            "warn",
            f"{tenant.name}: its quota is held above the description: {listed(map(str, held))}",
            quotas.REMEDY,
        )
    return Check("tenant.namespace", "pass", f"{tenant.name}: the namespace is as described")


def _namespaces(client: Client, fleet: Fleet, recorded: Inventory) -> list[Check]:
    if not fleet.tenants:
        return []
    around = tenants.surroundings(client, fleet)
    return concurrently(lambda tenant: _namespace(client, tenant, around, recorded), fleet.tenants)


def _if_allowed(access: Access, check_id: str, permission: str, checks: Callable[[], Iterable[Check]]) -> list[Check]:
    try:
        return list(checks())
    except ApiError as error:
        gap = access.refusal(error, permission, "placement and the tenants were not proved")
        return [
            Check(check_id, "skipped", gap.reason)
            if gap
            else Check(check_id, "unknown", str(error), "Run verify again.")
        ]


def of_cluster(client: Client, fleet: Fleet, nodes: list[Json], access: Access, may_probe: bool) -> Iterator[Check]:
    if not fleet.scope.is_whole_fleet:
        return
    drift, recorded = drift_checks.of_objects(client, fleet, access)
    yield from drift
    if not fleet.pools:
        return
    yield from _if_allowed(
        access,
        "placement.policy",
        "create pods and Deployments in a dry run",
        lambda: [dry_runs.of_placement(client, fleet)],
    )
    described, resources = fleet.tenants or [], tenants.gpu_resources(nodes, fleet)
    namespaces = _if_allowed(
        access,
        "tenant.namespace",
        "read namespaces, quotas and network policies",
        lambda: _namespaces(client, fleet, recorded),
    )
    yield from namespaces
    sound = [tenant for tenant, check in zip(described, namespaces, strict=False) if check.status in ("pass", "warn")]
    trials = (check for tenant in sound for check in dry_runs.of_tenant(client, fleet, tenant, resources))
    yield from _if_allowed(access, "tenant.quota", "create pods and Deployments in a dry run", lambda: trials)
    closed = [tenant for tenant in sound if tenant.network != "open"]
    if closed and may_probe:
        yield from network_probe.probe(client, fleet, closed, access)
    elif closed:
        yield Check(network_probe.ID, "skipped", "with no probe pod, isolation is not tested")
