"""Reading nodes, exporters, Prometheus and Grafana. A source that cannot be read becomes a Gap."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from .._common import APP, CONCURRENCY, MONITORING_NAMESPACE, OURS, SYSTEM_NAMESPACE, FleetError, Json, concurrently, listed
from .._fleet import owners, plan
from .._fleet.description import Fleet
from .._fleet.pools import Pool
from .._kube import agent
from .._kube.client import NODES, PODS, UNFINISHED, ApiError, Client, pod_path, selecting
from .._kube.objects import full_name, is_leaving, is_ours, is_ready, labels_of, name_of
from .._kube.pod_trouble import trouble_of
from .._metrics import scrape
from .._metrics.prometheus import Prometheus, service_proxy
from .model import Check, Evidence, Gap, Stored

NOT_ASKED = Gap("skipped", "it was not asked")


def _gap(error: FleetError, what: str, remedy: str) -> Gap:
    """Where we may not look, nothing is known to be broken."""
    if isinstance(error, ApiError) and error.status in (401, 403):
        return Gap("unknown", f"{what}: {error}", "Grant that permission.")
    return Gap("fail", f"{what}: {error}", remedy)


class Reader:
    def __init__(self, client: Client, fleet: Fleet, record: Json) -> None:
        self.client = client
        self.fleet = fleet
        self.recorded_owners = {name: pool["owners"] for name, pool in record.get("pools", {}).items()}
        agents = client.all_of("apps/v1", "DaemonSet", SYSTEM_NAMESPACE, selecting({**OURS, APP: "node-agent"}))
        self.expects_agents = fleet.agent and bool(fleet.pools or agents)
        self.stack = plan.stack_of(client, fleet)
        self.bundled = self.stack == "bundled" and bool(fleet.pools or client.get(plan.OUR_PROMETHEUS))
        self.prometheus = Prometheus(client, fleet.prometheus_url) if fleet.prometheus_url or self.bundled else None

    def _host(self, pool: Pool, pods: list[Json]) -> Json | Gap:
        if not self.expects_agents:
            return Gap("skipped", "NVML was not read, since the node agent is " + ("not installed" if self.fleet.agent else "disabled"))
        pod = next((pod for pod in pods if is_ours(pod, "node-agent") and is_ready(pod)), None)
        if not pod:
            return Gap("unknown", "no node agent runs here, so NVML was not read", "Run the site playbook.")
        owned = self.recorded_owners.get(pool.name)
        timeout = self.fleet.verification.nvml_timeout
        try:
            return agent.ask(self.client, pod, "evidence", {"timeout": timeout, "wish": plan.wish_of(pool, owned) if owned else None}, timeout + 45)
        except FleetError as error:
            return Gap("unknown", f"the node agent gave no answer: {error}", "Check that you may exec in gpufleet-system.")

    def _scrape(self, node: Json, pods: list[Json]) -> scrape.Scrape | Gap:
        exporters = [pod for pod in pods if owners.part_of(pod) == "exporter" and not is_leaving(pod)]
        paths = {full_name(pod): f"{pod_path(pod)}:{owners.exporter_port(pod)}" for pod in exporters}
        if labels_of(node).get(owners.AKS_EXPORTER) == "enabled":
            paths["AKS's own"] = f"{NODES}/{name_of(node)}:{owners.AKS_EXPORTER_PORT}"
        if not paths:
            return Gap("fail", "no dcgm-exporter runs here", "Run the site playbook, or let the other owner's exporter tolerate the node's taints.")
        if len(paths) > 1:
            return Gap("fail", f"{len(paths)} exporters run here: {listed(paths)}", "Remove all but one.")
        ((name, path),) = paths.items()
        if exporters and (trouble := trouble_of(exporters[0], [])):
            return Gap("fail", f"the exporter {name} does not run: {trouble}", "Read its log.")
        try:
            return scrape.parse(self.client.send("GET", f"{path}/proxy/metrics", tries=2, timeout=20).decode(errors="replace"))
        except FleetError as error:
            return _gap(error, f"the exporter {name} does not answer", "Read its log.")

    def _pods(self, names: Collection[str]) -> dict[str, list[Json]]:
        if len(names) <= CONCURRENCY:
            return dict(zip(names, concurrently(self.client.pods_on, names), strict=True))
        pods = defaultdict(list)
        for pod in self.client.each(PODS, fields=UNFINISHED):
            if pod["spec"].get("nodeName") in names:
                pods[pod["spec"]["nodeName"]].append(pod)
        return pods

    def nodes(self, pools: dict[str, Pool]) -> list[Evidence]:
        """`pools` is by node. A node that has left the cluster meanwhile is left out."""
        pods = self._pods(pools)

        def read(node: Json) -> Evidence:
            pool, own_pods = pools[name_of(node)], pods[name_of(node)]
            own_plugin = any(is_ours(pod, "device-plugin") for pod in own_pods)
            if not is_ready(node):
                return Evidence(pool, node, own_pods, NOT_ASKED, NOT_ASKED, NOT_ASKED)
            return Evidence(pool, node, own_pods, self._host(pool, own_pods), self._scrape(node, own_pods), NOT_ASKED, own_plugin)

        only = f"metadata.name={next(iter(pools))}" if len(pools) == 1 else ""
        return concurrently(read, [node for node in self.client.each(NODES, fields=only) if name_of(node) in pools])

    def with_prometheus(self, evidence: list[Evidence]) -> tuple[list[Evidence], Check]:
        stored: Stored | Gap = Gap("skipped", "no Prometheus is known", "Set gpufleet_prometheus_url.")
        if self.prometheus:
            witnesses = {entry.scrape.witness for entry in evidence if not isinstance(entry.scrape, Gap) and entry.scrape.witness}
            try:
                self.prometheus.query("vector(1)")
                stored = Stored(self.prometheus.devices(witnesses), {} if self.fleet.prometheus_url else self.prometheus.scrape_errors())
            except FleetError as error:
                remedy = (
                    "Check gpufleet_prometheus_url." if self.fleet.prometheus_url else f"Look at its pod in {MONITORING_NAMESPACE}, or run the site playbook."
                )
                stored = _gap(error, "Prometheus does not answer", remedy)
        return [replace(entry, stored=stored) for entry in evidence], _fleet_check("monitoring.prometheus", stored, "Prometheus answers")

    def grafana(self) -> Check:
        answer: object = Gap("skipped", "the collection runs no Grafana here")
        if self.bundled:
            try:
                answer = self.client.send("GET", f"{service_proxy('grafana')}/api/health", tries=2, timeout=20)
            except FleetError as error:
                answer = _gap(error, "Grafana does not answer", f"Look at its pod in {MONITORING_NAMESPACE}, or run the site playbook.")
        return _fleet_check("monitoring.grafana", answer, "Grafana answers")


def _fleet_check(check_id: str, answer: object, success: str) -> Check:
    return Check(check_id, answer.status, answer.reason, answer.remedy) if isinstance(answer, Gap) else Check(check_id, "pass", success)
