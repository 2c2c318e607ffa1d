"""Objects for a Prometheus Operator's stack.

Its Prometheus ignores an object that lacks its labels, or is in a namespace that it does not watch.
"""

from __future__ import annotations

from ..._base.errors import FleetError
from ..._base.text import listed, suggestion
from ..._base.types import Json
from ..._clients.kube.client import Client
from ..._model.kube.objects import full_name, matches_selector, name_of
from ..._model.metrics.counters import PROFILING
from ..._model.names import APP, SYSTEM_NAMESPACE
from ..._model.owners import AKS_EXPORTER_PORT
from ..._plan import operator_limits
from .config import AKS_PROFILING_JOB, POD

RBAC = "rbac.authorization.k8s.io"
VERSION = "monitoring.coreos.com/v1"
KINDS = [f"{VERSION}/PodMonitor", f"{VERSION}/PrometheusRule"]
SELECTORS = {"PodMonitor": "podMonitor", "PrometheusRule": "rule"}


class NotSelected(FleetError):
    """The Prometheus would ignore an object of this kind, whatever its labels and its namespace."""


def _missing_selectors(prometheus: Json) -> int:
    return sum(prometheus["spec"].get(f"{part}Selector") is None for part in SELECTORS.values())


def choose(client: Client, named: str | None) -> tuple[Json | None, list[str]]:
    """The Prometheus to serve, if the operator runs one, and a warning if that was a guess."""
    found = {full_name(item): item for item in client.all_of(VERSION, "Prometheus")}
    if named and named not in found:
        raise FleetError(
            f"gpufleet_monitoring.prometheus: the cluster has no Prometheus {named}. {suggestion(named, found)}"
        )
    if named:
        return found[named], []
    if not found:
        return None, []
    best = min(found, key=lambda name: (_missing_selectors(found[name]), name))
    guessed = (
        f"The cluster has the Prometheuses {listed(found)}, and {best} is used. "
        "Choose with gpufleet_monitoring.prometheus."
    )
    return found[best], [guessed] if len(found) > 1 else []


def _labels_for(selector: Json) -> dict[str, str]:
    """Labels that satisfy the selector."""
    needed = (entry for entry in selector.get("matchExpressions") or [] if entry["operator"] in ("In", "Exists"))
    return {
        **{entry["key"]: (entry.get("values") or ["true"])[0] for entry in needed},
        **(selector.get("matchLabels") or {}),
    }


def _namespace_for(client: Client, prometheus: Json, selector: Json | None) -> str | None:
    """A namespace that the selector matches: ours if possible, then the Prometheus's own, then any."""
    own = str(prometheus["metadata"]["namespace"])
    # No selector means the Prometheus's own namespace, and an empty one means all.
    if selector is None:
        return own
    if not selector:
        return SYSTEM_NAMESPACE
    watched = [name_of(item) for item in client.each("/api/v1/namespaces") if matches_selector(item, selector)]
    return next((name for name in (SYSTEM_NAMESPACE, own, *watched) if name in watched), None)


def _selected(client: Client, prometheus: Json, kind: str) -> Json:
    """An object with no spec yet, which this Prometheus would select."""
    part = SELECTORS[kind]
    selector = prometheus["spec"].get(f"{part}Selector")
    namespace = _namespace_for(client, prometheus, prometheus["spec"].get(f"{part}NamespaceSelector"))
    if selector is None or not namespace:
        raise NotSelected(
            f"The Prometheus {full_name(prometheus)} selects no {kind}."
            f" Give it a {part}Selector, and a {part}NamespaceSelector that matches."
        )
    return {
        "apiVersion": VERSION,
        "kind": kind,
        "metadata": {"name": "gpufleet", "namespace": namespace, "labels": _labels_for(selector)},
    }


def _copy(source: str, target: str, **more: str) -> Json:
    return {"action": "replace", "sourceLabels": [source], "targetLabel": target, **more}


def _endpoint(job: str, interval: int, keeps_pod: bool, *more: Json) -> Json:
    relabelings = [
        _copy(f"{POD}node_name", "node"),
        _copy(f"{POD}label_gpufleet_pool", "pool"),
        {"action": "replace", "replacement": job, "targetLabel": "job"},
        *more,
    ]
    if not keeps_pod:
        # Else they name the exporter, and the workload's names move to exported_pod and so on.
        relabelings.append({"action": "labeldrop", "regex": "pod|namespace|container"})
    return {
        "port": "metrics",
        "interval": f"{interval}s",
        "scrapeTimeout": f"{min(interval, 10)}s",
        "relabelings": relabelings,
    }


