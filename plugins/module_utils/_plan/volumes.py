"""The bundled Prometheus's volumes: whether there are any, how large each may be, and how many days fit."""

from __future__ import annotations

from dataclasses import replace

from .._base.errors import FleetError
from .._base.text import listed
from .._base.types import Json
from .._clients.kube.client import Client
from .._description.monitoring import Monitoring
from .._description.variables import MONITORING
from .._model.kube.objects import annotations_of, name_of
from .._model.kube.quantities import amount
from .._model.names import MONITORING_NAMESPACE
from .._model.shards import server_name, server_names
from . import sizing
from .model import MonitoringPlan, Server

DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
CLAIMS = f"/api/v1/namespaces/{MONITORING_NAMESPACE}/persistentvolumeclaims"


def _has_class(settings: Monitoring, classes: list[Json]) -> bool:
    chosen = settings.storage_class
    if chosen and chosen not in map(name_of, classes):
        raise FleetError(
            f"gpufleet_monitoring.storage_class: the cluster has no StorageClass {chosen}. "
            f"It has: {listed(map(name_of, classes)) or 'none'}."
        )
    return bool(chosen) or any(annotations_of(item).get(DEFAULT_CLASS) == "true" for item in classes)


def _why_it_cannot_grow(claim: Json, classes: list[Json]) -> str | None:
    its_class = claim["spec"].get("storageClassName")
    if not any(name_of(item) == its_class and item.get("allowVolumeExpansion") for item in classes):
        return "its StorageClass does not have allowVolumeExpansion"
    if claim["status"].get("phase") != "Bound":
        return "it is not bound yet"
    return None


def _size_of(claim: Json, classes: list[Json], settings: Monitoring) -> tuple[str, str | None]:
    """The size to ask of a claim that exists, and a warning if that is not the desired one."""
    present, desired = claim["spec"]["resources"]["requests"]["storage"], settings.storage_size
    stays = f"The volume {MONITORING_NAMESPACE}/{name_of(claim)} stays at {present}, and not {desired}"
    if amount(desired) < amount(present) and "storage_size" not in settings.unset:
        return present, f"{stays}: a volume cannot shrink. Set gpufleet_monitoring.storage_size to {present}."
    if amount(desired) <= amount(present):
        return present, None
    if reason := _why_it_cannot_grow(claim, classes):
        return present, f"{stays}: {reason}. Fix that, or set gpufleet_monitoring.storage_size to {present}."
    return desired, None


def _size_without_claim(settings: Monitoring, persistent: bool) -> str:
    # Without a volume the data is on the node's own disk, which we do not fill unasked.
    if not persistent and "storage_size" in settings.unset:
        return str(MONITORING["storage_size"].default)
    return settings.storage_size


def _about_former_shards(client: Client, shards: int) -> list[str]:
    name = server_name(shards)
    if not client.get(f"{CLAIMS}/{name}"):
        return []
    return [
        f"There were more shards, and their volumes are kept, from {MONITORING_NAMESPACE}/{name} on."
        " Only the store has the whole fleet for that time. Delete these claims when you no longer need them."
    ]


def add_to(plan: MonitoringPlan, client: Client, settings: Monitoring) -> tuple[MonitoringPlan, list[str]]:
    """The plan with its servers and their volumes, and warnings about them."""
    classes = client.all_of("storage.k8s.io/v1", "StorageClass")
    claims = {name: client.get(f"{CLAIMS}/{name}") for name in server_names(settings.shards)}
    has_class = _has_class(settings, classes)
    persistent = has_class or any(claims.values())
    if persistent and not has_class and not all(claims.values()):
        raise FleetError(
            "A new shard needs a volume, and the cluster has no default StorageClass."
            " Set gpufleet_monitoring.storage_class."
        )
    servers: list[Server] = []
    warnings = _about_former_shards(client, settings.shards)
    for name, claim in claims.items():
        size, warning = (
            _size_of(claim, classes, settings) if claim else (_size_without_claim(settings, persistent), None)
        )
        servers.append({"name": name, "storage_size": size, "retention_mib": sizing.retention_mib(size)})
        warnings += [warning] if warning else []
    series = plan.series / len(servers)
    days = min(sizing.days_that_fit(server["storage_size"], series, settings.interval) for server in servers)
    if days * sizing.DAY < settings.retention:
        warnings.append(
            f"Prometheus has room for about {days:.0f} days of this fleet, and gpufleet_monitoring.retention is"
            f" {settings.retention / sizing.DAY:.0f} days. Raise storage_size or interval, or lower retention."
        )
    return replace(plan, persistent=persistent, servers=servers, days=int(days)), warnings
