"""A tenant's quota is not lowered below its use: its pods would run on, and could not start again."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube import dra
from ..._clients.kube.client import UNFINISHED, Client
from ..._description.quota_keys import CLAIMED
from ..._model.kube import pod_claims, quantities, quota
from ..._model.kube.objects import holds_gpu

REMEDY = "Scale its workloads down and run the site playbook, or add -e gpufleet_quota_confirm=true."


@dataclass(frozen=True)
class Excess:
    """A key of which more is in use than the description allows. `present` is its limit now, if it has one."""

    key: str
    wanted: str
    used: Decimal
    present: str | None

    @property
    def held_at(self) -> str:
        """The lowest limit that strands no further pod. It is never above both the present and the described one."""
        if self.present is None or quantities.amount(self.present) > self.used:
            return quantities.text_of(self.used)
        return max(self.wanted, self.present, key=quantities.amount)

    @property
    def is_held(self) -> bool:
        return quantities.amount(self.held_at) > quantities.amount(self.wanted)

    def __str__(self) -> str:
        return f"{quantities.text_of(self.used)} {self.key} are in use, and the description allows {self.wanted}"


def _use(client: Client, item: Json, live: Json) -> quota.Amounts:
    namespace = item["metadata"]["namespace"]
    pods = list(client.each(f"/api/v1/namespaces/{namespace}/pods", fields=UNFINISHED))
    used = quota.used(live, pods)
    uncounted = any(key.endswith(CLAIMED) and key not in used for key in item["spec"]["hard"])
    if not uncounted or not any(map(holds_gpu, pods)):
        return used
    claims = client.all_of(dra.version(client), "ResourceClaim", namespace)
    devices: Counter[str] = sum(map(pod_claims.demand_of_claim, claims), Counter())
    return {key: Decimal(count) for key, count in devices.items()} | used


def excesses(client: Client, item: Json) -> list[Excess]:
    """The keys of a described ResourceQuota of which more is in use than it allows."""
    live = client.get(client.path_of(item)) or {}
    used = _use(client, item, live)
    present = live.get("spec", {}).get("hard", {})
    return [
        Excess(key, wanted, used[key], present.get(key))
        for key, wanted in sorted(item["spec"]["hard"].items())
        if used.get(key, 0) > quantities.amount(wanted)
    ]


def with_limits(item: Json, limits: dict[str, str]) -> Json:
    return {**item, "spec": {**item["spec"], "hard": {**item["spec"]["hard"], **limits}}}


def held(item: Json, found: list[Excess]) -> Json:
    return with_limits(item, {excess.key: excess.held_at for excess in found})


def _warning(tenant: str, excess: Excess, confirmed: bool) -> str:
    limit = excess.wanted if confirmed else excess.held_at
    if quantities.amount(limit) < excess.used:
        return f"Tenant {tenant}: {excess}. Its quota is {limit}, so a pod that stops cannot start again."
    return f"Tenant {tenant}: {excess}. Its quota is held at {limit}, so that its pods can start again. {REMEDY}"


def hold_back(client: Client, items: list[Json], confirmed: bool) -> tuple[list[Json], list[str]]:
    """The objects with no quota lowered below its use, unless that is `confirmed`, and a warning for each such key."""

    def hold(item: Json) -> tuple[Json, list[str]]:
        found = excesses(client, item) if item["kind"] == "ResourceQuota" else []
        warnings = [_warning(item["metadata"]["namespace"], excess, confirmed) for excess in found]
        if confirmed or not found:
            return item, warnings
        return held(item, found), warnings

    results = concurrently(hold, items)
    return [item for item, __ in results], [warning for __, warnings in results for warning in warnings]
