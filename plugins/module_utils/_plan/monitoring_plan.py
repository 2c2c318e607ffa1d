"""The monitoring's part of the plan: which stack is used, and whose exporters it scrapes."""

from __future__ import annotations

from dataclasses import asdict, replace

from .._base import secrets
from .._base.digests import digest
from .._base.errors import FleetError
from .._base.text import listed
from .._clients.kube.client import Client, selecting
from .._description import aks
from .._description.description import Fleet
from .._description.monitoring import Monitoring
from .._description.pools import Pool
from .._description.receivers import Receiver
from .._model import owners
from .._model.kube.objects import is_ours, labels_of, toleration
from .._model.metrics.counters import as_csv, without_profiling
from .._model.names import MONITORING_NAMESPACE, POOL
from .._model.owners import Runner
from . import azure_monitor, shard_store, sizing, volumes
from .model import ExporterPods, MonitoringPlan, ResolvedStack
from .survey import Survey

OUR_PROMETHEUS = f"/api/v1/namespaces/{MONITORING_NAMESPACE}/services/prometheus"
# The keys of gpufleet_monitoring that configure only the bundled Prometheus.
BUNDLED_ONLY = ("receivers", "alertmanagers", "remote_write", "external_labels", "secrets", "scrape_namespaces")


def _has_aks_exporter(found: Survey, pool: Pool) -> bool:
    return aks.is_managed(pool.aks) or any(map(owners.has_aks_exporter, found.members(pool)))


def _has_exporter_pods(found: Survey, pool: Pool) -> bool:
    """Whether the pool has exporter pods once this run is over. One outside the run's scope stays as it is."""
    exporters = [runner for runner in found.runners if owners.serves(runner.template, "exporter", pool.vendor)]
    theirs = [runner for runner in exporters if not is_ours(runner.item)]
    if any(runner.runs_on(node) for runner in theirs for node in found.members(pool)):
        return True
    if found.is_in_scope(pool):
        return found.owners(pool)["exporter"] == "gpufleet"
    return any(is_ours(runner.item) and labels_of(runner.item).get(POOL) == pool.name for runner in exporters)


def _pods_of(exporter: Runner) -> ExporterPods:
    labels = exporter.item["spec"].get("selector", {}).get("matchLabels") or labels_of(exporter.template)
    pods: ExporterPods = {
        "namespace": exporter.item["metadata"]["namespace"],
        "selector": selecting(labels),
        "port": owners.exporter_port(exporter.template),
    }
    if owners.serves_tls(exporter.template):
        pods["tls"] = True
    return pods


def of_exporters(found: Survey) -> MonitoringPlan:
    """A plan that has only the exporters which others run on the fleet's nodes."""
    pools = found.fleet.pools
    others = [runner for runner in found.runners if runner.part == "exporter" and not is_ours(runner.item)]
    serving = [_pods_of(runner) for runner in others if any(found.is_exported_by(pool, runner) for pool in pools)]
    distinct = {(pods["namespace"], pods["selector"]): pods for pods in serving}
    with_aks_exporter = [pool for pool in pools if _has_aks_exporter(found, pool)]
    return MonitoringPlan(
        exporter_pods=[distinct[key] for key in sorted(distinct)],
        aks_exporter=bool(with_aks_exporter),
        beside_aks=[pool.name for pool in with_aks_exporter if _has_exporter_pods(found, pool)],
        counters_beside_aks=as_csv(without_profiling(found.fleet.monitoring.counters)),
    )


def has_other_prometheus(client: Client) -> bool:
    return bool(client.all_of("monitoring.coreos.com/v1", "Prometheus"))


def stack_of(client: Client, fleet: Fleet) -> ResolvedStack:
    """The stack to use. Once the bundled one runs, `auto` stays with it."""
    if fleet.monitoring.stack != "auto":
        return fleet.monitoring.stack
    if fleet.monitoring.shards > 1 or client.get(OUR_PROMETHEUS):
        return "bundled"
    if fleet.source.url or fleet.source.service or has_other_prometheus(client):
        return "existing"
    return "existing" if azure_monitor.is_installed(client) else "bundled"


def _check_secrets(client: Client, names: list[str]) -> None:
    absent = [name for name in names if not client.get(f"/api/v1/namespaces/{MONITORING_NAMESPACE}/secrets/{name}")]
    if absent:
        raise FleetError(
            f"gpufleet_monitoring.secrets: the namespace {MONITORING_NAMESPACE} has no Secret {listed(absent)}. "
            "Create the Secret, and the namespace if it is missing."
        )


