"""What runs on a node, and which of it blocks a drain."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from .._base import clock
from .._base.errors import FleetError
from .._base.types import Json, Params
from .._clients.kube import agent, dra
from .._clients.kube.client import Client
from .._model import allocators, owners
from .._model.kube.objects import controller_of, full_name, holds_gpu, is_leaving, is_ours, is_ready, name_of
from .._model.node.gpus import Process
from .._model.records import maintenance_record
from . import quotas

# Which pods must leave: all but those that are bound to the node, or only those that hold a GPU.
DrainScope = Literal["all", "gpu"]

# How long after its deadline a pod that is being deleted counts as stuck.
STUCK_SECONDS = 60
AGENT_DOWN = "GPU processes that cannot be checked, since the node agent is down"
NODE_BOUND = ("DaemonSet", "Node")
# The services that hold a GPU at all times, with their names as the kernel cuts them.
DAEMONS = (
    "nvidia-persiste",
    "nv-fabricmanage",
    "nv-hostengine",
    "nvidia-imex",
    "dcgm-exporter",
    "nvidia-device-p",
    "gpuagent",
)


def _uid(pod: Json) -> str:
    return str(pod["metadata"]["uid"])


def is_node_bound(pod: Json) -> bool:
    return controller_of(pod).get("kind") in NODE_BOUND


def pods_to_drain(pods: list[Json], scope: DrainScope) -> list[Json]:
    return [pod for pod in pods if holds_gpu(pod) or (scope == "all" and not is_node_bound(pod))]


def is_job(pod: Json) -> bool:
    """Whether the pod's eviction loses work: it holds a GPU, or nothing would make it again."""
    return holds_gpu(pod) or not controller_of(pod)


def is_stuck(pod: Json) -> bool:
    """Whether the kubelet has killed the pod in vain, as when a process hangs in the driver. Only a reboot ends it."""
    deadline = pod["metadata"].get("deletionTimestamp")
    return bool(deadline) and clock.now() > datetime.fromisoformat(deadline).timestamp() + STUCK_SECONDS


def identity(holder: Process) -> str:
    """How the node's record names a process that has a GPU open: by its pod, if it has one."""
    return str(holder["pod_uid"] or holder["name"])


def _is_mps_server(process: Process, pods: list[Json]) -> bool:
    """Whether the node's MPS control daemon runs it. It outlives its clients, whose own pods are the jobs."""
    daemons = {_uid(pod) for pod in pods if is_node_bound(pod) and allocators.of_pod(pod) is allocators.MPS}
    return process["pod_uid"] in daemons and (process["name"] or "").startswith(allocators.MPS_PROCESS)


def _gpu_processes(client: Client, agent_pod: Json, pods: list[Json], bystanders: Collection[str]) -> list[Process]:
    nvml = agent.ask(client, agent_pod, "gpus", {"timeout": 20})
    per_device = [device["processes"] for gpu in nvml["gpus"] for device in (gpu, *gpu["mig_devices"])]
    processes: list[Process] = [process for found in per_device for process in found or []]
    if nvml["error"] or None in per_device:
        # A job outlives a broken NVML. Whatever has a GPU open then counts, but for what holds one at all times.
        gpu_stack = {_uid(pod) for pod in pods if is_ours(pod) or owners.part_of(pod)}
        harmless = {*gpu_stack, *bystanders}
        holders = agent.ask(client, agent_pod, "holders")["holders"]
        processes += [
            holder for holder in holders if identity(holder) not in harmless and holder["name"] not in DAEMONS
        ]
    return list({process["pid"]: process for process in processes if not _is_mps_server(process, pods)}.values())


@dataclass(frozen=True)
class PodChanges:
    """In check mode, what the run's earlier steps would have done to DaemonSets' pods."""

    ended: Collection[str] = ()
    started: Collection[Json] = ()

    @classmethod
    def from_options(cls, options: Params) -> PodChanges:
        return cls(options.get("ended_pods", ()), options.get("started_pods", ()))

    def applied_to(self, node: str, pods: list[Json]) -> list[Json]:
        staying = [pod for pod in pods if full_name(pod) not in self.ended]
        return staying + [pod for pod in self.started if pod["spec"]["nodeName"] == node]


