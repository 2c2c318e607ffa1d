"""Our cordon, and the node's record of it: why, how far the work got, and what the cordon replaced. No I/O.

Every cordon of the collection is set and lifted here.
The functions that change a node return a patch for `Client.update_node`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NotRequired, TypedDict, Unpack, cast

from ..._base import clock
from ..._base.errors import not_none
from ..._base.types import Json
from ..kube.managers import is_set_by_another
from ..kube.objects import annotations_of, is_cordoned, labels_of, taints_of
from ..names import PAUSED
from ..node.load import Reference
from . import scale_down
from .gpu_history import Step
from .versioned import Versioned, node_record, write_record

MAINTENANCE = "gpufleet/maintenance"
HOLD = "gpufleet/hold"
OUR_PAUSE = "true"
# The reason of a quarantined node on which no work is under way.
QUARANTINE = "quarantine"
# It keeps a quarantined node closed under another's cordon, which they may lift at any time. Under ours it would only
# keep others' DaemonSets away.
QUARANTINE_TAINT = {"key": "gpufleet/quarantined", "effect": "NoSchedule"}
# The DRA plugin is another's, and pays no heed to our label.
PAUSE_TAINT = {"key": PAUSED, "effect": "NoSchedule"}
# The keys that are about the node, and not about one piece of work on it.
LASTING = ("since", "was_cordoned", "replaced", "loaded", "rejected", "quarantine", "attempt")

Phase = Literal["cordoned", "drained", "changing", "changed", "reverting", "failed"]


class NotedXids(TypedDict):
    """The fatal XIDs that the node had when this work began."""

    work: str
    boot: str
    ids: list[str]


class NotedSpeed(TypedDict):
    """What the load found before the change."""

    references: list[Reference]
    # The UUIDs of the GPUs that failed it.
    faulty: list[str]
    # Why some or all of the GPUs were not measured.
    gap: str | None


class Rejection(TypedDict):
    """What a node failed in acceptance."""

    # The devices that were named, such as GPUs by their UUID.
    devices: list[str]
    # The tests under load that it must pass again.
    tests: list[str]
    # The ids of the checks that failed.
    checks: NotRequired[list[str]]


class Quarantine(TypedDict):
    """Why and since when a node is kept out."""

    # The user's own words, or the fault that repair found.
    reason: str | None
    since: int


class Attempt(TypedDict):
    """The step that repair has begun, until a test has judged it."""

    # Its events in the history have this as their run.
    id: str
    step: Step
    boot: str
    done: bool


class MaintenanceRecord(Versioned):
    reason: str
    phase: Phase
    # When we cordoned the node.
    since: int
    # Whether the cordon is another's.
    was_cordoned: bool
    # Whether the change has begun. From then on, the node is given back only after its checks.
    touched: bool
    # Whether a user named the work.
    named: NotRequired[bool]
    # The autoscalers' annotations that ours replaced.
    replaced: NotRequired[dict[str, str | None]]
    evicted: NotRequired[list[str]]
    # What had a GPU open when the node ran no job, such as a monitoring agent.
    bystanders: NotRequired[list[str]]
    xids: NotRequired[NotedXids]
    # Whether the node must run CUDA before it is given back, as after a change of its driver or OS.
    probe: NotRequired[bool]
    # The revision of the work whose change is finished.
    revision: NotRequired[str]
    # The run in which the node passed its checks.
    checked: NotRequired[str]
    failure: NotRequired[str]
    # The links that were narrow or down before the change, each as its check's id and its device.
    links: NotRequired[list[str]]
    # The checks that the GPUs failed before the change, each as its id and its device, or else its message.
    gpu_faults: NotRequired[list[str]]
    speed: NotRequired[NotedSpeed]
    # Whether our load may be running on the host, where no scheduler sees it.
    loaded: NotRequired[bool]
    # `failure` has it in words.
    rejected: NotRequired[Rejection]
    # It outlasts any work on the node.
    quarantine: NotRequired[Quarantine]
    # Whether a quarantine has set the cordon anew, after someone had lifted it in the middle of this work.
    reopened: NotRequired[bool]
    attempt: NotRequired[Attempt]
    # Whether our taint keeps the DRA plugin off the node.
    dra_paused: NotRequired[bool]


class Changes(TypedDict, total=False):
    """What a step writes to the record. None removes a key."""

    phase: Phase
    touched: bool
    named: bool
    evicted: list[str]
    bystanders: list[str]
    xids: NotedXids
    probe: bool | None
    revision: str
    checked: str | None
    failure: str | None
    links: list[str] | None
    gpu_faults: list[str] | None
    speed: NotedSpeed
    loaded: bool | None
    rejected: Rejection | None
    quarantine: Quarantine | None
    attempt: Attempt | None
    dra_paused: bool | None


def read(node: Json) -> MaintenanceRecord | None:
    """None for a node that is in no maintenance."""
    return cast(MaintenanceRecord, node_record(node, MAINTENANCE)) or None


def phase_of(node: Json) -> Phase | None:
    record = read(node)
    return record.get("phase") if record else None


def is_touched(node: Json) -> bool:
    """Whether the node may be given back only after checks."""
    record = read(node)
    return bool(record and (record.get("touched") or record.get("loaded") or record.get("rejected")))


def rejection_of(node: Json) -> Rejection | None:
    record = read(node)
    return record.get("rejected") if record else None


def is_rejected(node: Json) -> bool:
    return rejection_of(node) is not None


def quarantine_of(node: Json) -> Quarantine | None:
    record = read(node)
    return record.get("quarantine") if record else None


def is_quarantined(node: Json) -> bool:
    return quarantine_of(node) is not None


def is_closed(node: Json) -> bool:
    """Whether a quarantined node still takes no jobs."""
    return is_cordoned(node) or QUARANTINE_TAINT in taints_of(node)


def is_parked(node: Json) -> bool:
    """Whether the node is kept out for a fault, with no change of it under way. Only accept and repair take it."""
    record = read(node)
    if not record or not (record.get("quarantine") or record.get("rejected")):
        return False
    return not record.get("touched") or record["phase"] == "failed"


def attempt_of(node: Json) -> Attempt | None:
    record = read(node)
    return record.get("attempt") if record else None


def has_taken_step(node: Json) -> bool:
    """Whether repair's attempt has happened, and awaits its test. Any reboot does as well as its own step."""
    attempt = attempt_of(node)
    return attempt is not None and (attempt["done"] or attempt["boot"] != boot_id(node))


