"""Emptying a node: waiting for its jobs, and evicting what may be evicted."""

from __future__ import annotations

from collections.abc import Callable, Collection

from .._base.errors import FleetError
from .._base.polling import attempts
from .._base.text import listed
from .._base.types import Json
from .._clients.kube import agent
from .._clients.kube.client import ApiError, Client, pod_path
from .._model import owners
from .._model.kube.causes import Cause
from .._model.kube.objects import (
    controller_of,
    full_name,
    holds_gpu,
    is_leaving,
    is_ours,
    is_ready,
    matches_selector,
    name_of,
)
from . import quotas

NODE_BOUND = ("DaemonSet", "Node")
QUOTA_REMEDY = "raise the quota, or scale the workload down"
# As the kernel cuts their names.
DAEMONS = (
    "nvidia-persiste",
    "nv-fabricmanage",
    "nv-hostengine",
    "nvidia-imex",
    "dcgm-exporter",
    "nvidia-device-p",
    "gpuagent",
)


def is_node_bound(pod: Json) -> bool:
    return controller_of(pod).get("kind") in NODE_BOUND


def at_stake(pods: list[Json], scope: str) -> list[Json]:
    """The pods that must leave. With the scope `gpu`, only those that hold a GPU."""
    return [pod for pod in pods if holds_gpu(pod) or (scope == "all" and not is_node_bound(pod))]


def is_job(pod: Json) -> bool:
    """A pod whose eviction loses work: it holds a GPU, or nothing would make it again."""
    return holds_gpu(pod) or not controller_of(pod)


def budgets_of(pod: Json, budgets: list[Json]) -> list[str]:
    nearby = (budget for budget in budgets if budget["metadata"]["namespace"] == pod["metadata"]["namespace"])
    return [
        full_name(budget)
        for budget in nearby
        if budget["spec"].get("selector") is not None and matches_selector(pod, budget["spec"]["selector"])
    ]


def read_budgets(client: Client) -> list[Json]:
    return client.all_of("policy/v1", "PodDisruptionBudget")


def identity(holder: Json) -> str:
    return str(holder["pod_uid"] or holder["name"])


def _gpu_processes(client: Client, helper: Json, pods: list[Json], bystanders: Collection[str]) -> list[Json]:
    nvml = agent.ask(client, helper, "gpus", {"timeout": 20})
    lists = [device["processes"] for gpu in nvml["gpus"] for device in (gpu, *gpu["mig_devices"])]
    processes = [process for found in lists for process in found or []]
    if nvml["error"] or None in lists:
        # A job outlives a broken NVML. Whatever has a GPU open then counts, but for what holds one at all times.
        serving = {pod["metadata"]["uid"] for pod in pods if is_ours(pod) or owners.part_of(pod)}
        holders = agent.ask(client, helper, "holders")["holders"]
        processes += [
            holder
            for holder in holders
            if identity(holder) not in (*serving, *bystanders) and holder["name"] not in DAEMONS
        ]
    return list({process["pid"]: process for process in processes}.values())


class Occupants:
    """What is on a node at one moment.

    `bystanders` had a GPU open when the node was known to run no job, as a monitoring agent does.
    `pods` are the node's unfinished ones, for a caller that has read them.
    `ended` names the pods that an earlier step would have ended, were this not check mode.
    """

    def __init__(
        self,
        client: Client,
        node: str,
        scope: str,
        has_agent: bool,
        bystanders: Collection[str],
        pods: list[Json] | None = None,
        ask_agent: bool = True,
        ended: Collection[str] = (),
    ) -> None:
        self.client = client
        pods = client.pods_on(node) if pods is None else pods
        helper = next((pod for pod in pods if is_ours(pod, "node-agent") and is_ready(pod)), None)
        processes = []
        if ask_agent and helper and not agent.lacks_python(helper):
            processes = _gpu_processes(client, helper, pods, bystanders)
        # A pod can reach a GPU without asking for one.
        using = {process["pod_uid"] for process in processes}
        asking = at_stake(pods, scope)
        staying = [pod for pod in pods if full_name(pod) not in ended]
        self.pods = [pod for pod in staying if pod in asking or pod["metadata"]["uid"] in using]
        self.jobs = [pod for pod in self.pods if is_job(pod) or pod["metadata"]["uid"] in using]
        known = {pod["metadata"]["uid"] for pod in pods}
        self.processes = [
            f"{process['name']} ({process['pid']})" for process in processes if process["pod_uid"] not in known
        ]
        self.immovable = [f"the process {process}" for process in self.processes]
        self.immovable += [f"{full_name(pod)}, which is bound to the node" for pod in self.pods if is_node_bound(pod)]
        self.immovable += ["what its agent, which is down, cannot list"] if has_agent and not helper else []

    def blockers(self, evict: bool) -> list[str]:
        """What this run will not remove."""
        movable_jobs = [] if evict else [full_name(pod) for pod in self.jobs if not is_node_bound(pod)]
        shut_out = quotas.shut_out(self.client, self.to_evict(evict))
        stranded = [f"{pod}, which could not come back: {why} ({QUOTA_REMEDY})" for pod, why in shut_out.items()]
        return movable_jobs + stranded + self.immovable

    def to_evict(self, evict_jobs: bool) -> list[Json]:
        movable = (pod for pod in self.pods if not is_node_bound(pod) and not is_leaving(pod))
        return [pod for pod in movable if evict_jobs or pod not in self.jobs]


