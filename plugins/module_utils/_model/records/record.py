"""Our cordon, and the node's record of it: why, how far the work got, and what the cordon replaced. No I/O.

Every cordon of the collection is set and lifted here. The functions that change a node return a patch for `Client.update_node`.
"""

from __future__ import annotations

from ..._base import clock
from ..._base.types import Json
from ..kube.managers import is_set_by_another
from ..kube.objects import is_cordoned, labels_of
from ..names import PAUSED
from . import scale_down
from .versioned import node_record, write_record

MAINTENANCE = "gpufleet/maintenance"
HOLD = "gpufleet/hold"
OUR_PAUSE = "true"


def of(node: Json) -> Json:
    return node_record(node, MAINTENANCE)


def is_own_work(node: Json, reason: str) -> bool:
    """Whether the node is in the collection's own work of that name. A user may give theirs the same name."""
    return of(node).get("reason") == reason and not of(node).get("named")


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


def has_our_cordon(node: Json) -> bool:
    """The record and the API server must agree.

    Only the server knows that someone lifted our cordon and set their own. Only the record tells a cordon of this
    maintenance from one that a teardown left on a failed node.
    """
    if not is_cordoned(node) or not of(node) or of(node)["was_cordoned"]:
        return False
    return not is_set_by_another(node, "spec", "unschedulable")


def has_others_cordon(node: Json) -> bool:
    return is_cordoned(node) and not has_our_cordon(node)


def stayed_cordoned(node: Json) -> bool:
    """Whether the cordon is the one that `cordon` last saw. If not, it was lifted since, and pods may have landed."""
    return bool(of(node)) and is_cordoned(node) and of(node)["was_cordoned"] == has_others_cordon(node)


def cordon(node: Json, reason: str, named: bool = False, adopt: bool = False) -> Json | None:
    """The cordon and what it replaces are one patch, so no run can leave one without the other.

    `named` marks work that a user named. `adopt` is for a cordon that an earlier release noted somewhere else:
    it is ours, unless another has set it since.
    """
    new: Json = {"reason": reason, "named": named, "phase": "cordoned", "touched": False, "since": round(clock.now())}
    record = of(node) or new
    others = is_set_by_another(node, "spec", "unschedulable") if adopt else has_others_cordon(node)
    unprotected = scale_down.unprotected(node)
    record = {**record, "was_cordoned": others, "replaced": {**record.get("replaced", {}), **unprotected}}
    if record == of(node) and is_cordoned(node) and not unprotected:
        return None
    annotations = {MAINTENANCE: write_record(record), **dict.fromkeys(unprotected, scale_down.ON)}
    return {"metadata": {"annotations": annotations}, "spec": {"unschedulable": True}}


def _pause_labels(node: Json, paused: bool | None) -> dict[str, str | None]:
    """A pause with another cause, such as a missing driver, is neither replaced nor removed."""
    present = labels_of(node).get(PAUSED)
    if paused and present is None:
        return {PAUSED: OUR_PAUSE}
    is_ours = present == OUR_PAUSE and not is_set_by_another(node, "metadata", "labels", PAUSED)
    if paused is False and is_ours:
        return {PAUSED: None}
    return {}


def advance(node: Json, paused: bool | None = None, **changes: object) -> Json | None:
    record = {key: value for key, value in {**of(node), **changes}.items() if value is not None}
    labels = _pause_labels(node, paused)
    if not of(node) or (record == of(node) and not labels):
        return None
    return {"metadata": {"annotations": {MAINTENANCE: write_record(record)}, "labels": labels}}


def lift(node: Json, keep_cordon: bool = False) -> Json | None:
    """Removes the record, and whatever is ours of the cordon, the pause and the protection from autoscalers."""
    if not of(node):
        return None
    annotations = {MAINTENANCE: None, **scale_down.restored(node, of(node).get("replaced", {}))}
    spec = {"unschedulable": None} if has_our_cordon(node) and not keep_cordon else {}
    return {"metadata": {"annotations": annotations, "labels": _pause_labels(node, False)}, "spec": spec}
