"""What only AKS has: a pool's state in Azure, node images, the managed GPU services, and Container Storage's driver."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..._base.errors import FleetError, not_none
from ..._base.syntax import taint_text
from ..._base.text import listed
from ..._base.types import Json
from ..._clients.azure import container_storage, pool_plan, pools
from ..._clients.azure.client import ENDED, state_of
from ..._clients.azure.sign_in import NotSetUp
from ..._clients.kube.client import ApiError, Client
from ..._description.description import Fleet
from ..._description.pools import Pool
from ..._model.azure import images
from ..._model.azure.identity import AGENT_POOL, IMAGE, PREVIOUS_IMAGE, WrongCluster
from ..._model.kube.objects import condition, is_ready, labels_of, name_of
from ..._model.records.versioned import node_record
from ..._plan import aks_cluster
from ..._verify.checks import driver_checks
from ..._verify.model import Check, Evidence, Gap, verdict
from ..._verify.read.access import Access
from . import gate

# AKS supports an image for this long.
OLD_DAYS = 90
SERVICES = {"UnhealthyNvidiaDevicePlugin": "device plugin", "UnhealthyNvidiaDCGMServices": "DCGM and exporter"}


@dataclass(frozen=True)
class Azure:
    """Its pools and their latest images, by their names there. `gap` says why it was not read."""

    fleet: Fleet
    pools: dict[str, Json] = field(default_factory=dict)
    latest: dict[str, str] = field(default_factory=dict)
    gap: Gap | None = None


def read(client: Client, fleet: Fleet) -> Azure:
    if not any(pool.aks for pool in fleet.pools):
        return Azure(fleet)
    try:
        found = aks_cluster.read(client, fleet)
        names = [
            aks_cluster.azure_name(pool)
            for pool in fleet.pools
            if pool.aks and pool.name in (fleet.only_pools or [pool.name])
        ]
        return Azure(
            found.fleet,
            found.pools,
            {name: pools.latest_image(found.arm, name) for name in names if name in found.pools},
        )
    except WrongCluster:
        raise
    except NotSetUp as error:
        return Azure(fleet, gap=Gap("skipped", f"Azure was not asked. {error}".rstrip(".")))
    except FleetError as error:
        return Azure(
            fleet,
            gap=Gap("unknown", f"Azure gave no answer. {error}".rstrip("."), "Repair that, and run verify again."),
        )


def _state(azure: Azure, pool: Pool, ready: int) -> tuple[str, str, str | None]:
    name = aks_cluster.azure_name(pool)
    current, fields = azure.pools.get(name), not_none(pool.aks)["fields"]
    if azure.gap:
        if not ready and fields.get("minCount", fields.get("count")):
            return "fail", "the pool has no Ready node, and should have", "Run the site playbook."
        return azure.gap.status, azure.gap.reason, azure.gap.remedy
    if not current:
        return "fail", f"Azure has no pool {name}", "Run the site playbook."
    if pool_plan.has_failed(current):
        return "fail", pool_plan.failure_of(current), "Remove the cause, and run the upgrade playbook."
    properties = current["properties"]
    count = properties.get("count") or 0
    if state_of(current) not in ENDED or properties.get("powerState", {}).get("code") == "Stopped":
        return (
            "warn",
            f"it is {'stopped' if state_of(current) in ENDED else state_of(current)} in Azure",
            "Run verify again when it is in service.",
        )
    if taint_text(gate.CLOSED) in (properties.get("nodeTaints") or []):
        return "warn", "an upgrade has closed it to new pods", "If no upgrade is running, run the site playbook."
    # The autoscaler counts a node minutes before it joins.
    status = "pass" if ready >= count else "warn" if properties.get("enableAutoScaling") else "fail"
    return status, f"Azure counts {count} nodes, and {ready} are Ready", "Look at the pool's machines in Azure."


def of_pool(azure: Azure, pool: Pool, nodes: list[Json]) -> Iterator[Check]:
    own = [node for node in nodes if labels_of(node).get(AGENT_POOL) == aks_cluster.azure_name(pool)]
    status, message, remedy = _state(azure, pool, sum(map(is_ready, own)))
    if status == "pass" and (
        unmarked := [name_of(node) for node in own if not pool.selector.items() <= labels_of(node).items()]
    ):
        status, message, remedy = (
            "fail",
            f"{listed(unmarked)} is not in the fleet yet, and was not verified",
            "Run the site playbook.",
        )
    yield Check("node.pool", status, message, None if status == "pass" else remedy, pool.name)
    if not own:
        yield Check("gpu.count", "skipped", "the pool has no node, so no GPU was read", pool=pool.name)


def image(azure: Azure, evidence: Evidence) -> Iterator[Check]:
    running = labels_of(evidence.node).get(IMAGE)
    if not running:
        return
    latest, built = azure.latest.get(labels_of(evidence.node).get(AGENT_POOL, "")), images.built_on(running)
    days = int(evidence.time - built.timestamp()) // 86400 if built else 0
    behind, follows = (
        bool(latest and images.is_behind(running, latest)),
        bool(evidence.pool.aks and evidence.pool.aks["latest"]),
    )
    old = (behind and follows) or (days > OLD_DAYS and (behind or not latest))
    message = f"the node runs {running} with driver {driver_checks.version_of(evidence) or 'unknown'}"
    message += (f", which is {days} days old" if days > OLD_DAYS else "") + (
        f", and the latest image is {latest}" if behind else ""
    )
    if previous := node_record(evidence.node, PREVIOUS_IMAGE):
        message += f"; before the last upgrade, the pool ran {previous['image']} with driver {previous['driver']}"
    yield evidence.check(
        "node.image",
        "warn" if old else "pass",
        message,
        "Run the upgrade playbook." if follows else "Upgrade the pool's node image.",
    )


def services(evidence: Evidence) -> Iterator[Check]:
    reported = {name: entry for kind, name in SERVICES.items() if (entry := condition(evidence.node, kind))}
    sick = [
        f"its {name}: {entry.get('message', 'unhealthy').rstrip('.')}"
        for name, entry in reported.items()
        if entry["status"] == "True"
    ]
    if reported:
        message = f"AKS reports {'; '.join(sick)}" if sick else "AKS reports its GPU services as healthy"
        yield evidence.check("plugin.managed", verdict(not sick), message, "Reboot or reimage the node.")


def storage(client: Client, access: Access, fleet: list[Evidence]) -> Iterator[Check]:
    users = [evidence for evidence in fleet if evidence.pool.container_storage and is_ready(evidence.node)]
    try:
        classes = container_storage.classes(client) if users else []
        drivers = {
            name_of(item): item["spec"].get("drivers") or []
            for item in (client.all_of("storage.k8s.io/v1", "CSINode") if users else [])
        }
    except ApiError as error:
        if not access.refusal(error, "list storageclasses and csinodes", "Azure Container Storage was not checked"):
            raise
        return
    for evidence in users:
        local = None if isinstance(evidence.host, Gap) else evidence.host.get("cache")
        if local and local["mounted"]:
            problem = ("a local cache holds the node's disks", "Run site with the backend local and state: absent.")
        elif not any(container_storage.reaches(item, labels_of(evidence.node)) for item in classes):
            problem = ("no StorageClass of Azure Container Storage reaches the node", "Run the site playbook.")
        elif container_storage.DRIVER not in (driver["name"] for driver in drivers.get(evidence.name, [])):
            problem = (
                "Azure Container Storage's driver has not registered with the kubelet",
                "Look at its pods in kube-system, and run verify again.",
            )
        else:
            yield evidence.check("cache.container_storage", "pass", "Azure Container Storage's driver serves the node")
            continue
        yield evidence.check("cache.container_storage", "fail", *problem)
