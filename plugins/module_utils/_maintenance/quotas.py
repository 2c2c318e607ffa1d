"""Which pods could not come back after an eviction, under their namespace's quotas as they are now."""

from __future__ import annotations

from .._base.types import Json
from .._clients.kube.client import UNFINISHED, Client
from .._model.kube import quota
from .._model.kube.objects import controller_of, full_name, is_leaving

REMEDY = "raise the quota, or scale the workload down"


def shut_out(client: Client, pods: list[Json]) -> dict[str, str]:
    """The reason for each such pod, by its full name. A pod that nothing would make again is not asked about."""
    replaced = [pod for pod in pods if controller_of(pod) and not is_leaving(pod)]
    reasons = {}
    for namespace in sorted({pod["metadata"]["namespace"] for pod in replaced}):
        quotas = client.all_of("v1", "ResourceQuota", namespace)
        if not quotas:
            continue
        neighbours = list(client.each(f"/api/v1/namespaces/{namespace}/pods", fields=UNFINISHED))
        for pod in replaced:
            if pod["metadata"]["namespace"] == namespace and (why := quota.refusal(pod, quotas, neighbours)):
                reasons[full_name(pod)] = why
    return reasons
