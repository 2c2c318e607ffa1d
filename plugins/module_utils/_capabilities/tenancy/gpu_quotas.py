"""Keeping the tenants' GPU limits in step with the layouts. A resource that a quota does not name has no limit."""

from __future__ import annotations

from ..._base.text import listed
from ..._base.types import Json, ModuleResult
from ..._clients.kube import apply
from ..._clients.kube.client import NODES, Client
from ..._description.description import Fleet
from ..._description.tenancy import Tenant
from ..._model.kube import documents
from ..._model.kube.objects import GPU_PREFIXES
from ..._model.names import SCOPE
from . import converge as cluster
from . import objects, quotas


def _is_gpu_key(key: str) -> bool:
    return key.removeprefix("requests.").startswith(GPU_PREFIXES)


def _live_quotas(client: Client) -> dict[str, Json]:
    """Our ResourceQuotas, by namespace."""
    found = apply.find_ours(client, ["v1/ResourceQuota"], {SCOPE: cluster.SCOPE})
    return {item["metadata"]["namespace"]: item for item in found if item["metadata"]["name"] == objects.QUOTA}


def _described(tenant: Tenant, gpu_keys: list[str]) -> Json:
    limits = objects.hard_limits(tenant, gpu_keys)
    return objects.resource_quota(tenant, {key: limit for key, limit in limits.items() if _is_gpu_key(key)})


def _other_limits(live: Json) -> dict[str, str]:
    return {key: limit for key, limit in live["spec"].get("hard", {}).items() if not _is_gpu_key(key)}


def _unmanaged_warnings(live: dict[str, Json], described: list[str], gpu_keys: list[str]) -> list[str]:
    warnings = []
    for namespace in sorted(set(live) - set(described)):
        limits = live[namespace]["spec"].get("hard", {})
        unlimited = [key for key in gpu_keys if key not in limits]
        if unlimited and any(map(_is_gpu_key, limits)):
            warnings.append(
                f"The quota of {namespace} does not limit {listed(unlimited)},"
                " and gpufleet_tenants does not have that tenant. Add it there."
            )
    return warnings


def converge(client: Client, fleet: Fleet, check_mode: bool) -> ModuleResult:
    """Sets only the GPU keys of the quotas that exist. The rest of a tenant is the site playbook's."""
    live = _live_quotas(client)
    gpu_keys = [f"requests.{name}" for name in cluster.gpu_resources(list(client.each(NODES)), fleet)] if live else []
    tenants = [tenant for tenant in fleet.tenants or [] if tenant.name in live]
    described = [_described(tenant, gpu_keys) for tenant in tenants if tenant.gpus]
    limited, warnings = quotas.hold_back(client, described, fleet.quota_confirm)
    items = [quotas.with_limits(item, _other_limits(live[item["metadata"]["namespace"]])) for item in limited]
    result = apply.converge(client, documents.prepare(items, cluster.SCOPE), [], None, check_mode)
    warnings += _unmanaged_warnings(live, [tenant.name for tenant in tenants], gpu_keys)
    return {**result, "warnings": warnings}
