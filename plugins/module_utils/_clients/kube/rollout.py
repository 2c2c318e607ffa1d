"""Waiting for workloads, and saying why one is stuck."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import dataclass, field

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.syntax import taint_text
from ..._base.text import listed
from ..._base.types import Json
from ..._model.acceptance.gate import waits_at_gate
from ..._model.kube.documents import title
from ..._model.kube.objects import (
    annotations_of,
    condition,
    controller_of,
    is_leaving,
    is_ready,
    labels_of,
    name_of,
    repelling_taints,
    selects_node,
)
from ..._model.kube.pod_trouble import last_seen, one_line, trouble_of
from .client import METADATA, NODES, Client, selecting

# The kubelet's first retry comes after 10 s. A failure that outlasts it is not transient.
PATIENCE = 15
# A container with no probe is Ready from its start until the kubelet notices that it has crashed.
STEADY_LOOKS = 2
REVISION = "controller-revision-hash"


@dataclass
class Progress:
    """How far a roll-out is. Each place is a node of a DaemonSet, or a pod of another workload."""

    ready: int = 0
    starting: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)
    troubles: dict[str, str] = field(default_factory=dict)

    @property
    def is_complete(self) -> bool:
        return not (self.starting or self.outdated or self.troubles)

    def count(self) -> str:
        lacking = {*self.starting, *self.outdated, *self.troubles}
        ready = f"{self.ready} of {self.ready + len(lacking)} ready"
        return f"{ready} ({self.explain()})" if self.troubles else ready

    def explain(self) -> str:
        if not self.troubles:
            return f"still waiting for {listed(self.starting + self.outdated)}"
        place, trouble = next(iter(self.troubles.items()))
        others = f" and {len(self.troubles) - 1} more" if len(self.troubles) > 1 else ""
        return f"{place}{others}: {trouble}"


def _children(client: Client, workload: Json, api_version: str, kind: str) -> list[Json]:
    labels = selecting(workload["spec"]["selector"].get("matchLabels", {}))
    return client.all_of(api_version, kind, workload["metadata"]["namespace"], labels)


def _owned(items: list[Json], owner: Json) -> list[Json]:
    return [item for item in items if controller_of(item).get("uid") == owner["metadata"]["uid"]]


def daemon_pods(client: Client, workload: Json) -> list[tuple[Json, bool]]:
    """Each pod, and whether it is of the newest template."""
    revisions = _owned(_children(client, workload, "apps/v1", "ControllerRevision"), workload)
    newest = labels_of(max(revisions, key=lambda revision: revision["revision"], default={})).get(REVISION)
    return [
        (pod, labels_of(pod).get(REVISION) == newest)
        for pod in _owned(_children(client, workload, "v1", "Pod"), workload)
    ]


def _refusal_to_create(owner: Json, events: list[Json]) -> str | None:
    refusals = [
        event
        for event in events
        if event["involvedObject"].get("uid") == owner["metadata"]["uid"] and event.get("reason") == "FailedCreate"
    ]
    return one_line(last_seen(refusals)["message"], 500) if refusals else None


def _note(progress: Progress, place: str, trouble: str | None) -> None:
    if trouble:
        progress.troubles[place] = trouble
    else:
        progress.starting.append(place)


def _place(daemon_pod: Json) -> str | None:
    """The pod's node. One that is not scheduled yet names its node in its affinity."""
    affinity = daemon_pod["spec"].get("affinity", {}).get("nodeAffinity", {})
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {})
    named = (
        entry["values"][0] for term in required.get("nodeSelectorTerms", []) for entry in term.get("matchFields", [])
    )
    return daemon_pod["spec"].get("nodeName") or next(named, None)


def is_updated(daemon_set: Json) -> bool:
    """By its controller's counts, every pod is of the newest template, and ready."""
    status = daemon_set.get("status", {})
    counts = {
        status.get(key, 0)
        for key in ("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberReady")
    }
    return (
        status.get("observedGeneration") == daemon_set["metadata"]["generation"]
        and len(counts) == 1
        and not status.get("numberMisscheduled")
    )


def _is_done(client: Client, daemon_set: Json) -> bool:
    """This spares a list of the pods. The nodes are counted, since the controller may not have seen a new label yet."""
    spec = daemon_set["spec"]["template"]["spec"]
    nodes = client.each(NODES, selecting(spec.get("nodeSelector", {})), accept=METADATA)
    if not is_updated(daemon_set):
        return False
    return bool(sum(selects_node(spec, node) for node in nodes) == daemon_set["status"].get("numberReady", 0))


