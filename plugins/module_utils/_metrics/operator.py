"""Objects for a Prometheus Operator's stack. It ignores whatever lacks its labels or lies in a namespace that it does not watch."""

from __future__ import annotations

from .._common import APP, SYSTEM_NAMESPACE, FleetError, Json, listed, suggestion
from .._kube.client import Client
from .._kube.objects import full_name, matches_selector, name_of

VERSION = "monitoring.coreos.com/v1"
KINDS = [f"{VERSION}/PodMonitor", f"{VERSION}/PrometheusRule"]
SELECTORS = {"PodMonitor": "podMonitor", "PrometheusRule": "rule"}


class NotSelected(FleetError):
    """Whatever its labels and its namespace."""


def choose(client: Client, named: str | None) -> tuple[Json | None, list[str]]:
    """The Prometheus to serve, if the operator runs one, and a warning if that was a guess."""
    found = {full_name(item): item for item in client.all_of(VERSION, "Prometheus")}
    if named and named not in found:
        raise FleetError(f"gpufleet_monitoring.prometheus: the cluster has no Prometheus {named}. {suggestion(named, found)}")
    if named or not found:
        return found.get(named or ""), []
    best = min(found, key=lambda name: (sum(found[name]["spec"].get(f"{part}Selector") is None for part in SELECTORS.values()), name))
    return found[best], [f"The cluster has the Prometheuses {listed(found)}, and {best} is served. Choose with gpufleet_monitoring.prometheus."] if len(
        found
    ) > 1 else []


def _labels_for(selector: Json) -> dict[str, str]:
    needed = (entry for entry in selector.get("matchExpressions") or [] if entry["operator"] in ("In", "Exists"))
    return {**{entry["key"]: (entry.get("values") or ["true"])[0] for entry in needed}, **(selector.get("matchLabels") or {})}


def _namespace_for(client: Client, prometheus: Json, selector: Json | None) -> str | None:
    own = str(prometheus["metadata"]["namespace"])
    if selector is None:
        return own
    watched = [name_of(item) for item in client.each("/api/v1/namespaces") if matches_selector(item, selector)] if selector else [SYSTEM_NAMESPACE]
    return next((name for name in (SYSTEM_NAMESPACE, own, *watched) if name in watched), None)


def selected(client: Client, prometheus: Json, kind: str, spec: Json) -> Json:
    part = SELECTORS[kind]
    selector = prometheus["spec"].get(f"{part}Selector")
    namespace = _namespace_for(client, prometheus, prometheus["spec"].get(f"{part}NamespaceSelector"))
    if selector is None or not namespace:
        raise NotSelected(f"The Prometheus {full_name(prometheus)} selects no {kind}. Give it a {part}Selector, and a {part}NamespaceSelector that matches.")
    return {"apiVersion": VERSION, "kind": kind, "metadata": {"name": "gpufleet", "namespace": namespace, "labels": _labels_for(selector)}, "spec": spec}


def pod_monitor(interval: int) -> Json:
    relabelings = [
        {"action": "replace", "sourceLabels": ["__meta_kubernetes_pod_node_name"], "targetLabel": "node"},
        {"action": "replace", "sourceLabels": ["__meta_kubernetes_pod_label_gpufleet_pool"], "targetLabel": "pool"},
        {"action": "replace", "replacement": "gpu-exporter", "targetLabel": "job"},
        # Else they name the exporter, and the workload's names move to exported_pod and so on.
        {"action": "labeldrop", "regex": "pod|namespace|container"},
    ]
    endpoint = {"port": "metrics", "interval": f"{interval}s", "scrapeTimeout": f"{min(interval, 10)}s", "relabelings": relabelings}
    return {"namespaceSelector": {"matchNames": [SYSTEM_NAMESPACE]}, "selector": {"matchLabels": {APP: "gpu-exporter"}}, "podMetricsEndpoints": [endpoint]}


def dashboard_place(client: Client, prometheus: Json) -> tuple[str, dict[str, str]]:
    """The namespace and the label that Grafana's sidecar watches. With no sidecar, those of kube-prometheus-stack."""
    own = str(prometheus["metadata"]["namespace"])
    workloads = [item for kind in ("Deployment", "StatefulSet") for item in client.all_of("apps/v1", kind)]
    for workload in sorted(workloads, key=lambda item: item["metadata"]["namespace"] != own):
        pod = workload["spec"]["template"]["spec"]
        for container in (*pod["containers"], *pod.get("initContainers", [])):
            settings = {entry["name"]: entry.get("value", "") for entry in container.get("env", [])}
            if "dashboard" in container["name"] and settings.get("LABEL"):
                watched = settings.get("NAMESPACE", "").split(",")[0].strip()
                return workload["metadata"]["namespace"] if watched in ("", "ALL") else watched, {settings["LABEL"]: settings.get("LABEL_VALUE") or "1"}
    return own, {"grafana_dashboard": "1"}