class NoRight(FleetError):
    """The account lacks a right, which says nothing of the pod."""


def check_replacement(client: Client, pod: Json) -> None:
    """An admission policy that is newer than the pod may refuse its successor."""
    metadata = {key: pod["metadata"][key] for key in ("labels", "annotations") if key in pod["metadata"]}
    spec = {
        key: value
        for key, value in pod["spec"].items()
        if key not in ("nodeName", "ephemeralContainers", "priority", "preemptionPolicy", "overhead")
    }
    successor = {"metadata": {**metadata, "generateName": f"{name_of(pod)[:50].rstrip('-.')}-"}, "spec": spec}
    try:
        client.request("POST", pod_path(pod).rpartition("/")[0], successor, dryRun="All")
    except ApiError as error:
        if Cause.NO_RIGHT in error.causes:
            raise NoRight(f"{full_name(pod)} was not evicted, since its replacement cannot be tried: {error}") from None
        if Cause.QUOTA_FULL not in error.causes:
            raise FleetError(
                f"{full_name(pod)} was not evicted, since its replacement would be refused: {error}"
            ) from None
        # The pod itself still counts against its quota, so the server's answer alone says nothing.
        if why := quotas.shut_out(client, [pod]).get(full_name(pod)):
            raise FleetError(
                f"{full_name(pod)} was not evicted, since it could not come back: {why} ({QUOTA_REMEDY})."
            ) from None


def _evict(client: Client, pod: Json, dry_run: bool = False) -> ApiError | None:
    """The refusal, if there is one."""
    options = {"preconditions": {"uid": pod["metadata"]["uid"]}}
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name_of(pod)},
        "deleteOptions": options,
    }
    try:
        client.request("POST", f"{pod_path(pod)}/eviction", eviction, tries=1, dryRun="All" if dry_run else None)
    except ApiError as error:
        if Cause.NO_RIGHT in error.causes:
            raise NoRight(f"{full_name(pod)} was not evicted: {error}") from None
        if error.status in (401, 403):
            raise
        return error
    return None


def _has_gone(refusal: ApiError) -> bool:
    return refusal.status in (404, 409)


def _why_it_stays(pod: Json, refusal: ApiError | None, budgets: list[Json]) -> str:
    if not refusal:
        return f"{full_name(pod)} (it has not ended)"
    if guards := budgets_of(pod, budgets):
        return f"{full_name(pod)} (held by the disruption budget {listed(guards)})"
    return f"{full_name(pod)} ({refusal})"


def rehearse(client: Client, node: str, present: Occupants, evict_jobs: bool) -> list[str]:
    """`evict_all` as a dry run. An account that may only read gets the list, and no word on the refusals."""
    pods = present.to_evict(evict_jobs)
    try:
        for pod in filter(controller_of, pods):
            check_replacement(client, pod)
        refusals = [(pod, _evict(client, pod, dry_run=True)) for pod in pods]
    except NoRight:
        refusals = []
    if staying := [(pod, refusal) for pod, refusal in refusals if refusal and not _has_gone(refusal)]:
        budgets = read_budgets(client)
        remaining = listed(_why_it_stays(pod, refusal, budgets) for pod, refusal in staying)
        raise FleetError(f"{node} would not be emptied: {remaining}. Make room for it.")
    return sorted(map(full_name, pods))


def evict_all(
    client: Client,
    node: str,
    look: Callable[[], Occupants],
    note: Callable[[list[str]], None],
    evict_jobs: bool,
    seconds: float,
) -> None:
    """`look` comes before each round, and may raise to end it. `note` is told of the pods that a round evicted."""
    tried: set[str] = set()
    refusals: dict[str, ApiError | None] = {}
    for __ in attempts(seconds, 2):
        present = look()
        if not present.pods and not present.immovable:
            return
        pods = present.to_evict(evict_jobs)
        for pod in filter(controller_of, pods):
            if full_name(pod) not in tried:
                check_replacement(client, pod)
                tried.add(full_name(pod))
        refusals = {}
        try:
            for pod in pods:
                refusals[full_name(pod)] = _evict(client, pod)
        finally:
            if evicted := [name for name, refusal in refusals.items() if not refusal]:
                note(evicted)
    budgets = read_budgets(client)
    remaining = [_why_it_stays(pod, refusals.get(full_name(pod)), budgets) for pod in present.pods]
    raise FleetError(
        f"{node} is not empty after {seconds:.0f} s: {listed([*remaining, *present.immovable])}. Make room for it, or"
        " raise the drain timeout."
    )
