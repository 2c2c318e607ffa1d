"""Microsoft.Compute: sizes, and the vCPU quota."""

import re

from .sizes import LOCATION, SIZES
from .state import Cloud, Pool
from .web import Reply, Request, gateway_error, require


def _quotas(pool: Pool) -> tuple[str, ...]:
    return ("lowPriorityCores",) if pool.is_spot else (pool.size.family, "cores")


def _used(cloud: Cloud, quota: str) -> int:
    return sum(
        max(pool.count, len(pool.machines)) * pool.size.vcpus for pool in cloud.pools.values() if quota in _quotas(pool)
    )


def require_quota(cloud: Cloud, pool: Pool, more_machines: int) -> None:
    requested = more_machines * pool.size.vcpus
    for quota in _quotas(pool):
        remaining = max(0, cloud.limits[quota] - _used(cloud, quota))
        what = f"vcpu quota requested {requested}, remaining {remaining} for family {quota} for region {LOCATION}"
        if quota == "cores":
            what = (
                f"regional vcpu quota left for location {LOCATION}. left regional vcpu quota {remaining}, requested"
                f" quota {requested}"
            )
        require(
            requested <= remaining,
            f"Insufficient {what}. If you want to increase the quota, please follow this instruction:"
            " https://learn.microsoft.com/en-us/azure/quotas/view-quotas. Surge nodes would also consume vcpu quota,"
            " please consider use smaller maxSurge or use maxUnavailable to proceed upgrade without surge nodes,"
            " details: aka.ms/aks/maxUnavailable.",
            "ErrCode_InsufficientVCPUQuota",
        )


def skus(_: Cloud, request: Request) -> Reply:
    # Other kinds of resource are in the same list, with no family.
    others = [
        {
            "resourceType": "availabilitySets",
            "name": "Aligned",
            "locations": [LOCATION],
            "capabilities": [],
            "restrictions": [],
        }
    ]
    place = re.fullmatch(r"location eq '(.*)'", request.query.get("$filter", ""))
    return Reply(
        200,
        {
            "value": (
                [] if place and place[1].lower() != LOCATION else [*others, *(size.sku() for size in SIZES.values())]
            )
        },
    )


def usages(cloud: Cloud, _: Request, location: str) -> Reply:
    if location.lower() != LOCATION:
        raise gateway_error(
            400, "NoRegisteredProviderFound", f"No registered resource provider found for location '{location}'."
        )
    rows = [
        {
            "limit": limit,
            "unit": "Count",
            "currentValue": _used(cloud, name),
            "name": {"value": name, "localizedValue": f"{name} vCPUs"},
        }
        for name, limit in cloud.limits.items()
    ]
    return Reply(200, {"value": rows})
