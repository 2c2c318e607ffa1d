"""Reading nodes and their exporters. A source that cannot be read becomes a Gap."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from .. import _replies
from .._common import CONCURRENCY, READERS, FleetError, Json, concurrently, listed
from .._fleet import cache, owners, plan
from .._fleet.description import Fleet
from .._fleet.pools import Pool
from .._kube import agent, pod_exec
from .._kube.client import NODES, PODS, UNFINISHED, ApiError, Client, pod_path
from .._kube.objects import full_name, is_ours, is_ready, labels_of, name_of
from .._kube.pod_trouble import one_line, trouble_of
from .._metrics import scrape
from . import amd_devices, excerpt
from .access import Access
from .model import Evidence, Gap

NOT_ASKED = Gap("skipped", "it was not asked")
SILENCE = ("timed out", "timeout", "no route to host", "network is unreachable")


def _is_silence(error: FleetError) -> bool:
    return any(words in str(error).lower() for words in SILENCE)


class Reader:
    def __init__(self, client: Client, fleet: Fleet, record: Json, access: Access) -> None:
        self.client, self.fleet, self.access = client, fleet, access
        self.recorded_owners = {name: pool["owners"] for name, pool in record.get("pools", {}).items()}

    def _host(self, evidence: Evidence) -> Json | Gap:
        pod = next((pod for pod in evidence.pods if is_ours(pod, "node-agent")), None)
        if not self.fleet.agent or not (pod or (self.fleet.pools and self.recorded_owners)):
            return Gap("skipped", f"{evidence.tool} was not read, since the node agent is " + ("not installed" if self.fleet.agent else "disabled"))
        if not pod or not is_ready(pod):
            return Gap("unknown", f"no node agent runs here, so {evidence.tool} was not read", "Run the site playbook.")
        owned = self.recorded_owners.get(evidence.pool.name)
        timeout = self.fleet.verification.nvml_timeout
        request: Json = {"timeout": timeout, "wish": plan.wish_of(evidence.pool, owned) if owned else None}
        # Without a description, the node tells.
        request["vendor"] = evidence.pool.vendor if self.fleet.pools or evidence.is_amd else None
        request |= {"cache": cache.wanted(evidence.pool.cache), "measure_cache": self.fleet.verification.throughput}
        try:
            return agent.ask(self.client, pod, "evidence", request, timeout + 30)
        except FleetError as error:
            silent = isinstance(error, (pod_exec.NotStarted, pod_exec.OutcomeUnknown))
            gap = Gap("unknown", f"the node agent gave no answer: {error}", "Run the site playbook.", silent and (_is_silence(error) or "dial" in str(error)))
            return self.access.refusal(error, "use pods/exec", "NVML and the kubelet's allocations were not read") or gap

    def _container(self, evidence: Evidence) -> Json | Gap:
        if evidence.is_amd:
            return NOT_ASKED
        pod = next(filter(is_ready, evidence.serving("plugin")), None)
        if not pod or not evidence.gpus or any(gpu["error"] for gpu in evidence.gpus):
            return Gap("skipped", "it needs a device plugin's pod, and a host whose GPUs all answer")
        try:
            finished = pod_exec.read(
                self.client, pod, ["nvidia-smi", "-L"], seconds=self.fleet.verification.nvml_timeout, container=owners.serving_container(pod)["name"]
            )
        except FleetError as error:
            if "executable file not found" in str(error):
                return Gap("skipped", "the device plugin's pod has no nvidia-smi")
            gap = Gap("unknown", f"nvidia-smi could not be run in {full_name(pod)}: {error}", "Run verify again.")
            return self.access.refusal(error, "use pods/exec on the device plugin", "nvidia-smi was not run there") or gap
        if finished.status in (126, 127):
            return Gap("skipped", "the device plugin's pod has no nvidia-smi")
        return {"error": (one_line((finished.stdout + finished.stderr).decode(errors="replace")) or "nothing") if finished.status else None}

    def _scrape(self, evidence: Evidence) -> scrape.Scrape | Gap:
        exporters = evidence.exporters
        paths = {full_name(pod): f"{pod_path(pod)}:{owners.exporter_port(pod)}" for pod in exporters}
        if labels_of(evidence.node).get(owners.AKS_EXPORTER) == "enabled":
            paths["of AKS"] = f"{NODES}/{evidence.name}:{owners.AKS_EXPORTER_PORT}"
        if not paths:
            missing = "AMD metrics exporter" if evidence.is_amd else "dcgm-exporter"
            return Gap("fail", f"no {missing} runs here", "Run the site playbook, or let the other owner's exporter tolerate the node's taints.")
        if len(paths) > 1:
            return Gap("fail", f"{len(paths)} exporters run here: {listed(paths)}", "Remove all but one.")
        ((name, path),) = paths.items()
        if exporters and (trouble := trouble_of(exporters[0], [])):
            return Gap(
                "fail", f"the exporter {name} does not run: {trouble}", "Raise its memory limit to 1Gi or more." if "OOMKilled" in trouble else "Read its log."
            )
        try:
            page = scrape.parse(self.client.send("GET", f"{path}/proxy/metrics", tries=1, timeout=20, most=_replies.EXPORTER).decode(errors="replace"))
            return replace(page, devices=amd_devices.aligned(evidence, page.devices))
        except FleetError as error:
            silent = isinstance(error, ApiError) and _is_silence(error)
            gap = Gap(
                "unknown" if silent else "fail", f"the exporter {name} does not answer: {error}", "Read its log.", silent and isinstance(evidence.host, Gap)
            )
            return self.access.refusal(error, f"get {'pods' if exporters else 'nodes'}/proxy", "the exporters were not read") or gap

    def _pods(self, names: Collection[str]) -> dict[str, list[Json]]:
        if len(names) <= CONCURRENCY:
            return dict(zip(names, concurrently(lambda name: list(map(excerpt.of_pod, self.client.pods_on(name))), names), strict=True))
        pods = defaultdict(list)
        for pod in self.client.each(PODS, fields=UNFINISHED):
            if pod["spec"].get("nodeName") in names:
                pods[pod["spec"]["nodeName"]].append(excerpt.of_pod(pod))
        return pods

    def _read(self, pool: Pool, node: Json, pods: list[Json]) -> Evidence:
        own_plugin = any(is_ours(pod, "device-plugin") for pod in pods)
        evidence = Evidence(pool, excerpt.of_node(node), pods, NOT_ASKED, NOT_ASKED, NOT_ASKED, NOT_ASKED, own_plugin, time.time())
        if not is_ready(node):
            return evidence
        evidence = replace(evidence, host=self._host(evidence))
        if isinstance(evidence.host, Gap) and evidence.host.timed_out:
            # A silent node costs one time-out.
            return replace(evidence, scrape=evidence.host)
        return replace(evidence, scrape=self._scrape(evidence), container=self._container(evidence))

    def nodes(self, pools: dict[str, Pool]) -> list[Evidence]:
        """`pools` is by node. A node that has left the cluster meanwhile is left out."""
        pods = self._pods(pools)
        only = f"metadata.name={next(iter(pools))}" if len(pools) == 1 else ""
        nodes = [node for node in self.client.each(NODES, fields=only) if name_of(node) in pools]
        return concurrently(lambda node: self._read(pools[name_of(node)], node, pods[name_of(node)]), nodes, READERS)
