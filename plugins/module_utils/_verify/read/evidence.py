"""Reading nodes and their exporters. A source that cannot be read becomes a Gap."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from http import HTTPStatus

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.threads import CONCURRENCY, concurrently, on_nodes
from ..._base.types import Json
from ..._clients.kube import agent, pod_exec
from ..._clients.kube import dra as dra_objects
from ..._clients.kube.client import NODES, PODS, UNFINISHED, ApiError, Client
from ..._description import cache
from ..._description.description import Fleet
from ..._description.pools import Pool
from ..._model import dra, owners
from ..._model.dra import NodeDra
from ..._model.kube import pod_claims
from ..._model.kube.causes import Cause, has_cause
from ..._model.kube.objects import full_name, is_ours, is_ready, name_of
from ..._model.kube.pod_trouble import one_line, ran_out_of_memory, trouble_of
from ..._model.metrics import scrape
from ..._model.node.evidence import EvidenceRequest, HostEvidence
from ..._model.node.gpus import add_remedies
from ..._model.records.fleet_record import FleetRecord
from ..._plan import plan
from ..checks.remedies import RUN_SITE, RUN_VERIFY
from ..model import ContainerTest, Evidence, Gap
from . import amd_devices, excerpt, exporter_page
from .access import AUDITOR_HAS_IT, IS_EXEC_IN_PLUGIN, IS_ROOT, REACHES_KUBELET, Access

NOT_ASKED = Gap("skipped", "it was not asked")
NO_NVIDIA_SMI = Gap("skipped", "the device plugin's pod has no nvidia-smi")
# A shell's exit statuses for a program that cannot be run.
NO_SUCH_PROGRAM = (126, 127)
IN_CONTAINERD = re.compile(r"containerd://([0-9a-f]{64})")


def _plugin_pod(evidence: Evidence) -> Json | None:
    """The pod in which nvidia-smi is tried."""
    pod = next(filter(is_ready, evidence.serving("plugin")), None)
    return None if not pod or dra.runs_plugin(pod) else pod


def _our_plugins_container(evidence: Evidence) -> str | None:
    """containerd's id of it. Only the API server may let us into another's pod."""
    pod = _plugin_pod(evidence)
    if not pod or not is_ours(pod):
        return None
    ids = {state["name"]: state.get("containerID", "") for state in pod["status"].get("containerStatuses", [])}
    found = IN_CONTAINERD.fullmatch(ids.get(owners.serving_container(pod)["name"], ""))
    return found[1] if found else None


class Reader:
    """Reads each node's agent, exporter and device plugin. `Stores` adds what Prometheus holds."""

    def __init__(self, client: Client, fleet: Fleet, record: FleetRecord, access: Access) -> None:
        self.client = client
        self.fleet = fleet
        self.access = access
        self.recorded_owners = {name: pool["owners"] for name, pool in record.get("pools", {}).items()}

    def _request(self, evidence: Evidence) -> EvidenceRequest:
        pool, settings = evidence.pool, self.fleet.verification
        recorded = self.recorded_owners.get(pool.name)
        return {
            "timeout": settings.nvml_timeout,
            "wish": plan.desired_partition(pool, recorded) if recorded else None,
            # Without a description, the node tells.
            "vendor": pool.vendor if self.fleet.pools or evidence.is_amd else None,
            "cache": cache.wanted(pool.cache),
            "measure_cache": settings.throughput,
            "own_gpus": self.fleet.own_gpus,
            "plugin_container": _our_plugins_container(evidence),
        }

    def _agent_failed(self, error: FleetError) -> Gap:
        cost = "NVML and the kubelet's allocations were not read"
        if refusal := self.access.refusal(error, "use pods/exec", cost, IS_ROOT):
            return refusal
        is_from_exec = isinstance(error, (pod_exec.NotStarted, pod_exec.OutcomeUnknown))
        timed_out = is_from_exec and has_cause(error, Cause.NO_ANSWER, Cause.NO_CONNECTION)
        return Gap("unknown", f"the node agent gave no answer: {error}", RUN_SITE, timed_out)

    def _host(self, evidence: Evidence) -> HostEvidence | Gap:
        unread = f"{evidence.tool} was not read"
        if not self.fleet.agent:
            return Gap("skipped", f"{unread}, since the node agent is disabled")
        pod = next((pod for pod in evidence.pods if is_ours(pod, "node-agent")), None)
        is_expected = self.fleet.pools and self.recorded_owners
        if not pod and not is_expected:
            return Gap("skipped", f"{unread}, since the node agent is not installed")
        if not pod or not is_ready(pod):
            return Gap("unknown", f"no node agent runs here, so {unread}", RUN_SITE)
        request = self._request(evidence)
        try:
            answer = agent.ask(self.client, pod, "evidence", request, request["timeout"] + 30)
        except agent.NoPython as error:
            return Gap("skipped", f"{unread}, since {error}")
        except FleetError as error:
            return self._agent_failed(error)
        add_remedies(answer["nvml"])
        return answer

    def _container(self, evidence: Evidence) -> ContainerTest | Gap:
        if evidence.is_amd:
            return NOT_ASKED
        pod = _plugin_pod(evidence)
        if not pod or not evidence.gpus or any(gpu["error"] for gpu in evidence.gpus):
            return Gap("skipped", "it needs a device plugin's pod, and a host whose GPUs all answer")
        if evidence.answer and evidence.answer.get("plugin_sees_gpus"):
            return {"error": None}
        seconds = self.fleet.verification.nvml_timeout
        try:
            container = owners.serving_container(pod)["name"]
            finished = pod_exec.read(self.client, pod, ["nvidia-smi", "-L"], seconds=seconds, container=container)
        except FleetError as error:
            if has_cause(error, Cause.NO_PROGRAM):
                return NO_NVIDIA_SMI
            permission = "use pods/exec on the device plugin"
            refusal = self.access.refusal(error, permission, "nvidia-smi was not run there", IS_EXEC_IN_PLUGIN)
            return refusal or Gap("unknown", f"nvidia-smi could not be run in {full_name(pod)}: {error}", RUN_VERIFY)
        if finished.status in NO_SUCH_PROGRAM:
            return NO_NVIDIA_SMI
        if not finished.status:
            return {"error": None}
        output = (finished.stdout + finished.stderr).decode(errors="replace")
        return {"error": one_line(output) or "nothing"}

    def _scrape(self, evidence: Evidence) -> scrape.Scrape | Gap:
        exporters = evidence.exporters
        on_aks = owners.has_aks_exporter(evidence.node)
        if len(exporters) > 1:
            reason = f"{len(exporters)} exporters run here: {listed(map(full_name, exporters))}"
            return Gap("fail", reason, "Remove all but one.")
        if exporters:
            page = self._scrape_pod(evidence, exporters[0])
            return self._with_activity_from_aks(evidence, page) if on_aks and not isinstance(page, Gap) else page
        if on_aks:
            return self._scrape_aks(evidence)
        missing = "AMD metrics exporter" if evidence.is_amd else "dcgm-exporter"
        remedy = "Run the site playbook, or let the externally managed exporter tolerate the node's taints."
        return Gap("fail", f"no {missing} runs here", remedy)

    def _scrape_pod(self, evidence: Evidence, pod: Json) -> scrape.Scrape | Gap:
        if trouble := trouble_of(pod, []):
            remedy = "Raise its memory limit to at least 1Gi." if ran_out_of_memory(pod) else "Read its log."
            return Gap("fail", f"the exporter {full_name(pod)} does not run: {trouble}", remedy)
        try:
            page = exporter_page.of_pod(self.client, pod)
        except FleetError as error:
            return self._unanswered(evidence, error, full_name(pod), "get pods/proxy", AUDITOR_HAS_IT)
        return replace(page, devices=amd_devices.aligned(evidence, page.devices))

    def _scrape_aks(self, evidence: Evidence) -> scrape.Scrape | Gap:
        try:
            return exporter_page.of_aks(self.client, evidence.name)
        except FleetError as error:
            return self._unanswered(evidence, error, "of AKS", "get nodes/proxy", REACHES_KUBELET)

    def _with_activity_from_aks(self, evidence: Evidence, page: scrape.Scrape) -> scrape.Scrape:
        """The page, with each slice's utilisation. That is a profiling counter, and AKS's exporter has those."""
        if all(series.load is not None for series in page.devices.values()):
            return page
        try:
            return exporter_page.with_activity(page, exporter_page.of_aks(self.client, evidence.name))
        except FleetError as error:
            self.access.refusal(error, "get nodes/proxy", "AKS's exporter was not read", REACHES_KUBELET)
            return page

    def _unanswered(self, evidence: Evidence, error: FleetError, name: str, permission: str, remedy: str) -> Gap:
        if refusal := self.access.refusal(error, permission, "the exporters were not read", remedy):
            return refusal
        if isinstance(error, ApiError) and error.status == HTTPStatus.UNAUTHORIZED:
            return Gap("skipped", f"the exporter {name} asks for a login, which the API server's proxy cannot pass on")
        reason = f"the exporter {name} does not answer: {error}"
        if has_cause(error, Cause.NO_ANSWER):
            return Gap("unknown", reason, "Read its log.", timed_out=isinstance(evidence.host, Gap))
        return Gap("fail", reason, "Read its log.")

    def _pods(self, names: Collection[str]) -> dict[str, list[Json]]:
        if len(names) <= CONCURRENCY:
            found = concurrently(lambda name: list(map(excerpt.of_pod, self.client.pods_on(name))), names)
            return dict(zip(names, found, strict=True))
        pods = defaultdict(list)
        for pod in self.client.each(PODS, fields=UNFINISHED):
            if pod["spec"].get("nodeName") in names:
                pods[pod["spec"]["nodeName"]].append(excerpt.of_pod(pod))
        return pods

    def _dra(self, pods: dict[str, list[Json]]) -> Mapping[str, NodeDra | Gap]:
        """By node, for those whose pods show a sign of DRA. Other clusters pay no request."""
        names = [name for name in pods if any(dra.runs_plugin(pod) or pod_claims.has_any(pod) for pod in pods[name])]
        if not names:
            return {}
        try:
            slices = dra_objects.slices(self.client, names[0] if len(names) == 1 else None)
            return dra.by_node({name: pods[name] for name in names}, slices, dra_objects.claims(self.client))
        except FleetError as error:
            permission = "list resourceslices and resourceclaims"
            refusal = self.access.refusal(error, permission, "claims were not checked", AUDITOR_HAS_IT)
            gap = refusal or Gap("unknown", f"the claims and slices could not be read: {error}", RUN_VERIFY)
            return dict.fromkeys(names, gap)

    def _read(self, pool: Pool, node: Json, pods: list[Json], by_dra: NodeDra | Gap | None) -> Evidence:
        evidence = Evidence(
            pool=pool,
            node=node,
            pods=pods,
            host=NOT_ASKED,
            scrape=NOT_ASKED,
            stored=NOT_ASKED,
            container=NOT_ASKED,
            own_plugin=any(is_ours(pod, "device-plugin") for pod in pods),
            time=time.time(),
            dra=by_dra,
        )
        if not is_ready(node):
            return evidence
        evidence = replace(evidence, host=self._host(evidence))
        if isinstance(evidence.host, Gap) and evidence.host.timed_out:
            # A silent node costs one time-out.
            return replace(evidence, scrape=evidence.host)
        return replace(evidence, scrape=self._scrape(evidence), container=self._container(evidence))

    def nodes(self, pools: dict[str, Pool]) -> list[Evidence]:
        """One reading of each node in `pools`, which is by node. One that has left the cluster is left out."""
        pods = self._pods(pools)
        only = f"metadata.name={next(iter(pools))}" if len(pools) == 1 else ""
        nodes = [excerpt.of_node(node) for node in self.client.each(NODES, fields=only) if name_of(node) in pools]
        by_dra = self._dra(pods)

        def read(node: Json) -> Evidence:
            name = name_of(node)
            return self._read(pools[name], node, pods[name], by_dra.get(name))

        return on_nodes(read, nodes)
