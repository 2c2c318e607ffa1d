"""What applying or deleting a Kubernetes object means for the plan. No I/O."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .._base.types import Json
from . import predictions
from .kube.documents import WORKLOADS, essence, title
from .kube.objects import full_name, labels_of
from .names import APP, MONITORING_NAMESPACE
from .predictions import Change, Disruption, Prediction
from .shards import is_server_name

# Deep enough for spec.template.spec.containers.
DEEPEST_FIELD = 4


def _changed_fields(before: object, after: object, path: tuple[str, ...] = ()) -> Iterator[str]:
    """The paths that differ. Never their values, which may be a Secret's."""
    if before == after:
        return
    if len(path) == DEEPEST_FIELD or not (isinstance(before, dict) and isinstance(after, dict)):
        yield ".".join(path)
        return
    for key in sorted({*before, *after}):
        yield from _changed_fields(before.get(key), after.get(key), (*path, key))


def removal(item: Json) -> Change:
    return predictions.change("remove", "cluster", item["kind"], full_name(item))


def lost_metrics(ending: Iterable[Json]) -> Iterator[Disruption]:
    """Of pods that end, or Deployments whose pods do, the bundled Prometheus that has its data in an emptyDir."""
    for item in ending:
        if item["metadata"].get("namespace") != MONITORING_NAMESPACE:
            continue
        # A pod from a list has no kind.
        pod = item["spec"]["template"] if item.get("kind") == "Deployment" else item
        name, volumes = labels_of(pod).get(APP, ""), pod.get("spec", {}).get("volumes", [])
        if is_server_name(name) and any(volume["name"] == "data" and "emptyDir" in volume for volume in volumes):
            yield predictions.disruption("lose_metrics", f"{MONITORING_NAMESPACE}/{name}")


def of_write(before: Json | None, after: Json) -> list[Prediction]:
    if before is None:
        return [predictions.change("add", "cluster", after["kind"], full_name(after))]
    fields = _changed_fields(essence(before), essence(after))
    changed = predictions.change("change", "cluster", after["kind"], full_name(after), fields)
    if after["kind"] not in WORKLOADS or before["spec"]["template"] == after["spec"]["template"]:
        return [changed]
    is_plugin = labels_of(after).get(APP) == "device-plugin"
    restart = predictions.disruption("restart_plugin" if is_plugin else "restart_pods", title(after))
    return [changed, restart, *lost_metrics([before])]
