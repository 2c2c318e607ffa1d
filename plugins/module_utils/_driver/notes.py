"""A node's annotation on its driver: the version that `waits` for the upgrade playbook, and those that `failed` there. No I/O."""

from __future__ import annotations

from .._common import PAUSED, Json, write_record
from .._kube.objects import annotations_of, labels_of, node_record

DRIVER = "gpufleet/driver"
NO_DRIVER = "no-driver"


def of(node: Json) -> Json:
    return {"waits": None, "failed": {}, **node_record(node, DRIVER)}


def patch(node: Json, **changes: object) -> Json | None:
    notes = {key: value for key, value in {**of(node), **changes}.items() if value and key != "format"}
    text = write_record(notes) if notes else None
    return None if text == annotations_of(node).get(DRIVER) else {"metadata": {"annotations": {DRIVER: text}}}


def keep_clients_off(node: Json, wanted: bool) -> Json | None:
    """Without a driver the plugin and the exporter would crash, and fail their whole roll-out."""
    if labels_of(node).get(PAUSED) != (None if wanted else NO_DRIVER):
        return None
    return {"metadata": {"labels": {PAUSED: NO_DRIVER if wanted else None}}}
