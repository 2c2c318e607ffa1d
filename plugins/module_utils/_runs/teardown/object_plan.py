"""Which objects in the cluster go, and which stay. No I/O."""

from __future__ import annotations

from collections.abc import Collection

from ..._base.types import Json
from ..._capabilities.cache import teardown as cache
from ..._capabilities.monitoring import teardown as monitoring
from ..._model.kube.documents import title
from ..._model.kube.objects import is_leaving, labels_of, name_of
from ..._model.kube.ownership import has_our_label, has_our_scope
from ..._model.names import APP, POOL, SCOPE, SYSTEM_NAMESPACE
from ..._model.records import fleet_record

RECORD_SCOPE = "gpufleet.record"
# Kubernetes makes these in every namespace.
AUTOMATIC = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))


def is_the_fleets(item: Json) -> bool:
    """Whether an object with our label is the fleet's. Users' own playbooks may use the manifests module too."""
    return has_our_label(item) and has_our_scope(item)


def is_fleet_record(item: Json) -> bool:
    place = (item["metadata"].get("namespace"), name_of(item))
    return item["kind"] == "ConfigMap" and place == (SYSTEM_NAMESPACE, fleet_record.NAME)


def stays(item: Json, with_agent: Collection[str], with_cache: Collection[str], volume: bool, anything: bool) -> bool:
    """Whether the object serves something that is kept.

    `with_agent` and `with_cache` are the pools that keep those.
    `volume` says whether Prometheus's is kept, and `anything` whether anything at all is.
    """
    labels = labels_of(item)
    if labels.get(APP) == "node-agent":
        return labels.get(POOL) in with_agent
    if cache.is_storage(item):
        return labels.get(POOL) in with_cache
    # While the record is there, the wrong inventory is refused.
    if is_fleet_record(item):
        return anything
    # The quota and the rights without which an agent that stays could not start again.
    if labels.get(SCOPE) == RECORD_SCOPE:
        return bool(with_agent)
    return monitoring.is_volume_claim(item) and volume


def strangers(content: list[Json], ours: Collection[str]) -> list[str]:
    """The titles of what deleting a namespace would take from others. `ours` are titles too."""
    present = {item["metadata"]["uid"] for item in content}

    def is_anothers(item: Json) -> bool:
        if is_leaving(item) or title(item) in ours or (item["kind"], name_of(item)) in AUTOMATIC:
            return False
        owners = {owner["uid"] for owner in item["metadata"].get("ownerReferences", [])}
        # What has an owner in the namespace is judged by that owner.
        if owners & present:
            return False
        # These carry the labels of our Services and workloads, and outlive them for a moment.
        is_derived = has_our_label(item) and (owners or item["kind"] == "Endpoints")
        return not is_derived

    return [title(item) for item in content if is_anothers(item)]