def may_be_under_load(node: Json) -> bool:
    record = read(node)
    return bool(record and record.get("loaded"))


def has_paused_dra(node: Json) -> bool:
    record = read(node)
    return bool(record and record.get("dra_paused"))


def has_paused_clients(node: Json) -> bool:
    """Whether a maintenance keeps the device plugin and the exporter off the node."""
    return read(node) is not None and labels_of(node).get(PAUSED) == OUR_PAUSE


def earlier_link_faults(node: Json) -> list[str]:
    record = read(node)
    return record.get("links", []) if record else []


def earlier_gpu_faults(node: Json) -> list[str]:
    record = read(node)
    return record.get("gpu_faults", []) if record else []


def speed_before(node: Json) -> NotedSpeed | None:
    record = read(node)
    return record.get("speed") if record else None


def needs_probe(node: Json) -> bool:
    """Whether a change of the node's driver or OS is unfinished."""
    record = read(node)
    return bool(record and record.get("probe"))


def evicted_from(node: Json) -> list[str]:
    record = read(node)
    return list(record.get("evicted", [])) if record else []


def bystanders_of(node: Json) -> list[str]:
    record = read(node)
    return record.get("bystanders", []) if record else []


def is_own_work(node: Json, reason: str) -> bool:
    """Whether the node is in the collection's own work of that name. A user may give theirs the same name."""
    record = read(node)
    return record is not None and record.get("reason") == reason and not record.get("named")


def boot_id(node: Json) -> str:
    return str(node["status"]["nodeInfo"]["bootID"])


def _noted_xids(node: Json) -> NotedXids | None:
    record = read(node)
    return record.get("xids") if record else None


def note_xids(node: Json, work: str, ids: list[str]) -> NotedXids:
    return {"work": work, "boot": boot_id(node), "ids": ids}


def has_noted_xids(node: Json, work: str) -> bool:
    noted = _noted_xids(node)
    return noted is not None and noted.get("work") == work


def earlier_xids(node: Json) -> list[str]:
    """The fatal XIDs from before the change. A reboot empties the log, so every XID after one is new."""
    noted = _noted_xids(node)
    if not noted or noted["boot"] != boot_id(node):
        return []
    return list(noted["ids"])


def has_our_cordon(node: Json) -> bool:
    """Whether the cordon is ours, both by the record and by the API server's account.

    Only the server knows that someone lifted our cordon and set their own. Only the record tells a cordon of this
    maintenance from one that a teardown left on a failed node.
    """
    if not is_cordoned(node):
        return False
    record = read(node)
    if not record or record["was_cordoned"]:
        return False
    return not is_set_by_another(node, "spec", "unschedulable")


def has_others_cordon(node: Json) -> bool:
    return is_cordoned(node) and not has_our_cordon(node)


def stayed_cordoned(node: Json) -> bool:
    """Whether the cordon is the one that `cordon` last saw. If not, it was lifted since, and pods may have landed."""
    record = read(node)
    if not record or record.get("reopened"):
        return False
    return is_cordoned(node) and record["was_cordoned"] == has_others_cordon(node)


def _new(reason: str, named: bool = False) -> MaintenanceRecord:
    return MaintenanceRecord(
        reason=reason, named=named, phase="cordoned", touched=False, since=round(clock.now()), was_cordoned=False
    )


def _successor(stored: MaintenanceRecord, reason: str) -> MaintenanceRecord:
    lasting = {key: value for key, value in stored.items() if key in LASTING}
    return cast(MaintenanceRecord, {**_new(reason), **lasting})


