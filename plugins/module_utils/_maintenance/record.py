"""A node's own record of our cordon: why, how far the work got, and whether it was cordoned before. No I/O."""

from __future__ import annotations

from .. import _clock
from .._common import PAUSED, Json, write_record
from .._kube.objects import is_cordoned, labels_of, node_record

MAINTENANCE = "gpufleet/maintenance"
PLUGIN_RESTART = "device plugin restart"
HOLD = "gpufleet/hold"


def of(node: Json) -> Json:
    return node_record(node, MAINTENANCE)


def note_xids(node: Json, work: str, ids: list[str]) -> Json:
    """For the key `xids`: the fatal XIDs that the node had when this work began."""
    return {"work": work, "boot": node["status"]["nodeInfo"]["bootID"], "ids": ids}


def has_noted_xids(node: Json, work: str) -> bool:
    return bool(of(node).get("xids", {}).get("work") == work)


def earlier_xids(node: Json) -> list[str]:
    """A reboot empties the log, so every record after one is new."""
    noted = of(node).get("xids")
    if not noted or noted["boot"] != node["status"]["nodeInfo"]["bootID"]:
        return []
    return list(noted["ids"])


def cordon(node: Json, reason: str) -> Json | None:
    """The cordon and the earlier state are one patch, so no run can leave one without the other."""
    if of(node):
        return None if is_cordoned(node) else {"spec": {"unschedulable": True}}
    record = {"reason": reason, "phase": "cordoned", "was_cordoned": is_cordoned(node), "touched": False, "since": round(_clock.now())}
    return {"metadata": {"annotations": {MAINTENANCE: write_record(record)}}, "spec": {"unschedulable": True}}


def advance(node: Json, paused: bool | None = None, **changes: object) -> Json | None:
    record = {key: value for key, value in {**of(node), **changes}.items() if value is not None}
    labels = {} if paused in (None, PAUSED in labels_of(node)) else {PAUSED: "true" if paused else None}
    if not of(node) or (record == of(node) and not labels):
        return None
    return {"metadata": {"annotations": {MAINTENANCE: write_record(record)}, "labels": labels}}


def lift(node: Json) -> Json | None:
    """Another's cordon stays."""
    if not of(node):
        return None
    return {"metadata": {"annotations": {MAINTENANCE: None}, "labels": {PAUSED: None}}, "spec": {} if of(node)["was_cordoned"] else {"unschedulable": None}}
