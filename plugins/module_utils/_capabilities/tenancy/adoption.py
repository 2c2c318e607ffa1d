"""What making a namespace a tenant does to the work in it."""

from __future__ import annotations

from collections.abc import Iterator

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.types import Json
from ..._clients.kube.client import UNFINISHED, Client
from ..._description.description import Fleet
from ..._description.tenancy import POD_SECURITY, Tenant
from ..._model.kube.objects import labels_of, name_of, requested_gpus
from ..._model.names import POOL
from . import marks, objects
from .placement import rules


def _pod_security(client: Client, tenant: Tenant, live: Json) -> Iterator[str]:
    level = marks.plan(tenant, live).namespace["metadata"]["labels"][POD_SECURITY]
    if level == labels_of(live).get(POD_SECURITY):
        return
    said = client.warnings_of_patch(
        f"/api/v1/namespaces/{tenant.name}", {"metadata": {"labels": {POD_SECURITY: level}}}
    )
    if any("existing pods" in warning for warning in said):
        pods = listed(
            (
                warning.partition('"')[2].rstrip('"').replace('\\"', '"')
                for warning in said
                if "existing pods" not in warning
            ),
            3,
        )
        text = (
            f"Tenant {tenant.name}: pods there break the Pod Security level {level}, and could not start again: {pods}."
        )
        if POD_SECURITY not in tenant.labels:
            raise FleetError(f"{text} Give the tenant a pod_security.")
        yield text


def warnings(client: Client, fleet: Fleet, tenant: Tenant, live: Json) -> Iterator[str]:
    """A level that is only the default must not strand a workload, and is refused."""
    yield from _pod_security(client, tenant, live)
    pods = list(client.each(f"/api/v1/namespaces/{tenant.name}/pods", fields=UNFINISHED))
    selectors = {pool.name: pool.selector for pool in fleet.pools if pool.name in tenant.pools}
    if loose := [
        name_of(pod)
        for pod in pods
        if selectors and requested_gpus(pod) and not rules.is_kept_to(pod["spec"], selectors)
    ]:
        lines = f"nodeSelector: {{{POOL}: {tenant.pools[0]}}}"
        yield (
            f"Tenant {tenant.name}: {listed(loose)} selects none of its pools, and could not start again. Add {lines}."
        )
    if (
        objects.TENANT not in labels_of(live)
        and tenant.network != "open"
        and any(pod["status"].get("phase") == "Running" for pod in pods)
    ):
        yield (
            f"Tenant {tenant.name}: its running pods lose the network outside the namespace, but for what ingress and"
            " egress allow."
        )
