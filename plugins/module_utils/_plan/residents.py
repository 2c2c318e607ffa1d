"""The pods that a change of nodes' labels or taints could affect."""

from __future__ import annotations

from collections.abc import Collection

from .._base.text import listed
from .._base.types import Json
from .._clients.kube import dra
from .._clients.kube.client import PODS, UNFINISHED, Client
from .._model import allocators
from .._model.kube import impact, pod_claims
from .._model.kube.objects import OWN_GPUS, annotations_of

PLACEMENT_FIELDS = (
    "nodeSelector",
    "affinity",
    "tolerations",
    "resourceClaims",
    "schedulerName",
    "terminationGracePeriodSeconds",
)


def _slim(pod: Json) -> Json:
    """The pod with only what placement reads, since the pods of a thousand nodes are held at once."""
    spec = {key: pod["spec"][key] for key in PLACEMENT_FIELDS if key in pod["spec"]}
    for kind in ("containers", "initContainers"):
        spec[kind] = [
            {key: entry[key] for key in ("resources", "restartPolicy") if key in entry}
            for entry in pod["spec"].get(kind, [])
        ]
    annotations = {key: text for key, text in annotations_of(pod).items() if key in allocators.ANNOTATIONS}
    noted = {key: pod[key] for key in (OWN_GPUS, pod_claims.SUMMARY) if key in pod}
    return {"metadata": {**pod["metadata"], "annotations": annotations}, "spec": spec, **noted}


def read_residents(client: Client, names: Collection[str]) -> tuple[dict[str, list[Json]], dict[str, Json]]:
    """The pods that a change of these nodes could affect, by node, and the templates of their DaemonSets."""
    pods: dict[str, list[Json]] = {name: [] for name in names}
    if not names:
        return pods, {}
    only = f",spec.nodeName={next(iter(names))}" if len(names) == 1 else ""
    for pod in client.each(PODS, fields=UNFINISHED + only):
        if pod["spec"].get("nodeName") in pods and impact.is_exposed(pod):
            pods[pod["spec"]["nodeName"]].append(_slim(dra.with_claims(client, pod)))
    has_daemons = any(impact.is_daemon(pod) for residents in pods.values() for pod in residents)
    if not has_daemons:
        return pods, {}
    return pods, impact.templates_of(client.each("/apis/apps/v1/daemonsets"))


def stranding_warning(pool: str, pods: Collection[str]) -> list[str]:
    if not pods:
        return []
    cause = "do not tolerate the new taints, or select a label that changes"
    return [
        f"Pool {pool}: these pods {cause}, and cannot be scheduled again after a restart: {listed(sorted(pods), 10)}."
    ]
