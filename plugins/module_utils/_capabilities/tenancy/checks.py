"""Placement is in force, and each tenant's namespace, quota, pools and network are as described."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube.client import ApiError, Client
from ..._clients.kube.inventory import Inventory
from ..._description.description import Fleet
from ..._description.tenancy import Tenant
from ..._model.checks.check import Check, of_namespace
from ..._model.checks.registry import CheckId
from ..._model.kube.documents import title
from ..._model.kube.objects import labels_of, name_of
from ..._verify.checks.remedies import RUN_SITE, RUN_VERIFY
from ..._verify.read.access import AUDITOR_HAS_IT, IS_A_WRITE, IS_A_WRITE_OF_CLAIMS, Access
from . import comparison, dry_runs, network_probe, objects, quotas
from . import converge as tenants

DRY_RUN = "create pods and Deployments in a dry run"
QUOTA_DRY_RUN = "create pods and resource claims in a dry run"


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
        return Check("tenant.namespace", "fail", "the namespace does not exist", RUN_SITE)
    lacking = _lacking_marks(tenant, namespace)
    drifted = []
    held: list[quotas.Excess] = []
    for wanted in objects.content(tenant, around):
        live = client.get(client.path_of(wanted))
        name = f"the {wanted['kind']} {name_of(wanted)}"
        if excesses := _held_excesses(client, wanted, live):
            held = excesses
            wanted = quotas.held(wanted, excesses)
        # A dry run cannot tell a raised quota from one that is partly used.
        if wanted["kind"] == "ResourceQuota" and (limits := comparison.missing_limits(wanted, live)):
            lacking += [f"the quota {limit}" for limit in limits]
        elif not live:
            lacking.append(name)
        elif found := comparison.differences(wanted, live, recorded.get(title(wanted))):
            drifted.append(f"{name} is not as described: {listed(found)}")
    faults = [f"the namespace lacks {listed(lacking)}", *drifted] if lacking else drifted
    if faults:
        return Check("tenant.namespace", "fail", "; ".join(faults), RUN_SITE)
    if held:
        message = f"its quota is held above the description: {listed(map(str, held))}"
        return Check("tenant.namespace", "warn", message, quotas.REMEDY)
    return Check("tenant.namespace", "pass", "the namespace is as described")


def _in_scope(fleet: Fleet) -> list[Tenant]:
    return [tenant for tenant in fleet.tenants or [] if fleet.scope.has_namespace(tenant.name)]


def _namespaces(client: Client, fleet: Fleet, nodes: list[Json], recorded: Inventory) -> list[Check]:
    if not (wanted := _in_scope(fleet)):
        return []
    around = tenants.surroundings(client, fleet, nodes)
    return concurrently(lambda tenant: of_namespace(_namespace(client, tenant, around, recorded), tenant.name), wanted)


def _trials(client: Client, fleet: Fleet, nodes: list[Json], healthy: list[Tenant]) -> list[Check]:
    if not healthy:
        return []
    gpu_keys = tenants.gpu_keys(client, fleet, nodes)
    return [check for tenant in healthy for check in dry_runs.of_tenant(client, fleet, tenant, gpu_keys)]


def _if_allowed(
    access: Access, check_id: CheckId, permission: str, remedy: str, checks: Callable[[], Iterable[Check]]
) -> list[Check]:
    """The checks, or else one that says why they were not made."""
    try:
        return list(checks())
    except ApiError as error:
        if gap := access.refusal(error, permission, "placement and the tenants were not checked", remedy):
            return [Check(check_id, "skipped", gap.reason)]
        return [Check(check_id, "unknown", str(error), RUN_VERIFY)]


def of_cluster(
    client: Client, fleet: Fleet, nodes: list[Json], recorded: Inventory, access: Access, may_probe: bool
) -> Iterator[Check]:
    """The checks of placement and of all tenants. `recorded` is the inventory of the objects that site applied."""
    if not fleet.pools:
        return
    yield from _if_allowed(
        access, "placement.policy", DRY_RUN, IS_A_WRITE, lambda: [dry_runs.of_placement(client, fleet, nodes)]
    )

    permission = "read namespaces, quotas and network policies"
    namespaces = _if_allowed(
        access, "tenant.namespace", permission, AUDITOR_HAS_IT, lambda: _namespaces(client, fleet, nodes, recorded)
    )
    yield from namespaces

    judged = zip(_in_scope(fleet), namespaces, strict=False)
    healthy = [tenant for tenant, check in judged if check.status in ("pass", "warn")]
    yield from _if_allowed(
        access, "tenant.quota", QUOTA_DRY_RUN, IS_A_WRITE_OF_CLAIMS, lambda: _trials(client, fleet, nodes, healthy)
    )

    closed = [tenant for tenant in healthy if tenant.network != "open"]
    if closed and may_probe:
        yield from network_probe.probe(client, fleet, closed, access)
    elif closed:
        yield Check("tenant.network", "skipped", "with no probe pod, isolation is not tested")
