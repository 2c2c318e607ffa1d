"""The rules, the scrape jobs and the dashboards, in the form that the fleet's stack takes: ours, an operator's, or files for any other."""

from __future__ import annotations

import base64
import json
from pathlib import Path

from ..._base.errors import FleetError
from ..._base.types import Json
from ..._clients.kube import apply
from ..._clients.kube.client import Client
from ..._description.description import Fleet
from ..._model.kube import documents
from ..._model.kube.objects import is_ours
from ..._model.names import APP, DATA_SOURCE, MONITORING_NAMESPACE
from . import config, dashboards, operator, own_dashboards, rules

CONFIG_SECRET = "prometheus-config"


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


def _write(fleet: Fleet, files: dict[str, str], check_mode: bool) -> Json:
    folder, diffs = Path(fleet.report_dir, "monitoring"), []
    try:
        for path, text in ((folder / name, text) for name, text in files.items()):
            before = path.read_text(encoding="utf-8") if path.exists() else ""
            if before != text:
                diffs.append({"before_header": str(path), "after_header": str(path), "before": before, "after": text})
                if not check_mode:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise FleetError(f"{error.filename} cannot be written: {error.strerror}. Set gpufleet_report_dir.") from None
    note = (
        f"No Prometheus Operator runs here, so the files in {folder} are yours to give to your Prometheus and Grafana."
    )
    return {"changed": bool(diffs), "definitions": [], "diff": diffs, "warnings": [note] if diffs else []}


def for_prometheus(client: Client, fleet: Fleet, planned: Json, check_mode: bool) -> Json:
    groups = rules.groups(fleet.workloads, fleet.monitoring.interval)
    if planned["stack"] == "bundled":
        data = {
            "prometheus.yml": _yaml(config.without_credentials(fleet, planned)),
            "rules.yml": _yaml({"groups": groups}),
        }
        return {"definitions": [_config_map("prometheus", MONITORING_NAMESPACE, {APP: "prometheus"}, data)]}
    prometheus, warnings = operator.choose(client, fleet.monitoring.prometheus)
    if prometheus:
        beside_aks = planned.get("beside_aks", [])
        definitions, limits = operator.objects_for(client, prometheus, fleet.monitoring.interval, groups, beside_aks)
        return {"definitions": definitions, "warnings": [*warnings, *limits]}
    jobs = [*config.exporter_jobs(fleet, planned), config.node_job(fleet)]
    return _write(
        fleet, {"scrape.yml": _yaml({"scrape_configs": jobs}), "rules.yml": _yaml({"groups": groups})}, check_mode
    )


def converge_secret(client: Client, fleet: Fleet, planned: Json, check_mode: bool) -> Json:
    """The bundled configuration, where it holds credentials. It is applied here, so that it passes through no task's result."""
    if not fleet.monitoring.has_credentials:
        live = client.get(client.path("v1", "Secret", MONITORING_NAMESPACE, CONFIG_SECRET))
        return apply.converge(client, [], [live] if live and is_ours(live) else [], None, check_mode)
    text = _yaml(config.bundled(fleet, planned))
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": CONFIG_SECRET, "namespace": MONITORING_NAMESPACE, "labels": {APP: "prometheus"}},
        "data": {"prometheus.yml": base64.b64encode(text.encode()).decode()},
    }
    return apply.converge(client, documents.prepare(secret, "gpufleet.prometheus"), [], None, check_mode)


def for_grafana(client: Client, fleet: Fleet, planned: Json, check_mode: bool) -> Json:
    ours = dashboards.by_file()
    own = own_dashboards.read(fleet.monitoring.dashboards, {dashboard["uid"] for dashboard in ours.values()})
    if planned["stack"] == "bundled":
        own = {name: own_dashboards.with_source(dashboard, DATA_SOURCE) for name, dashboard in own.items()}
        namespace, labels, prefix = MONITORING_NAMESPACE, {APP: "grafana"}, ""
    elif prometheus := operator.choose(client, fleet.monitoring.prometheus)[0]:
        # A sidecar puts everyone's files into one folder.
        (namespace, labels), prefix = operator.dashboard_place(client, prometheus), "gpufleet-"
    else:
        return _write(
            fleet,
            {f"dashboards/{name}": json.dumps(dashboard, indent=1) + "\n" for name, dashboard in ours.items()},
            check_mode,
        )
    texts = {
        name: json.dumps(dashboard, indent=1 if name in ours else None) for name, dashboard in (ours | own).items()
    }
    return {
        "definitions": [
            _config_map(f"gpufleet-dashboard-{name.removesuffix('.json')}", namespace, labels, {prefix + name: text})
            for name, text in texts.items()
        ]
    }
