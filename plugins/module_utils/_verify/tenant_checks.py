"""Placement and the tenants: what belongs to the whole cluster, and to no node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from .._common import Json, listed
from .._fleet.description import Fleet
from .._fleet.tenancy import Tenant
from .._kube.client import ApiError, Client
from .._kube.objects import labels_of, name_of
from .._tenants import cluster as tenants
from .._tenants import objects
from . import dry_runs, network_probe
from .access import Access
from .dry_runs import RUN_SITE
from .model import Check


def _namespace(client: Client, tenant: Tenant, around: objects.Surroundings) -> Check:
    live = client.get(f"{tenants.NAMESPACES}/{tenant.name}")
    if not live:
        return Check("tenant.namespace", "fail", f"{tenant.name}: the namespace does not exist", RUN_SITE)
    wanted = objects.namespace(tenant, labels_of(live))["metadata"]
    lacking = [
        f"{key}={value}"
        for part in ("labels", "annotations")
        for key, value in wanted.get(part, {}).items()
        if live["metadata"].get(part, {}).get(key) != value
    ]
    policies = set(map(name_of, client.all_of("networking.k8s.io/v1", "NetworkPolicy", tenant.name)))
    lacking += [f"the NetworkPolicy {name}" for name in objects.network_policies(tenant, around) if name not in policies]
    # A dry run cannot tell a raised quota from one that is partly used.
    quota = (client.get(f"{tenants.NAMESPACES}/{tenant.name}/resourcequotas/{objects.QUOTA}") or {}).get("spec", {}).get("hard", {})
    hard = {key: count for key, count in objects.hard_limits(tenant, around.gpu_keys).items() if key in around.gpu_keys}
    lacking += [f"the quota {key}={count}" for key, count in hard.items() if quota.get(key, "").replace("k", "000") != count]
    if lacking:
        return Check("tenant.namespace", "fail", f"{tenant.name}: the namespace lacks {listed(lacking)}", RUN_SITE)
    return Check("tenant.namespace", "pass", f"{tenant.name}: the namespace is as described")


def _namespaces(client: Client, fleet: Fleet) -> list[Check]:
    around = tenants.surroundings(client, fleet) if fleet.tenants else None
    return [_namespace(client, tenant, around) for tenant in fleet.tenants or [] if around]


def _if_allowed(access: Access, check_id: str, permission: str, checks: Callable[[], Iterable[Check]]) -> list[Check]:
    try:
        return list(checks())
    except ApiError as error:
        gap = access.refusal(error, permission, "placement and the tenants were not proved")
        return [Check(check_id, "skipped", gap.reason) if gap else Check(check_id, "unknown", str(error), "Run verify again.")]


def of_cluster(client: Client, fleet: Fleet, nodes: list[Json], access: Access, may_probe: bool) -> Iterator[Check]:
    if not fleet.pools or fleet.only_pools or fleet.only_nodes:
        return
    yield from _if_allowed(access, "placement.policy", "create pods and Deployments in a dry run", lambda: [dry_runs.of_placement(client, fleet)])
    described, resources = fleet.tenants or [], tenants.gpu_resources(nodes, fleet)
    namespaces = _if_allowed(access, "tenant.namespace", "read namespaces, quotas and network policies", lambda: _namespaces(client, fleet))
    yield from namespaces
    sound = [tenant for tenant, check in zip(described, namespaces, strict=False) if check.status == "pass"]
    trials = (check for tenant in sound for check in dry_runs.of_tenant(client, fleet, tenant, resources))
    yield from _if_allowed(access, "tenant.quota", "create pods and Deployments in a dry run", lambda: trials)
    closed = [tenant for tenant in sound if tenant.network != "open"]
    if closed and may_probe:
        yield from network_probe.probe(client, fleet, closed, access)
    elif closed:
        yield Check(network_probe.ID, "skipped", "with no probe pod, isolation is not tested")
