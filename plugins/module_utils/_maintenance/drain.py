"""Emptying a node: waiting for its jobs, and evicting what may be evicted."""

from __future__ import annotations

from collections.abc import Callable, Collection

from .._common import FleetError, Json, attempts, listed
from .._fleet import owners
from .._kube import agent
from .._kube.client import ApiError, Client, pod_path
from .._kube.objects import controller_of, full_name, is_leaving, is_ours, is_ready, matches_selector, name_of, requested_gpus

NODE_BOUND = ("DaemonSet", "Node")
# As the kernel cuts their names.
DAEMONS = ("nvidia-persiste", "nv-fabricmanage", "nv-hostengine", "nvidia-imex", "dcgm-exporter", "nvidia-device-p", "gpuagent")


def at_stake(pods: list[Json], scope: str) -> list[Json]:
    """The pods that must leave. With the scope `gpu`, only those that ask for a GPU."""
    return [pod for pod in pods if requested_gpus(pod) or (scope == "all" and controller_of(pod).get("kind") not in NODE_BOUND)]


def is_job(pod: Json) -> bool:
    """A pod whose eviction loses work: it holds a GPU, or nothing would make it again."""
    return bool(requested_gpus(pod)) or not controller_of(pod)


def budgets_of(pod: Json, budgets: list[Json]) -> list[str]:
    nearby = (budget for budget in budgets if budget["metadata"]["namespace"] == pod["metadata"]["namespace"])
    return [full_name(budget) for budget in nearby if budget["spec"].get("selector") is not None and matches_selector(pod, budget["spec"]["selector"])]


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
        processes += [holder for holder in holders if identity(holder) not in (*serving, *bystanders) and holder["name"] not in DAEMONS]
    return list({process["pid"]: process for process in processes}.values())


class Occupants:
    """What is on a node at one moment. `bystanders` had a GPU open when it was known to run no job, as a monitoring agent does."""

    def __init__(self, client: Client, node: str, scope: str, has_agent: bool, bystanders: Collection[str]) -> None:
        pods = client.pods_on(node)
        helper = next((pod for pod in pods if is_ours(pod, "node-agent") and is_ready(pod)), None)
        processes = _gpu_processes(client, helper, pods, bystanders) if helper and not agent.lacks_python(helper) else []
        # A pod can reach a GPU without asking for one.
        using = {process["pod_uid"] for process in processes}
        asking = at_stake(pods, scope)
        self.pods = [pod for pod in pods if pod in asking or pod["metadata"]["uid"] in using]
        self.jobs = [pod for pod in self.pods if is_job(pod) or pod["metadata"]["uid"] in using]
        known = {pod["metadata"]["uid"] for pod in pods}
        self.immovable = [f"the process {process['name']} ({process['pid']})" for process in processes if process["pod_uid"] not in known]
        self.immovable += [f"{full_name(pod)}, which is bound to the node" for pod in self.pods if controller_of(pod).get("kind") in NODE_BOUND]
        self.immovable += ["what its agent, which is down, cannot list"] if has_agent and not helper else []

    def blockers(self, evict: bool) -> list[str]:
        """What this run will not remove."""
        movable_jobs = [] if evict else [full_name(pod) for pod in self.jobs if controller_of(pod).get("kind") not in NODE_BOUND]
        return movable_jobs + self.immovable


def check_replacement(client: Client, pod: Json) -> None:
    """An admission policy that is newer than the pod may refuse its successor."""
    metadata = {key: pod["metadata"][key] for key in ("labels", "annotations") if key in pod["metadata"]}
    spec = {key: value for key, value in pod["spec"].items() if key not in ("nodeName", "ephemeralContainers", "priority", "preemptionPolicy", "overhead")}
    successor = {"metadata": {**metadata, "generateName": f"{name_of(pod)[:50].rstrip('-.')}-"}, "spec": spec}
    try:
        client.request("POST", pod_path(pod).rpartition("/")[0], successor, dryRun="All")
    except ApiError as error:
        # The pod itself still counts against its quota.
        if "exceeded quota" not in str(error):
            raise FleetError(f"{full_name(pod)} was not evicted, since its replacement would be refused: {error}") from None


def _evict(client: Client, pod: Json) -> str | None:
    """Why it was refused, if it was."""
    options = {"preconditions": {"uid": pod["metadata"]["uid"]}}
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}, "deleteOptions": options}
    try:
        client.request("POST", f"{pod_path(pod)}/eviction", eviction, tries=1)
    except ApiError as error:
        if error.status in (401, 403):
            raise
        return None if error.status in (404, 409) else str(error)
    return None


def evict_all(client: Client, node: str, look: Callable[[], Occupants], evict_jobs: bool, seconds: float) -> list[str]:
    """The pods that left. `look` comes before each round, and may raise to end it."""
    seen: set[str] = set()
    refusals: dict[str, str | None] = {}
    for __ in attempts(seconds, 2):
        present = look()
        if not present.pods and not present.immovable:
            return sorted(seen)
        movable = [pod for pod in present.pods if controller_of(pod).get("kind") not in NODE_BOUND and (evict_jobs or pod not in present.jobs)]
        for pod in movable:
            if controller_of(pod) and not is_leaving(pod) and full_name(pod) not in seen:
                check_replacement(client, pod)
        seen |= set(map(full_name, movable))
        refusals = {full_name(pod): _evict(client, pod) for pod in movable if not is_leaving(pod)}
    budgets = read_budgets(client)

    def why(pod: Json) -> str:
        refusal, guards = refusals.get(full_name(pod)), budgets_of(pod, budgets)
        return f"{full_name(pod)} ({f'held by the disruption budget {listed(guards)}' if refusal and guards else refusal or 'it has not ended'})"

    remaining = [*map(why, present.pods), *present.immovable]
    raise FleetError(f"{node} is not empty after {seconds:.0f} s: {listed(remaining)}. Make room for it, or raise the drain timeout.")
