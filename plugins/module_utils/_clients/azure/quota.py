"""Whether the subscription has room for more nodes of a pool."""

from __future__ import annotations

import math

from ..._base.errors import FleetError
from ..._base.types import Json
from ..._description.aks_pool import SURGE, UNAVAILABLE, is_zero
from .client import Arm, Resource
from .pool_plan import value_at

TITLE = "The subscription's quota"
DEFAULT_SURGE = "10%"


def is_spot(pool: Json) -> bool:
    return value_at(pool["properties"], "scaleSetPriority") == "Spot"


def surge_nodes(pool: Json) -> int:
    """How many nodes Azure adds while it upgrades the pool."""
    if is_spot(pool):
        return 0
    properties = pool["properties"]
    count: int = properties.get("count") or 0
    surge = value_at(properties, SURGE)
    if not surge:
        surge = DEFAULT_SURGE if is_zero(value_at(properties, UNAVAILABLE) or 0) else 0
    if str(surge).endswith("%"):
        return min(count, math.ceil(count * int(str(surge)[:-1]) / 100))
    return min(count, int(str(surge)))


class Quota:
    """The subscription's free vCPUs in one region."""

    def __init__(self, arm: Arm, location: str) -> None:
        compute = f"{arm.subscription}/providers/Microsoft.Compute"
        offered = arm.each(Resource(TITLE, f"{compute}/skus", "2021-07-01"), **{"$filter": f"location eq '{location}'"})
        self.location = location
        self.sizes = {sku["name"].lower(): sku for sku in offered if sku["resourceType"] == "virtualMachines"}
        usages = arm.each(Resource(TITLE, f"{compute}/locations/{location}/usages", "2024-07-01"))
        self.free = {
            usage["name"]["value"].lower(): int(usage["limit"]) - int(usage["currentValue"]) for usage in usages
        }

    def require(self, pool: Json, nodes: int, purpose: str, fix: str) -> None:
        size = self.sizes.get(pool["properties"]["vmSize"].lower())
        if not size:
            return
        per_node = next((int(entry["value"]) for entry in size["capabilities"] if entry["name"] == "vCPUs"), 0)
        needed = nodes * per_node
        quotas = ["lowPriorityCores"] if is_spot(pool) else [size["family"], "cores"]
        for name in quotas:
            free = self.free.get(name.lower(), needed)
            if needed > 0 and needed > free:
                shortage = f"{purpose} takes {needed} vCPUs, and the quota {name} in {self.location} has {free} left"
                raise FleetError(f"Pool {pool['name']}: {shortage}. Ask Azure for more, or {fix}.")
