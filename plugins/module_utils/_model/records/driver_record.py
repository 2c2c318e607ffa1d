"""A node's annotation on its driver, and the pause of a node that has none. No I/O."""

from __future__ import annotations

from typing import TypedDict, Unpack, cast

from ..._base.types import Json
from ..kube.objects import annotations_of, labels_of, name_of
from ..names import PAUSED
from .versioned import Versioned, node_record, write_unless_empty

DRIVER = "gpufleet/driver"
NO_DRIVER = "no-driver"


class DriverRecord(Versioned):
    # The version that waits for the upgrade playbook.
    waits: str | None
    # The reason for each version that failed on this node.
    failed: dict[str, str]


class Changes(TypedDict, total=False):
    waits: str | None
    failed: dict[str, str]


def read(node: Json) -> DriverRecord:
    return cast(DriverRecord, {"waits": None, "failed": {}, **node_record(node, DRIVER)})


def patch(node: Json, **changes: Unpack[Changes]) -> Json | None:
    text = write_unless_empty({**read(node), **changes})
    if text == annotations_of(node).get(DRIVER):
        return None
    return {"metadata": {"annotations": {DRIVER: text}}}


def unproven(nodes: list[Json], name: str, passed: list[str]) -> str | None:
    """Why the node must not get the version that it waits for."""
    records = {name_of(node): read(node) for node in nodes}
    version = records[name]["waits"] if name in records else None
    failed_on = [other for other in records if version in records[other]["failed"] and other not in passed]
    if not failed_on or name in failed_on:
        return None
    return f"driver {version} failed on {failed_on[0]}, and has not passed there since"


def keep_clients_off(node: Json, wanted: bool) -> Json | None:
    """The patch that pauses a node with no driver, or ends that pause.

    Without a driver the plugin and the exporter would crash, and fail their whole roll-out.
    """
    before, after = (None, NO_DRIVER) if wanted else (NO_DRIVER, None)
    if labels_of(node).get(PAUSED) != before:
        return None
    return {"metadata": {"labels": {PAUSED: after}}}
