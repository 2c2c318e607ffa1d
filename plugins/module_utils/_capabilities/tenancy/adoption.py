"""What making a namespace a tenant does to the work in it."""

from __future__ import annotations

from collections.abc import Iterator

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.types import Json
from ..._clients.kube.client import UNFINISHED, Client
from ..._description.description import Fleet
from ..._description.tenancy import POD_SECURITY, Tenant
from ..._model.kube.objects import holds_gpu, labels_of, name_of
from ..._model.names import POOL
from . import marks, objects
from .placement import rules


def _quoted_text(header: str) -> str:
    """The text of an HTTP Warning header."""
    return header.partition('"')[2].rstrip('"').replace('\\"', '"')


def _pod_security(client: Client, tenant: Tenant, live: Json) -> Iterator[str]:
    level = marks.plan(tenant, live).namespace["metadata"]["labels"][POD_SECURITY]
    if level == labels_of(live).get(POD_SECURITY):
        return
    patch = {"metadata": {"labels": {POD_SECURITY: level}}}
    said = client.warnings_of_patch(f"/api/v1/namespaces/{tenant.name}", patch)
    # The server sends one warning as a heading, and then one for each pod.
    if not any("existing pods" in warning for warning in said):
        return
    pods = listed((_quoted_text(warning) for warning in said if "existing pods" not in warning), 3)
    text = f"Tenant {tenant.name}: pods there break the Pod Security level {level}, and could not start again: {pods}."
    if POD_SECURITY not in tenant.labels:
        raise FleetError(f"{text} Give the tenant a pod_security.")
    yield text


def _outside_its_pools(fleet: Fleet, tenant: Tenant, pods: list[Json]) -> list[str]:
    selectors = {pool.name: pool.selector for pool in fleet.pools if pool.name in tenant.pools}
    if not selectors:
        return []
    return [name_of(pod) for pod in pods if holds_gpu(pod) and not rules.is_kept_to(pod["spec"], selectors)]


def warnings(client: Client, fleet: Fleet, tenant: Tenant, live: Json) -> Iterator[str]:
    """What the namespace's pods would lose. A Pod Security level that is only the default and strands one raises."""
    yield from _pod_security(client, tenant, live)
    pods = list(client.each(f"/api/v1/namespaces/{tenant.name}/pods", fields=UNFINISHED))
    if outside := _outside_its_pools(fleet, tenant, pods):
        yield (
            f"Tenant {tenant.name}: {listed(outside)} selects none of its pools, and could not start again."
            f" Add nodeSelector: {{{POOL}: {tenant.pools[0]}}}."
        )
    gets_isolated = objects.TENANT not in labels_of(live) and tenant.network != "open"
    if gets_isolated and any(pod["status"].get("phase") == "Running" for pod in pods):
        yield (
            f"Tenant {tenant.name}: its running pods lose network access outside the namespace, "
            "except for what ingress and egress allow."
        )
