"""Starting pods with a CUDA load, and always removing them."""

from __future__ import annotations

import re
import secrets
import time
from datetime import datetime
from functools import cached_property
from typing import Self

from ..._base.polling import attempts
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube import dra
from ..._clients.kube.client import ApiError, Client, selecting
from ..._description.description import Fleet
from ..._description.monitoring import AMD_PROBE
from ..._model import owners
from ..._model.kube.causes import Cause
from ..._model.kube.objects import STATE_TAINTS, annotations_of, is_ours, name_of, taints_of, toleration
from ..._model.names import APP, OURS, PROBE_PREFIX
from ..._model.records import maintenance_record
from ..model import Evidence
from . import claims, load_container

LABELS = {**OURS, APP: "probe"}
CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"
EXPIRY = "gpufleet/expires"
# OpenShift gives each namespace a range of user ids, as FIRST/COUNT or FIRST-LAST.
USER_IDS = "openshift.io/sa.scc.uid-range"
UNPRIVILEGED = {"runAsNonRoot": True, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}}
CORDON = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"}
NO_AMD_PROBE = f"no image with a load for AMD's GPUs is named in gpufleet_images.{AMD_PROBE}"


def can_probe(evidence: Evidence, fleet: Fleet) -> bool:
    return not evidence.is_amd or AMD_PROBE in fleet.images


def unprivileged(evidence: Evidence) -> Json:
    group = evidence.answer["driver"].get("device_group") if evidence.answer else None
    return UNPRIVILEGED if group is None else {**UNPRIVILEGED, "supplementalGroups": [group]}


def _runtime_class(evidence: Evidence) -> str | None:
    """The runtime class with which the node's plugin or exporter gets its GPUs."""
    classes = (pod["spec"].get("runtimeClassName") for pod in evidence.pods if owners.part_of(pod))
    return next(filter(None, classes), None)


def spec_on(evidence: Evidence, container: Json, security: Json) -> Json:
    """The spec of a pod for this node. It goes through the scheduler: nodeName would race real pods for the GPU."""
    on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [evidence.name]}]}
    return {
        "containers": [container],
        "securityContext": security,
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "preemptionPolicy": "Never",
        "runtimeClassName": _runtime_class(evidence),
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_node]}}
        },
        "tolerations": [
            toleration(taint) for taint in taints_of(evidence.node) if not taint["key"].startswith(STATE_TAINTS)
        ],
    }


def pod_for(evidence: Evidence, fleet: Fleet, resource: str, seconds: int) -> Json:
    """The spec of a probe pod."""
    load = load_container.choose(evidence, fleet, resource)
    security = unprivileged(evidence) if load is load_container.OWN else {}
    return spec_on(evidence, load_container.container(load, fleet, resource, seconds), security)


def tolerating_our_cordon(spec: Json, node: Json) -> Json:
    """The spec, for a node that may be in our maintenance. Any other cordon keeps the pod out."""
    if not maintenance_record.read(node):
        return spec
    return {**spec, "tolerations": [*spec["tolerations"], CORDON]}


class ProbePods:
    """A context manager: it removes whatever it started. No pod lives longer than `seconds`."""

    def __init__(self, client: Client, namespace: str, seconds: int) -> None:
        self.client = client
        self.namespace = namespace
        self.seconds = seconds
        self.id = f"{PROBE_PREFIX}{secrets.token_hex(3)}"
        self.pods_path = f"/api/v1/namespaces/{namespace}/pods"
        # None until a pod needs a claim.
        self.templates_path: str | None = None
        self.tried = 0
        self.started = 0

    def __enter__(self) -> Self:
        return self

    def _metadata(self, name: str) -> Json:
        expiry = datetime.fromtimestamp(time.time() + self.seconds).astimezone().isoformat(timespec="seconds")
        return {"name": name, "labels": LABELS, "annotations": {EXPIRY: expiry}}

    def _create(self, path: str, item: Json) -> None:
        for __ in attempts(10, 0.3, waiting_for="admission to learn of the probes' PriorityClass"):
            try:
                self.client.request("POST", path, item)
                return
            except ApiError as error:
                if error.status == 409:
                    return
                # Admission reads a cache, which gets a new class a moment later.
                if Cause.NO_PRIORITY_CLASS not in error.causes:
                    raise
                refusal = error
        raise refusal

    @cached_property
    def _assigned_user(self) -> int | None:
        try:
            namespace = self.client.get(f"/api/v1/namespaces/{self.namespace}")
        except ApiError as error:
            if error.status != 403:
                raise
            return None
        first = re.match(r"[0-9]+", annotations_of(namespace).get(USER_IDS, "")) if namespace else None
        return int(first[0]) if first else None

    def with_allowed_user(self, spec: Json) -> Json:
        """The spec with a user of the namespace's range of ids, if it has one. Any other would be refused."""
        security = spec.get("securityContext", {})
        if "runAsUser" not in security or not self._assigned_user:
            return spec
        return {**spec, "securityContext": {**security, "runAsUser": self._assigned_user}}

    def _claiming(self, spec: Json, pod_name: str) -> Json:
        version = dra.version(self.client)
        self.templates_path = self.client.path(version, "ResourceClaimTemplate", self.namespace)
        spec, templates = claims.with_claims(spec, pod_name, version)
        for name, template in templates.items():
            self._create(self.templates_path, {"metadata": self._metadata(name), "spec": template})
        return spec

    def start(self, spec: Json) -> str:
        spec = self.with_allowed_user(spec)
        name = f"{self.id}-{self.tried}"
        self.tried += 1
        # Below -10, the cluster autoscaler adds no node for it.
        self._create(CLASSES, {"metadata": self._metadata(self.id), "value": -100, "preemptionPolicy": "Never"})
        if claims.classes_of(spec):
            spec = self._claiming(spec, name)
        spec = {**spec, "priorityClassName": self.id, "activeDeadlineSeconds": self.seconds}
        self._create(self.pods_path, {"metadata": self._metadata(name), "spec": spec})
        self.started += 1
        return name

    def get(self, name: str) -> Json | None:
        return self.client.get(f"{self.pods_path}/{name}")

    def _leftovers(self, path: str) -> list[str]:
        """This run's objects, and those of a run that was killed."""
        now = datetime.now().astimezone()
        items = filter(is_ours, self.client.each(path, selecting(LABELS)))
        return [
            f"{path}/{name_of(item)}"
            for item in items
            if name_of(item).startswith(self.id)
            or datetime.fromisoformat(item["metadata"]["annotations"][EXPIRY]) < now
        ]

    def __exit__(self, *__: object) -> None:
        if not self.tried:
            return
        try:
            paths = filter(None, (self.pods_path, CLASSES, self.templates_path))
            concurrently(self.client.delete, [item for path in paths for item in self._leftovers(path)])
            for _attempt in attempts(20, 0.5, waiting_for="the probe pods to be removed"):
                if not self._leftovers(self.pods_path):
                    break
        except ApiError as error:
            # An account that may not make a probe has none to remove.
            if error.status != 403 or self.started:
                raise
