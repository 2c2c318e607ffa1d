"""A node's annotation on its driver: the version that `waits` for the upgrade playbook, and those that `failed` there. No I/O."""

from __future__ import annotations

from ..._base.types import Json
from ..kube.objects import annotations_of, labels_of, name_of
from ..names import PAUSED
from .versioned import node_record, write_record

DRIVER = "gpufleet/driver"
NO_DRIVER = "no-driver"


def of(node: Json) -> Json:
    return {"waits": None, "failed": {}, **node_record(node, DRIVER)}


def patch(node: Json, **changes: object) -> Json | None:
    notes = {key: value for key, value in {**of(node), **changes}.items() if value and key != "format"}
    text = write_record(notes) if notes else None
    return None if text == annotations_of(node).get(DRIVER) else {"metadata": {"annotations": {DRIVER: text}}}


def unproven(nodes: list[Json], name: str, passed: list[str]) -> str | None:
    """Why the node must not get the version that it waits for."""
    notes = {name_of(node): of(node) for node in nodes}
    version = notes.get(name, {}).get("waits")
    failed = [other for other in notes if version in notes[other]["failed"] and other not in passed]
    return (
        f"driver {version} failed on {failed[0]}, and has not passed there since"
        if failed and name not in failed
        else None
    )


def keep_clients_off(node: Json, wanted: bool) -> Json | None:
    """Without a driver the plugin and the exporter would crash, and fail their whole roll-out."""
    if labels_of(node).get(PAUSED) != (None if wanted else NO_DRIVER):
        return None
    return {"metadata": {"labels": {PAUSED: NO_DRIVER if wanted else None}}}