def _check_credentials(client: Client, receivers: list[Receiver]) -> None:
    for credential in filter(None, (receiver.credential for receiver in receivers)):
        secret = client.get(f"/api/v1/namespaces/{MONITORING_NAMESPACE}/secrets/{credential.secret}")
        if not secret:
            raise FleetError(
                f"gpufleet_monitoring.receivers: {MONITORING_NAMESPACE} has no Secret {credential.secret}. "
                f"Create it with the key {credential.key}, and create the namespace if it is missing."
            )
        if not secret.get("data", {}).get(credential.key):
            raise FleetError(
                f"gpufleet_monitoring.receivers: the Secret {credential.secret} has nothing under {credential.key}."
                f" Its keys are: {listed(sorted(secret.get('data', {}))) or 'none'}. Name one of them in key."
            )


def _for_templates(fleet: Fleet) -> dict[str, object]:
    """The settings as the roles' templates take them."""
    settings = fleet.monitoring
    credentials = filter(None, (receiver.credential for receiver in settings.receivers))
    return {
        **asdict(settings),
        **secrets.hidden(settings.destinations),
        # Prometheus restarts when it changes, as for its ConfigMap.
        "secret_checksum": digest([fleet.name, settings.destinations]) if settings.has_credentials else None,
        "receiver_secrets": sorted({credential.secret for credential in credentials}),
        "retention_mib": sizing.retention_mib(settings.storage_size),
        "counters": as_csv(settings.counters),
        "tolerate": [toleration(taint) for taint in settings.tolerate],
    }


def _warnings(settings: Monitoring, plan: MonitoringPlan) -> list[str]:
    warnings = []
    if plan.stack == "bundled" and not plan.persistent:
        warnings.append(
            "The cluster has no default StorageClass, so Prometheus loses its data when it restarts. "
            "Set gpufleet_monitoring.storage_class."
        )
    unused = [key for key in BUNDLED_ONLY if getattr(settings, key)]
    if settings.shards > 1:
        unused.append("shards")
    if plan.stack == "existing" and unused:
        warnings.append(
            f"gpufleet_monitoring: {listed(unused)} applies only to the bundled Prometheus, "
            "and this fleet uses the cluster's own. Configure that in your Prometheus instead."
        )
    scraped = {*plan.scrape_namespaces, *plan.tenants}
    if absent := [name for name in settings.scrape_namespaces if name not in scraped]:
        warnings.append(
            f"gpufleet_monitoring.scrape_namespaces: {listed(absent)} does not exist, and is not scraped. "
            "Create the namespace, and run again."
        )
    return warnings


def make(client: Client, found: Survey) -> tuple[MonitoringPlan, list[str]]:
    """The plan, and warnings about it."""
    series = sizing.series_of(found.fleet.pools, found.nodes)
    step = sizing.step_for(series, found.record.get("sized_for"))
    fleet = sizing.sized(found.fleet, step)
    stack = stack_of(client, fleet)
    if stack == "bundled":
        _check_secrets(client, fleet.monitoring.secrets)
        _check_credentials(client, fleet.monitoring.receivers)
    present = [name for name in fleet.monitoring.scrape_namespaces if client.get(f"/api/v1/namespaces/{name}")]
    tenants = [tenant.name for tenant in fleet.tenants or []]
    plan = replace(
        of_exporters(found),
        stack=stack,
        series=series,
        sized_for=step,
        scrape_namespaces=[name for name in present if name not in tenants],
        tenants=tenants,
        settings=_for_templates(fleet),
    )
    if stack != "bundled":
        return plan, _warnings(fleet.monitoring, plan)
    if store := shard_store.find(client, fleet):
        plan = replace(plan, store_checksum=digest([fleet.name, asdict(store)]))
    plan, about_volumes = volumes.add_to(plan, client, fleet.monitoring)
    return plan, [*_warnings(fleet.monitoring, plan), *sizing.warnings(fleet.monitoring, series), *about_volumes]


def as_planned(fleet: Fleet, planned: MonitoringPlan) -> Fleet:
    """The fleet with the sizes that the plan has chosen."""
    return sizing.sized(fleet, planned.sized_for)
