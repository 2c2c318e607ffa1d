"""The agent stays on the nodes that keep something: it is a later teardown's way in, and its DaemonSet is the list of those nodes. No I/O."""

from __future__ import annotations

import copy
import json
from collections.abc import Collection, Iterable

from ..._base.types import Json
from ..._model.kube.documents import essence
from ..._model.kube.objects import labels_of
from ..._model.names import APP, POOL

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def is_daemon_set(item: Json) -> bool:
    """Among the objects that are known to be ours."""
    return item["kind"] == "DaemonSet" and labels_of(item).get(APP) == "node-agent"


def confined_to(daemon_set: Json) -> list[str]:
    terms = (
        daemon_set["spec"]["template"]["spec"]
        .get("affinity", {})
        .get("nodeAffinity", {})
        .get(REQUIRED, {})
        .get("nodeSelectorTerms", [])
    )
    return [name for term in terms for entry in term.get("matchFields", []) for name in entry["values"]]


def pools_by_node(items: Iterable[Json]) -> dict[str, str]:
    return {name: labels_of(item)[POOL] for item in filter(is_daemon_set, items) for name in confined_to(item)}


def confine(daemon_set: Json, nodes: Collection[str]) -> Json:
    """For a server-side apply, so that the next `site` takes all of it back. Running agents are not restarted."""
    item = copy.deepcopy(essence(daemon_set))
    item["spec"]["updateStrategy"] = {"type": "OnDelete"}
    pod = item["spec"]["template"]["spec"]
    # An AKS pool's selector is our label, which goes.
    pod.pop("nodeSelector", None)
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]} for name in sorted(nodes)]
    pod["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    # A node that is reimaged must not be partitioned anew.
    for variable in (
        entry for container in pod["containers"] for entry in container.get("env", []) if entry["name"] == "WISH"
    ):
        variable["value"] = json.dumps({**json.loads(variable["value"]), "starts_new_nodes": False}, sort_keys=True)
    return item