def _aks_endpoint(interval: int, keeps_pod: bool, pools: list[str]) -> Json:
    """The endpoint for AKS's exporter. That is no pod, so it is found at the node's address of each pod of ours."""
    of_pools = {"action": "keep", "sourceLabels": ["pool"], "regex": "|".join(pools)}
    address = _copy(f"{POD}host_ip", "__address__", replacement=f"$1:{AKS_EXPORTER_PORT}")
    only_profiling = {"action": "keep", "sourceLabels": ["__name__"], "regex": f"{PROFILING}.*"}
    return {
        **_endpoint(AKS_PROFILING_JOB, interval, keeps_pod, of_pools, address),
        "metricRelabelings": [only_profiling],
    }


def pod_monitor_spec(interval: int, beside_aks: list[str], keeps_pod: bool) -> Json:
    endpoints = [_endpoint("gpu-exporter", interval, keeps_pod)]
    if beside_aks:
        endpoints.append(_aks_endpoint(interval, keeps_pod, beside_aks))
    targets = {
        "namespaceSelector": {"matchNames": [SYSTEM_NAMESPACE]},
        "selector": {"matchLabels": {APP: "gpu-exporter"}},
    }
    return {**targets, "podMetricsEndpoints": endpoints}


def _pod_monitor(client: Client, prometheus: Json, interval: int, beside_aks: list[str]) -> Json:
    monitor = _selected(client, prometheus, "PodMonitor")
    if prometheus["spec"].get("ignoreNamespaceSelectors") and monitor["metadata"]["namespace"] != SYSTEM_NAMESPACE:
        raise NotSelected(
            f"The Prometheus {full_name(prometheus)} has ignoreNamespaceSelectors,"
            f" and takes no PodMonitor from {SYSTEM_NAMESPACE}, so it cannot scrape the exporter."
            f" Give it a podMonitorNamespaceSelector that matches {SYSTEM_NAMESPACE}."
        )
    # The workload's namespace then moves to exported_namespace, and its pod must move along.
    keeps_pod = operator_limits.enforced_label(prometheus, monitor) == "namespace"
    return {**monitor, "spec": pod_monitor_spec(interval, beside_aks, keeps_pod)}


def _right_to_list_pods(prometheus: Json) -> list[Json]:
    """A Role and its binding that let the Prometheus find our exporter, since the operator grants it nothing."""
    account = prometheus["spec"].get("serviceAccountName")
    if not account:
        # It runs as `default`, which other pods share.
        return []
    name = "gpufleet-prometheus"
    common = {
        "apiVersion": f"{RBAC}/v1",
        "metadata": {"name": name, "namespace": SYSTEM_NAMESPACE, "labels": {APP: "prometheus"}},
    }
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}
    subject = {"kind": "ServiceAccount", "name": account, "namespace": prometheus["metadata"]["namespace"]}
    return [
        {**common, "kind": "Role", "rules": [rule]},
        {
            **common,
            "kind": "RoleBinding",
            "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
            "subjects": [subject],
        },
    ]


def objects_for(
    client: Client, prometheus: Json, interval: int, groups: list[Json], beside_aks: list[str]
) -> tuple[list[Json], list[str]]:
    """The objects that make this Prometheus scrape our exporter and run the rules, and warnings where it will not."""
    objects, warnings = [], []
    try:
        objects += [_pod_monitor(client, prometheus, interval, beside_aks), *_right_to_list_pods(prometheus)]
    except NotSelected as error:
        warnings.append(str(error))
    try:
        rule = _selected(client, prometheus, "PrometheusRule")
        objects.append({**rule, "spec": {"groups": groups}})
        warnings += operator_limits.warnings_about(prometheus, rule)
    except NotSelected as error:
        warnings.append(str(error))
    return objects, warnings


def _watched_by_sidecar(workload: Json, settings: dict[str, str]) -> tuple[str, dict[str, str]]:
    namespace = settings.get("NAMESPACE", "").split(",")[0].strip()
    if namespace in ("", "ALL"):
        namespace = workload["metadata"]["namespace"]
    return namespace, {settings["LABEL"]: settings.get("LABEL_VALUE") or "1"}


def dashboard_place(client: Client, prometheus: Json) -> tuple[str, dict[str, str]]:
    """The namespace and the label that Grafana's sidecar watches. With no sidecar, those of kube-prometheus-stack."""
    own = str(prometheus["metadata"]["namespace"])
    workloads = [item for kind in ("Deployment", "StatefulSet") for item in client.all_of("apps/v1", kind)]
    for workload in sorted(workloads, key=lambda item: item["metadata"]["namespace"] != own):
        pod = workload["spec"]["template"]["spec"]
        for container in (*pod["containers"], *pod.get("initContainers", [])):
            settings = {entry["name"]: entry.get("value", "") for entry in container.get("env", [])}
            if "dashboard" in container["name"] and settings.get("LABEL"):
                return _watched_by_sidecar(workload, settings)
    return own, {"grafana_dashboard": "1"}
