"""The collection's two namespaces. Deleting one takes all that is in it."""

from __future__ import annotations

from .._common import MONITORING_NAMESPACE, SYSTEM_NAMESPACE, FleetError, Json, concurrently, listed
from .._kube import apply
from .._kube.client import Client
from .._kube.documents import title
from .._kube.objects import is_leaving, is_ours, labels_of
from . import objects
from .nodes import Outcome

PASSING_KINDS = ("Event", "PodMetrics")


def _content(client: Client, namespace: str) -> list[Json]:
    versions = ["v1", *(group["preferredVersion"]["groupVersion"] for group in client.request("GET", "/apis")["groups"])]

    def of_group(version: str) -> list[Json]:
        try:
            kinds = [entry["kind"] for entry in client.resources(version) if entry["namespaced"] and {"list", "delete"} <= set(entry["verbs"])]
        except FleetError:
            # An aggregated API that is down stores nothing in this cluster.
            return []
        return [item for kind in kinds if kind not in PASSING_KINDS for item in client.all_of(version, kind, namespace)]

    return [item for found in concurrently(of_group, versions) for item in found]


def _unlabel(client: Client, namespace: Json, check_mode: bool) -> list[str]:
    """Applying nothing takes away the fields that only we have set."""
    bare = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace["metadata"]["name"]}}
    keys = sorted(set(labels_of(namespace)) - set(labels_of(apply.send(client, bare, dry_run=True))))
    if keys and not check_mode:
        apply.send(client, bare)
    return [f"the label {key} of {title(namespace)}" for key in keys]


def release(client: Client, going: list[Json], staying: list[Json], check_mode: bool) -> tuple[list[Json], Outcome]:
    """Those that may be deleted. One that someone else made loses our label."""
    removable, outcome = [], Outcome()
    for name in (MONITORING_NAMESPACE, SYSTEM_NAMESPACE):
        namespace = client.get(f"/api/v1/namespaces/{name}")
        if not namespace or is_leaving(namespace) or any(item["metadata"].get("namespace") == name for item in staying):
            continue
        if not is_ours(namespace):
            outcome.removed += _unlabel(client, namespace, check_mode)
        elif strangers := objects.strangers(_content(client, name), set(map(title, going))):
            outcome.warnings.append(f"The namespace {name} stays, since it holds {listed(strangers)}.")
        else:
            removable.append(namespace)
    return removable, outcome