NO_CHANGES = PodChanges()


class Occupants:
    """What is on a node at one moment.

    `bystanders` had a GPU open when the node was known to run no job, as a monitoring agent does.
    `pods` are the node's unfinished ones, for a caller that has read them.
    """

    # The pods that must leave, and those of them whose eviction loses work.
    pods: list[Json]
    jobs: list[Json]
    # The GPU processes outside any pod.
    processes: list[str]
    # What no eviction can remove.
    immovable: list[str]

    def __init__(
        self,
        client: Client,
        node: str,
        scope: DrainScope,
        has_agent: bool,
        bystanders: Collection[str],
        pods: list[Json] | None = None,
        ask_agent: bool = True,
        predicted: PodChanges = NO_CHANGES,
    ) -> None:
        self.client = client
        pods = client.pods_on(node) if pods is None else pods
        agent_pod = next((pod for pod in pods if is_ours(pod, "node-agent") and is_ready(pod)), None)
        processes = []
        if ask_agent and agent_pod and not agent.lacks_python(agent_pod):
            processes = _gpu_processes(client, agent_pod, pods, bystanders)

        # A pod can reach a GPU without asking for one.
        using_gpu = {process["pod_uid"] for process in processes}
        running = [dra.with_claims(client, pod) for pod in predicted.applied_to(node, pods)]
        in_scope = {*map(_uid, pods_to_drain(running, scope)), *using_gpu}
        jobs = {*map(_uid, filter(is_job, running)), *using_gpu}
        self.pods = [pod for pod in running if _uid(pod) in in_scope]
        self.jobs = [pod for pod in self.pods if _uid(pod) in jobs]

        known = set(map(_uid, pods))
        outside_pods = [process for process in processes if process["pod_uid"] not in known]
        self.processes = [f"{process['name']} ({process['pid']})" for process in outside_pods]
        self.immovable = [f"the process {process}" for process in self.processes]
        self.immovable += [f"{full_name(pod)}, which is bound to the node" for pod in self.pods if is_node_bound(pod)]
        if has_agent and not agent_pod:
            self.immovable.append(AGENT_DOWN)

    def blockers(self, evict: bool) -> list[str]:
        """What this run will not remove."""
        movable_jobs = [] if evict else [full_name(pod) for pod in self.jobs if not is_node_bound(pod)]
        shut_out = quotas.shut_out(self.client, self.to_evict(evict))
        stranded = [f"{pod}, which could not come back: {why} ({quotas.REMEDY})" for pod, why in shut_out.items()]
        return movable_jobs + stranded + self.immovable

    def to_evict(self, evict_jobs: bool) -> list[Json]:
        movable = (pod for pod in self.pods if not is_node_bound(pod) and not is_leaving(pod))
        # KAI deletes the pods on a GPU whose reservation has gone, whatever their disruption budgets say.
        if any(allocators.serving(pod) is allocators.KAI for pod in self.pods):
            movable = (pod for pod in movable if allocators.of_pod(pod) is not allocators.KAI)
        return [pod for pod in movable if evict_jobs or pod not in self.jobs]

    def without_stuck(self) -> Occupants:
        living = copy.copy(self)
        living.pods = [pod for pod in self.pods if not is_stuck(pod)]
        living.jobs = [pod for pod in self.jobs if not is_stuck(pod)]
        return living

    def only_movable(self) -> Occupants:
        """These without what no eviction can remove, for a drain that need not leave the node empty."""
        movable = self.without_stuck()
        movable.pods = [pod for pod in movable.pods if not is_node_bound(pod)]
        movable.immovable = []
        return movable


def as_far_as_known(
    client: Client, node: Json, scope: DrainScope, pods: list[Json] | None = None, predicted: PodChanges = NO_CHANGES
) -> Occupants:
    """What is on the node, by its pods alone if its agent fails. That is not enough to begin a change."""
    name, bystanders = name_of(node), maintenance_record.bystanders_of(node)
    if is_ready(node):
        with contextlib.suppress(FleetError):
            return Occupants(client, name, scope, False, bystanders, pods, predicted=predicted)
    return Occupants(client, name, scope, False, bystanders, pods, ask_agent=False, predicted=predicted)
