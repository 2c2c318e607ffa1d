"""The agent stays on the nodes that keep something.

It is a later teardown's way in, and its DaemonSet is the list of those nodes.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Collection, Iterable

from ..._base.types import Json
from ..._clients.kube import apply
from ..._clients.kube.client import Client
from ..._model import predictions
from ..._model.consent import Kept
from ..._model.kube.documents import essence, title
from ..._model.kube.objects import full_name, is_ours, labels_of
from ..._model.names import APP, POOL, SYSTEM_NAMESPACE
from ..._model.teardown import Removal

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
STAYS = "the agent stays only on the nodes with something left to remove"


def is_daemon_set(item: Json) -> bool:
    """Whether one of our objects is an agent's DaemonSet."""
    return item["kind"] == "DaemonSet" and labels_of(item).get(APP) == "node-agent"


def started(client: Client) -> dict[str, str]:
    """The pool of each node on which an agent has started. If the node is down, the pod keeps its phase."""
    pods = client.all_of("v1", "Pod", SYSTEM_NAMESPACE)
    return {
        pod["spec"]["nodeName"]: labels_of(pod)[POOL]
        for pod in pods
        if is_ours(pod, "node-agent") and pod["status"].get("phase") == "Running"
    }


def confined_to(daemon_set: Json) -> list[str]:
    affinity = daemon_set["spec"]["template"]["spec"].get("affinity", {}).get("nodeAffinity", {})
    terms = affinity.get(REQUIRED, {}).get("nodeSelectorTerms", [])
    return [name for term in terms for entry in term.get("matchFields", []) for name in entry["values"]]


def pools_by_node(items: Iterable[Json]) -> dict[str, str]:
    return {name: labels_of(item)[POOL] for item in filter(is_daemon_set, items) for name in confined_to(item)}


def confine(daemon_set: Json, nodes: Collection[str]) -> Json:
    """The DaemonSet for these nodes only. Running agents are not restarted.

    It is for a server-side apply, so that the next `site` takes all of it back.
    """
    item = copy.deepcopy(essence(daemon_set))
    item["spec"]["updateStrategy"] = {"type": "OnDelete"}
    pod = item["spec"]["template"]["spec"]
    # An AKS pool's selector is our label, which goes.
    pod.pop("nodeSelector", None)
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]} for name in sorted(nodes)]
    pod["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    # A node that is reimaged must not be partitioned or limited anew.
    variables = [variable for container in pod["containers"] for variable in container.get("env", [])]
    for variable in variables:
        if variable["name"] == "WISH":
            desired = {**json.loads(variable["value"]), "starts_new_nodes": False}
            desired.pop("power_limit_watts", None)
            variable["value"] = json.dumps(desired, sort_keys=True)
    return item


def confine_all(client: Client, items: list[Json], kept: list[Kept], check_mode: bool) -> list[Removal]:
    """Confines each pool's agent to its nodes that keep something. Returns what was removed."""
    removed = []
    for item in filter(is_daemon_set, items):
        names = sorted({entry.node for entry in kept if entry.node and entry.pool == labels_of(item)[POOL]})
        if names and names != confined_to(item):
            line = f"{title(item)} from every node but {', '.join(names)}"
            removed.append(
                Removal(line, predictions.change("change", "cluster", "DaemonSet", full_name(item), [STAYS]))
            )
            if not check_mode:
                apply.send(client, confine(item, names))
    return removed