def _taints_for(node: Json, record: Mapping[str, object]) -> Json:
    """The part of a patch's spec that sets or removes our taints, as this record needs them."""
    wanted = []
    if record.get("quarantine") and record["was_cordoned"]:
        wanted.append(QUARANTINE_TAINT)
    if record.get("dra_paused"):
        wanted.append(PAUSE_TAINT)
    ours = (QUARANTINE_TAINT, PAUSE_TAINT)
    if wanted == [taint for taint in ours if taint in taints_of(node)]:
        return {}
    others = [taint for taint in taints_of(node) if taint not in ours]
    return {"taints": [*others, *wanted]}


def _cordon_with(node: Json, record: MaintenanceRecord, is_anothers: bool) -> Json | None:
    unprotected = scale_down.unprotected(node)
    record = {**record, "was_cordoned": is_anothers, "replaced": {**record.get("replaced", {}), **unprotected}}
    taints = _taints_for(node, record)
    if record == read(node) and is_cordoned(node) and not unprotected and not taints:
        return None
    annotations = {MAINTENANCE: write_record(record), **dict.fromkeys(unprotected, scale_down.ON)}
    return {"metadata": {"annotations": annotations}, "spec": {"unschedulable": True, **taints}}


def cordon(node: Json, reason: str, named: bool = False, adopt: bool = False) -> Json | None:
    """The cordon and the record of what it replaces, in one patch, so that no run can leave one without the other.

    `named` marks work that a user named. `adopt` is for a cordon that an earlier release noted somewhere else:
    it is ours, unless another has set it since.
    """
    is_anothers = is_set_by_another(node, "spec", "unschedulable") if adopt else has_others_cordon(node)
    record = read(node) or _new(reason, named)
    record.pop("reopened", None)
    return _cordon_with(node, record, is_anothers)


def take_over(node: Json, reason: str) -> Json | None:
    """Cordons a parked node for the collection's own work, which takes the place of any other."""
    return _cordon_with(node, _successor(not_none(read(node)), reason), has_others_cordon(node))


def new_quarantine(node: Json, reason: str | None) -> Quarantine:
    """One that is there already keeps its time, and its reason unless another is given."""
    earlier = quarantine_of(node) or Quarantine(reason=None, since=round(clock.now()))
    return {**earlier, "reason": reason or earlier["reason"]}


def quarantine(node: Json, reason: str | None) -> Json | None:
    """Cordons the node until it passes accept. Work that is under way on it keeps its record."""
    record = read(node) or _new(QUARANTINE)
    if read(node) and not is_own_work(node, QUARANTINE) and not stayed_cordoned(node):
        record["reopened"] = True
    record["quarantine"] = new_quarantine(node, reason)
    return _cordon_with(node, record, has_others_cordon(node))


def _pause_labels(node: Json, paused: bool | None) -> dict[str, str | None]:
    """A pause with another cause, such as a missing driver, is neither replaced nor removed."""
    present = labels_of(node).get(PAUSED)
    if paused and present is None:
        return {PAUSED: OUR_PAUSE}
    is_ours = present == OUR_PAUSE and not is_set_by_another(node, "metadata", "labels", PAUSED)
    if paused is False and is_ours:
        return {PAUSED: None}
    return {}


def advance(node: Json, paused: bool | None = None, **changes: Unpack[Changes]) -> Json | None:
    """The patch that changes the record. `paused` takes our plugin and exporter off the node, or lets them back."""
    stored = read(node)
    if not stored:
        return None
    if paused is False:
        changes["dra_paused"] = None
    record = {key: value for key, value in {**stored, **changes}.items() if value is not None}
    labels = _pause_labels(node, paused)
    if record == stored and not labels:
        return None
    metadata = {"annotations": {MAINTENANCE: write_record(record)}, "labels": labels}
    return {"metadata": metadata, "spec": _taints_for(node, record)}


def remove(node: Json, keep_cordon: bool = False) -> Json | None:
    """Removes the record, and whatever is ours of the cordon, the pause and the protection from autoscalers."""
    record = read(node)
    if not record:
        return None
    annotations = {MAINTENANCE: None, **scale_down.restored(node, record.get("replaced", {}))}
    spec = {"unschedulable": None} if has_our_cordon(node) and not keep_cordon else {}
    metadata = {"annotations": annotations, "labels": _pause_labels(node, False)}
    return {"metadata": metadata, "spec": {**spec, **_taints_for(node, {})}}


def lift(node: Json) -> Json | None:
    """Ends the work on the node. That opens it, unless it is quarantined."""
    record = read(node)
    if not record or "quarantine" not in record:
        return remove(node)
    if is_own_work(node, QUARANTINE):
        return None
    parked = _successor(record, QUARANTINE)
    metadata = {"annotations": {MAINTENANCE: write_record(parked)}, "labels": _pause_labels(node, False)}
    return {"metadata": metadata, "spec": _taints_for(node, parked)}


def as_lifted(node: Json) -> Json:
    """The node with the annotations and the cordon that `lift` would leave, for check mode."""
    patch = lift(node)
    if not patch:
        return node
    patched = {**annotations_of(node), **patch["metadata"]["annotations"]}
    annotations = {key: value for key, value in patched.items() if value is not None}
    return {
        **node,
        "metadata": {**node["metadata"], "annotations": annotations},
        "spec": {**node["spec"], **patch["spec"]},
    }
