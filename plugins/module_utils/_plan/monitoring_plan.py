"""The monitoring's part of the plan: which stack is used, and whose exporters it scrapes."""

from __future__ import annotations

from dataclasses import asdict

from .._base import secrets
from .._base.digests import digest
from .._base.errors import FleetError
from .._base.text import listed
from .._base.types import Json
from .._clients.kube.client import Client, selecting
from .._description import aks
from .._description.description import Fleet
from .._description.pools import Pool
from .._model import owners
from .._model.kube.objects import annotations_of, is_ours, labels_of, name_of, toleration
from .._model.metrics.counters import as_csv, without_profiling
from .._model.names import MONITORING_NAMESPACE, POOL
from .survey import Survey

OUR_PROMETHEUS = f"/api/v1/namespaces/{MONITORING_NAMESPACE}/services/prometheus"
DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


def _has_aks_exporter(found: Survey, pool: Pool) -> bool:
    return aks.is_managed(pool.aks) or any(map(owners.has_aks_exporter, found.members(pool)))


def _has_exporter_pods(found: Survey, pool: Pool) -> bool:
    """Once this run is over. A pool that it does not reach stays as it is."""
    exporters = [runner for runner in found.runners if owners.serves(runner.template, "exporter", pool.vendor)]
    theirs = [runner for runner in exporters if not is_ours(runner.item)]
    if any(runner.runs_on(node) for runner in theirs for node in found.members(pool)):
        return True
    if found.is_reached(pool):
        return found.owners(pool)["exporter"] == "gpufleet"
    return any(is_ours(runner.item) and labels_of(runner.item).get(POOL) == pool.name for runner in exporters)


def _aks_exporters(found: Survey) -> Json:
    """Where AKS runs an exporter, it keeps the profiling counters, and the one beside it has the rest."""
    managed = [pool for pool in found.fleet.pools if _has_aks_exporter(found, pool)]
    return {
        "aks_exporter": bool(managed),
        "beside_aks": [pool.name for pool in managed if _has_exporter_pods(found, pool)],
        "counters_beside_aks": as_csv(without_profiling(found.fleet.monitoring.counters)),
    }


def _other_exporters(found: Survey) -> Json:
    """Where Prometheus finds the exporters that others run on the fleet's nodes."""
    others = [runner for runner in found.runners if runner.part == "exporter" and not is_ours(runner.item)]
    jobs = {}
    for runner in (
        runner for runner in others if any(found.is_exported_by(pool, runner) for pool in found.fleet.pools)
    ):
        labels = runner.item["spec"].get("selector", {}).get("matchLabels") or labels_of(runner.template)
        job: Json = {
            "namespace": runner.item["metadata"]["namespace"],
            "selector": selecting(labels),
            "port": owners.exporter_port(runner.template),
        }
        if owners.serves_tls(runner.template):
            job["tls"] = True
        jobs[job["namespace"], job["selector"]] = job
    return {"exporter_pods": [jobs[key] for key in sorted(jobs)], **_aks_exporters(found)}


def has_other_prometheus(client: Client) -> bool:
    return bool(client.all_of("monitoring.coreos.com/v1", "Prometheus"))


def stack_of(client: Client, fleet: Fleet) -> str:
    if fleet.monitoring.stack != "auto":
        return fleet.monitoring.stack
    return (
        "existing"
        if not client.get(OUR_PROMETHEUS) and (fleet.source.url or fleet.source.service or has_other_prometheus(client))
        else "bundled"
    )


def _has_storage(client: Client, fleet: Fleet) -> bool:
    classes = client.all_of("storage.k8s.io/v1", "StorageClass")
    chosen = fleet.monitoring.storage_class
    if chosen and chosen not in map(name_of, classes):
        raise FleetError(
            f"gpufleet_monitoring.storage_class: the cluster has no StorageClass {chosen}. It has:"
            f" {listed(map(name_of, classes)) or 'none'}."
        )
    claim = client.get(f"/api/v1/namespaces/{MONITORING_NAMESPACE}/persistentvolumeclaims/prometheus")
    return bool(chosen or claim or any(annotations_of(item).get(DEFAULT_CLASS) == "true" for item in classes))


def _check_secrets(client: Client, names: list[str]) -> None:
    if absent := [
        name for name in names if not client.get(f"/api/v1/namespaces/{MONITORING_NAMESPACE}/secrets/{name}")
    ]:
        raise FleetError(
            f"gpufleet_monitoring.secrets: the namespace {MONITORING_NAMESPACE} has no Secret {listed(absent)}. Make"
            " it, and the namespace if need be."
        )


def make(client: Client, found: Survey, warnings: list[str]) -> Json:
    settings = found.fleet.monitoring
    stack = stack_of(client, found.fleet)
    persistent = stack == "bundled" and _has_storage(client, found.fleet)
    if stack == "bundled" and not persistent:
        warnings.append(
            "The cluster has no default StorageClass, so Prometheus loses its data when it restarts. Set"
            " gpufleet_monitoring.storage_class."
        )
    unused = [
        key
        for key in ("alertmanagers", "remote_write", "external_labels", "secrets", "scrape_namespaces")
        if getattr(settings, key)
    ]
    if stack == "existing" and unused:
        warnings.append(
            f"gpufleet_monitoring: {listed(unused)} is for the bundled Prometheus, and the cluster's own is used. Set"
            " that there."
        )
    if stack == "bundled":
        _check_secrets(client, settings.secrets)
    present = [name for name in settings.scrape_namespaces if client.get(f"/api/v1/namespaces/{name}")]
    tenants = [tenant.name for tenant in found.fleet.tenants or []]
    if absent := [name for name in settings.scrape_namespaces if name not in (*present, *tenants)]:
        warnings.append(
            f"gpufleet_monitoring.scrape_namespaces: {listed(absent)} does not exist, and is not scraped. Make it, and"
            " run again."
        )
    extras = {
        "stack": stack,
        "persistent": persistent,
        "counters": as_csv(settings.counters),
        "tolerate": [toleration(taint) for taint in settings.tolerate],
    }
    extras |= {"scrape_namespaces": [name for name in present if name not in tenants], "tenants": tenants}
    extras |= secrets.hidden(settings.destinations)
    # Prometheus restarts when it changes, as for its ConfigMap.
    extras["secret_checksum"] = digest([found.fleet.name, settings.destinations]) if settings.has_credentials else None
    return {**asdict(settings), **extras, "retention_mib": settings.retention_mib, **_other_exporters(found)}
