"""An AKS pool is in service in Azure, and has its nodes. Only `read` makes requests."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..._base.errors import FleetError, not_none
from ..._base.syntax import taint_text
from ..._base.text import listed
from ..._base.types import Json
from ..._clients.azure import pool_plan, pools
from ..._clients.azure.client import ENDED, state_of
from ..._clients.azure.sign_in import NotSetUp
from ..._clients.kube.client import Client
from ..._description.description import Fleet
from ..._description.pools import Pool
from ..._model.azure.identity import AGENT_POOL, WrongCluster
from ..._model.checks.check import Check
from ..._model.kube.objects import is_ready, labels_of, name_of
from ..._model.status import Status
from ..._plan import aks_cluster
from ..._verify.checks.remedies import RUN_SITE
from ..._verify.model import Gap
from . import gate


@dataclass(frozen=True)
class Azure:
    """The cluster's pools and their latest images, by their names in Azure. `gap` says why they were not read."""

    fleet: Fleet
    pools: dict[str, Json] = field(default_factory=dict)
    latest: dict[str, str] = field(default_factory=dict)
    gap: Gap | None = None


def _read(client: Client, fleet: Fleet) -> Azure:
    found = aks_cluster.read(client, fleet)
    in_scope = [pool for pool in fleet.pools if pool.aks and pool.name in (fleet.only_pools or [pool.name])]
    names = map(aks_cluster.azure_name, in_scope)
    latest = {name: pools.latest_image(found.arm, name) for name in names if name in found.pools}
    return Azure(found.fleet, found.pools, latest)


def read(client: Client, fleet: Fleet) -> Azure:
    if not any(pool.aks for pool in fleet.pools):
        return Azure(fleet)
    try:
        return _read(client, fleet)
    except WrongCluster:
        raise
    except NotSetUp as error:
        return Azure(fleet, gap=Gap("skipped", f"Azure was not queried. {error}".rstrip(".")))
    except FleetError as error:
        reason = f"Azure gave no answer. {error}".rstrip(".")
        return Azure(fleet, gap=Gap("unknown", reason, "Fix the cause, and run verify again."))


def _check(pool: Pool, status: Status, message: str, remedy: str | None = None) -> Check:
    return Check("node.pool", status, message, remedy, pool.name)


def _without_azure(pool: Pool, gap: Gap, nodes: list[Json]) -> Check:
    described = not_none(pool.aks)["fields"]
    least = described.get("minCount", described.get("count"))
    if least and not any(map(is_ready, nodes)):
        return _check(pool, "fail", "the pool should have nodes, but none is Ready", RUN_SITE)
    return _check(pool, gap.status, gap.reason, gap.remedy)


def _out_of_service(pool: Pool, current: Json) -> Check | None:
    if pool_plan.has_failed(current):
        return _check(pool, "fail", pool_plan.failure_of(current), "Remove the cause, and run the upgrade playbook.")
    properties = current["properties"]
    later = "Run verify again when it is in service."
    if state_of(current) not in ENDED:
        return _check(pool, "warn", f"it is {state_of(current)} in Azure", later)
    if properties.get("powerState", {}).get("code") == "Stopped":
        return _check(pool, "warn", "it is stopped in Azure", later)
    if taint_text(gate.CLOSED) in (properties.get("nodeTaints") or []):
        remedy = "If no upgrade is running, run the site playbook."
        return _check(pool, "warn", "an upgrade has made it unschedulable", remedy)
    return None


def _has_its_nodes(pool: Pool, properties: Json, nodes: list[Json]) -> Check:
    count = properties.get("count") or 0
    ready = sum(map(is_ready, nodes))
    message = f"Azure counts {count} nodes, and {ready} are Ready"
    if ready < count:
        # The autoscaler counts a node minutes before it joins.
        status: Status = "warn" if properties.get("enableAutoScaling") else "fail"
        return _check(pool, status, message, "Look at the pool's machines in Azure.")
    if unmarked := [name_of(node) for node in nodes if not pool.selector.items() <= labels_of(node).items()]:
        return _check(pool, "fail", f"{listed(unmarked)} is not in the fleet yet, and was not verified", RUN_SITE)
    return _check(pool, "pass", message)


def _state(azure: Azure, pool: Pool, nodes: list[Json]) -> Check:
    if azure.gap:
        return _without_azure(pool, azure.gap, nodes)
    name = aks_cluster.azure_name(pool)
    current = azure.pools.get(name)
    if not current:
        return _check(pool, "fail", f"Azure has no pool {name}", RUN_SITE)
    return _out_of_service(pool, current) or _has_its_nodes(pool, current["properties"], nodes)


def of_pool(azure: Azure, pool: Pool, nodes: list[Json]) -> Iterator[Check]:
    own = [node for node in nodes if labels_of(node).get(AGENT_POOL) == aks_cluster.azure_name(pool)]
    yield _state(azure, pool, own)
    if not own:
        yield Check("gpu.count", "skipped", "the pool has no node, so no GPU was read", pool=pool.name)
