"""The collection's two namespaces. Deleting one takes all that is in it."""

from __future__ import annotations

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube import apply
from ..._clients.kube.client import Client
from ..._model.kube.documents import title
from ..._model.kube.objects import is_leaving, labels_of, name_of
from ..._model.names import MONITORING_NAMESPACE, SYSTEM_NAMESPACE
from ..._model.records import pod_security
from ..._model.teardown import Removal, Report
from . import object_plan

TRANSIENT_KINDS = ("Event", "PodMetrics")


def _kinds(client: Client) -> list[tuple[str, str]]:
    """Every kind that a namespace can hold, each with one version.

    A kind may be missing from its group's preferred version, as the Prometheus Operator's ScrapeConfig is.
    """
    groups = [["v1"]]
    for group in client.request("GET", "/apis")["groups"]:
        groups.append([version["groupVersion"] for version in group["versions"]])

    def of_group(versions: list[str]) -> list[tuple[str, str]]:
        served = [(version, entry) for version in reversed(versions) for entry in client.resources(version)]
        found = {
            entry["kind"]: version
            for version, entry in served
            if entry["namespaced"] and {"list", "delete"} <= set(entry["verbs"])
        }
        return [(version, kind) for kind, version in found.items() if kind not in TRANSIENT_KINDS]

    return [kind for found in concurrently(of_group, groups) for kind in found]


def _obstacle(client: Client, namespace: str, going: list[Json]) -> str | None:
    """Why the namespace must stay."""
    try:
        by_kind = concurrently(lambda kind: client.all_of(*kind, namespace), _kinds(client))
    except FleetError as error:
        # Nor could Kubernetes finish deleting it while an API is down.
        return f"its contents cannot all be listed: {str(error).rstrip('.')}"
    content = [item for items in by_kind for item in items]
    strangers = object_plan.strangers(content, set(map(title, going)))
    return f"it holds {listed(strangers)}" if strangers else None


def _unlabel(client: Client, namespace: Json, check_mode: bool) -> list[Removal]:
    """Takes our marks off another's namespace. Applying nothing takes away the fields that only we have set."""
    bare = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name_of(namespace)}}
    earlier = pod_security.replaced(namespace)
    keys = sorted(set(labels_of(namespace)) - set(labels_of(apply.send(client, bare, dry_run=True))))
    if (keys or earlier) and not check_mode:
        # First, so that it is never without a level. One that its owner has set since is not among the keys.
        if earlier and pod_security.LEVEL in keys:
            patch = {"metadata": {"labels": {pod_security.LEVEL: earlier}}}
            client.request("PATCH", client.path_of(bare), patch, kind="application/merge-patch+json")
        apply.send(client, bare)
    parts = [f"the label {key}" for key in keys]
    if earlier:
        parts.append(f"the annotation {pod_security.RECORD}")
    return [Removal.of_part(f"{part} of {title(namespace)}", "Namespace", name_of(namespace), part) for part in parts]


def release(client: Client, going: list[Json], staying: list[Json], check_mode: bool) -> tuple[list[Json], Report]:
    """Returns the namespaces that may be deleted. One that someone else made only loses our label."""
    removable, report = [], Report()
    for name in (MONITORING_NAMESPACE, SYSTEM_NAMESPACE):
        namespace = client.get(f"/api/v1/namespaces/{name}")
        if not namespace or is_leaving(namespace) or any(item["metadata"].get("namespace") == name for item in staying):
            continue
        if not apply.is_our_namespace(namespace):
            report.removed += _unlabel(client, namespace, check_mode)
        elif obstacle := _obstacle(client, name, going):
            report.warnings.append(f"The namespace {name} stays, since {obstacle}.")
        else:
            removable.append(namespace)
    return removable, report
