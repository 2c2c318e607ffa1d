"""Which objects in the cluster go, and which stay. No I/O."""

from __future__ import annotations

from collections.abc import Collection

from ..._base.types import Json
from ..._model.consent import VOLUME
from ..._model.kube.documents import title
from ..._model.kube.objects import is_leaving, labels_of, name_of
from ..._model.kube.ownership import has_our_label, has_our_scope
from ..._model.names import APP, CACHE_SCOPE, MONITORING_NAMESPACE, POOL, SCOPE, SYSTEM_NAMESPACE

RECORD_SCOPE = "gpufleet.record"
RECORD = f"ConfigMap {SYSTEM_NAMESPACE}/gpufleet"
CLAIM = f"PersistentVolumeClaim {MONITORING_NAMESPACE}/{VOLUME}"
# Kubernetes makes these in every namespace.
AUTOMATIC = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))


def is_the_fleets(item: Json) -> bool:
    """Among what `find_ours` found. Users' own playbooks may have applied other things with the manifests module."""
    return has_our_label(item) and has_our_scope(item)


def stays(item: Json, with_agent: Collection[str], with_cache: Collection[str], volume: bool, anything: bool) -> bool:
    """`with_agent` and `with_cache` are pools. `volume` and `anything` say whether that is kept."""
    labels = labels_of(item)
    if labels.get(APP) == "node-agent":
        return labels.get(POOL) in with_agent
    if labels.get(SCOPE) == CACHE_SCOPE and item["kind"] != "ConfigMap":
        return labels.get(POOL) in with_cache
    # While the record is there, the wrong inventory is refused.
    if title(item) == RECORD:
        return anything
    # The quota and the rights without which an agent that stays could not start again.
    if labels.get(SCOPE) == RECORD_SCOPE:
        return bool(with_agent)
    return title(item) == CLAIM and volume


def strangers(content: list[Json], ours: Collection[str]) -> list[str]:
    """What deleting a namespace would take from others. `ours` are titles. What has an owner in the namespace is judged by that owner."""
    present = {item["metadata"]["uid"] for item in content}

    def is_strange(item: Json) -> bool:
        owners = {owner["uid"] for owner in item["metadata"].get("ownerReferences", [])}
        # These carry the labels of our Services and workloads, and outlive them for a moment.
        derived = has_our_label(item) and (owners or item["kind"] == "Endpoints")
        return not (
            owners & present
            or derived
            or is_leaving(item)
            or title(item) in ours
            or (item["kind"], name_of(item)) in AUTOMATIC
        )

    return [title(item) for item in content if is_strange(item)]
