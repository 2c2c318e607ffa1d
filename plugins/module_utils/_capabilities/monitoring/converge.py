"""The rules, the scrape jobs and the dashboards, in the form that the fleet's stack takes.

That is objects for the bundled stack or a Prometheus Operator's, and files for any other.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from ..._base.errors import FleetError
from ..._base.types import Diff, Json, ModuleResult
from ..._clients.kube import apply
from ..._clients.kube.client import Client
from ..._description.description import Fleet
from ..._model import predictions
from ..._model.kube import documents
from ..._model.kube.objects import is_ours
from ..._model.names import APP, DATA_SOURCE, MONITORING_NAMESPACE
from ..._model.predictions import Prediction
from ..._model.shards import MOST_SHARDS, server_name, server_names
from ..._plan import shard_store
from ..._plan.azure_monitor import is_used as uses_azure_monitor
from ..._plan.model import MonitoringPlan
from . import (
    alertmanager,
    azure_monitor,
    config,
    dashboards,
    data_source,
    own_dashboards,
    own_exporter,
    prometheus_operator,
    rules,
)

SOURCE_SECRET = "grafana-data-source"


def _yaml(document: Json) -> str:
    import yaml

    # Through JSON, so that no part becomes an alias of another.
    return yaml.safe_dump(json.loads(json.dumps(document)), sort_keys=False, width=1000)


def _config_map(name: str, namespace: str, labels: dict[str, str], data: dict[str, str]) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        "data": data,
    }


def _write_files(fleet: Fleet, files: dict[str, str], check_mode: bool, note: str = "") -> ModuleResult:
    folder = Path(fleet.report_dir, "monitoring")
    diffs: list[Diff] = []
    predicted: list[Prediction] = []
    try:
        for name, text in files.items():
            path = folder / name
            before = path.read_text(encoding="utf-8") if path.exists() else ""
            if before == text:
                continue
            after = text if before else documents.abridged(text).rstrip("\n") + "\n"
            diffs.append({"before_header": str(path), "after_header": str(path), "before": before, "after": after})
            predicted.append(predictions.change("change" if before else "add", "controller", "file", str(path)))
            if not check_mode:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise FleetError(f"{error.filename} cannot be written: {error.strerror}. Set gpufleet_report_dir.") from None
    note = note or (
        f"No Prometheus Operator runs here, so load the files in {folder} into your Prometheus and Grafana yourself."
    )
    warnings = [note] if diffs else []
    return {"changed": bool(diffs), "definitions": [], "diff": diffs, "warnings": warnings, "predictions": predicted}


def _for_shards(fleet: Fleet, planned: MonitoringPlan, groups: list[Json]) -> Iterator[Json]:
    rule_file = _yaml({"groups": groups})
    for shard, name in enumerate(server_names(fleet.monitoring.shards)):
        data = {"prometheus.yml": _yaml(config.without_credentials(fleet, planned, shard)), "rules.yml": rule_file}
        yield _config_map(name, MONITORING_NAMESPACE, {APP: name}, data)


def _for_alertmanager(fleet: Fleet) -> list[Json]:
    if not fleet.monitoring.receivers:
        return []
    data = {"alertmanager.yml": _yaml(alertmanager.configuration(fleet.monitoring.receivers))}
    return [_config_map("alertmanager", MONITORING_NAMESPACE, {APP: "alertmanager"}, data)]


def for_prometheus(client: Client, fleet: Fleet, planned: MonitoringPlan, check_mode: bool) -> ModuleResult:
    """The scrape jobs and the rules, as `definitions` for the role to apply, or written as files."""
    interval = fleet.monitoring.interval
    # A GPU that seems slow is measured twice.
    self_test = max((2 * pool.acceptance["seconds"] for pool in fleet.pools if pool.acceptance["gate"]), default=0)
    only_ours = own_exporter.is_the_only_one(fleet, planned)
    groups = rules.groups(fleet.workloads, interval, self_test, fleet.tenant_names, only_ours)
    if planned.stack == "bundled":
        return {"definitions": [*_for_shards(fleet, planned, groups), *_for_alertmanager(fleet)]}
    if uses_azure_monitor(client, fleet):
        note = f"Azure Monitor's rules are Azure resources. Deploy them with: {azure_monitor.how_to_deploy(fleet)}"
        written = _write_files(fleet, azure_monitor.rule_files(fleet, groups), check_mode, note)
        return {**written, "definitions": [azure_monitor.pod_monitor(interval, planned.beside_aks)]}
    prometheus, warnings = prometheus_operator.choose(client, fleet.monitoring.prometheus)
    if prometheus:
        definitions, limits = prometheus_operator.objects_for(client, prometheus, interval, groups, planned.beside_aks)
        return {"definitions": definitions, "warnings": [*warnings, *limits]}
    jobs = config.fleet_jobs(fleet, planned)
    files = {"scrape.yml": _yaml({"scrape_configs": jobs}), "rules.yml": _yaml({"groups": groups})}
    return _write_files(fleet, files, check_mode)


def _secret(name: str, app: str, file_name: str, document: Json) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "namespace": MONITORING_NAMESPACE, "labels": {APP: app}},
        "data": {file_name: base64.b64encode(_yaml(document).encode()).decode()},
    }


def _our_secrets(client: Client, names: Iterable[str]) -> list[Json]:
    """Those up to the first that is absent. The last comes first, so that a killed deletion leaves no gap."""
    found = takewhile(bool, (client.get(client.path("v1", "Secret", MONITORING_NAMESPACE, name)) for name in names))
    return [secret for secret in found if secret and is_ours(secret)][::-1]


def converge_secret(client: Client, fleet: Fleet, planned: MonitoringPlan, check_mode: bool) -> ModuleResult:
    """Keeps each shard's configuration in a Secret while it holds credentials.

    The Secrets are applied here, so that they pass through no task's result.
    """
    names = [f"{server}-config" for server in server_names(MOST_SHARDS)]
    needed = fleet.monitoring.shards if fleet.monitoring.has_credentials else 0
    secrets = [
        _secret(name, server_name(shard), "prometheus.yml", config.bundled(fleet, planned, shard))
        for shard, name in enumerate(names[:needed])
    ]
    surplus = _our_secrets(client, names[needed:])
    return apply.converge(client, documents.prepare(secrets, "gpufleet.prometheus"), surplus, None, check_mode)


def converge_data_source(client: Client, fleet: Fleet, check_mode: bool) -> ModuleResult:
    """Keeps Grafana's data source in a Secret while that is the shards' store, which may need credentials."""
    store = shard_store.find(client, fleet)
    if not store:
        return apply.converge(client, [], _our_secrets(client, [SOURCE_SECRET]), None, check_mode)
    provisioning = data_source.provisioning(store, fleet.monitoring.interval)
    secret = _secret(SOURCE_SECRET, "grafana", "datasources.yml", provisioning)
    return apply.converge(client, documents.prepare(secret, "gpufleet.grafana"), [], None, check_mode)


def _dashboard_maps(
    ours: dict[str, Json], own: dict[str, Json], namespace: str, labels: dict[str, str], file_prefix: str = ""
) -> list[Json]:
    """A ConfigMap for each dashboard. The user's own are not indented, since they may be near its size limit."""
    config_maps = []
    for file_name, dashboard in (ours | own).items():
        text = json.dumps(dashboard, indent=1 if file_name in ours else None)
        name = f"gpufleet-dashboard-{file_name.removesuffix('.json')}"
        config_maps.append(_config_map(name, namespace, labels, {file_prefix + file_name: text}))
    return config_maps