def _daemon_set_progress(client: Client, workload: Json, events: list[Json]) -> Progress:
    spec = workload["spec"]["template"]["spec"]
    selected = [
        node
        for node in client.each(NODES, selecting(spec.get("nodeSelector", {})))
        if is_ready(node) and selects_node(spec, node)
    ]
    nodes = [node for node in selected if not repelling_taints(spec, node)]
    if selected and not nodes:
        taint = taint_text(repelling_taints(spec, selected[0])[0])
        raise FleetError(
            f"{title(workload)} runs on no node: it does not tolerate {taint} on {name_of(selected[0])}. "
            "Add the toleration."
        )
    pods = {}
    for pod, current in daemon_pods(client, workload):
        pods[_place(pod)] = (pod, current)
    progress = Progress()
    for name in map(name_of, nodes):
        pod, current = pods.get(name, ({}, False))
        if not pod or is_leaving(pod):
            _note(progress, name, None if pod else _refusal_to_create(workload, events))
        elif not current:
            if workload["spec"]["updateStrategy"]["type"] != "OnDelete":
                progress.outdated.append(name)
        elif is_ready(pod):
            progress.ready += 1
        # A pod that the gate holds may never start, and that is no fault of the roll-out.
        elif not waits_at_gate(pod):
            _note(progress, name, trouble_of(pod, events))
    return progress


def _replicas_progress(client: Client, workload: Json, events: list[Json]) -> Progress:
    status, wanted = workload["status"], workload["spec"]["replicas"]
    if all(status.get(count, 0) == wanted for count in ("replicas", "updatedReplicas", "availableReplicas")):
        return Progress(ready=wanted)
    pods = _children(client, workload, "v1", "Pod")
    if workload["kind"] == "Deployment":
        key = "deployment.kubernetes.io/revision"
        sets = _owned(_children(client, workload, "apps/v1", "ReplicaSet"), workload)
        pods = [
            pod
            for owner in sets
            if annotations_of(owner).get(key) == annotations_of(workload).get(key)
            for pod in _owned(pods, owner)
        ]
        refusal = condition(workload, "ReplicaFailure").get("message")
    else:
        pods = [pod for pod in _owned(pods, workload) if labels_of(pod).get(REVISION) == status.get("updateRevision")]
        refusal = None if pods else _refusal_to_create(workload, events)
    troubles = {name_of(pod): trouble for pod in pods if not is_ready(pod) and (trouble := trouble_of(pod, events))}
    if refusal:
        troubles["its pods"] = one_line(refusal, 500)
    return Progress(troubles=troubles, starting=[] if troubles else ["its pods"])


def _progress(client: Client, item: Json) -> Progress:
    workload = client.request("GET", client.path_of(item))
    if workload.get("status", {}).get("observedGeneration", 0) < workload["metadata"]["generation"]:
        return Progress(starting=["its controller"])
    if item["kind"] == "DaemonSet" and _is_done(client, workload):
        return Progress(ready=workload["status"].get("numberReady", 0))
    events = client.all_of("v1", "Event", item["metadata"]["namespace"])
    if item["kind"] == "DaemonSet":
        return _daemon_set_progress(client, workload, events)
    return _replicas_progress(client, workload, events)


def _has_probes(workload: Json) -> bool:
    return all("readinessProbe" in container for container in workload["spec"]["template"]["spec"]["containers"])


def wait(client: Client, workloads: list[Json], seconds: float) -> list[str]:
    """Returns warnings: a DaemonSet that fails on some nodes and runs on the rest does not stop the fleet."""
    waiting = {title(item): item for item in workloads}
    stuck_since: dict[str, float] = {}
    latest: dict[str, Progress] = {}
    steady: Counter[str] = Counter()
    warnings = []

    def give_up(name: str, verdict: str) -> None:
        progress = latest[name]
        if not progress.ready or progress.outdated:
            raise FleetError(f"{name} {verdict}: {progress.explain()}.")
        warnings.append(f"{name} is not running on {progress.explain()}.")
        del waiting[name]

    for wait in attempts(seconds, waiting_for="pods to roll out"):
        for name, item in list(waiting.items()):
            progress = latest[name] = _progress(client, item)
            if progress.is_complete:
                steady[name] += 1
                if steady[name] > 0:
                    del waiting[name]
                continue
            steady[name] = 0 if _has_probes(item) else -STEADY_LOOKS
            if progress.starting or not progress.troubles:
                stuck_since.pop(name, None)
            elif time.monotonic() - stuck_since.setdefault(name, time.monotonic()) > PATIENCE:
                give_up(name, "is stuck")
        if not waiting:
            break
        wait.update(listed((f"{name} has {latest[name].count()}" for name in waiting), 3))
    for name in [name for name in waiting if not latest[name].is_complete]:
        give_up(name, f"is not ready after {seconds:.0f} s")
    return warnings