def for_grafana(client: Client, fleet: Fleet, planned: MonitoringPlan, check_mode: bool) -> ModuleResult:
    """The dashboards, as `definitions` for the role to apply, or written as files."""
    ours = dashboards.by_file()
    own = own_dashboards.read(fleet.monitoring.dashboards, {dashboard["uid"] for dashboard in ours.values()})
    if planned.stack == "bundled":
        if fleet.monitoring.shards > 1:
            ours = {name: data_source.narrowed(dashboard, fleet.source.matchers) for name, dashboard in ours.items()}
        own = {name: own_dashboards.with_source(dashboard, DATA_SOURCE) for name, dashboard in own.items()}
        return {"definitions": _dashboard_maps(ours, own, MONITORING_NAMESPACE, {APP: "grafana"})}
    files = {f"dashboards/{name}": json.dumps(dashboard, indent=1) + "\n" for name, dashboard in ours.items()}
    if uses_azure_monitor(client, fleet):
        note = f"Import the dashboards in {Path(fleet.report_dir, 'monitoring')} into the Grafana of Azure Monitor."
        return _write_files(fleet, files, check_mode, note)
    prometheus, __ = prometheus_operator.choose(client, fleet.monitoring.prometheus)
    if prometheus:
        namespace, labels = prometheus_operator.dashboard_place(client, prometheus)
        # A sidecar puts everyone's files into one folder.
        return {"definitions": _dashboard_maps(ours, own, namespace, labels, file_prefix="gpufleet-")}
    return _write_files(fleet, files, check_mode)
