"""What the XIDs, the SXids and the driver's recovery action say of each GPU and NVSwitch. No I/O."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ..._base.text import listed, utc_minute
from ..._model.checks.advice import Advice
from ..._model.checks.check import Check
from ..._model.metrics import xids
from ..._model.metrics.xids import Action, Severity
from ..._model.status import Status, worst
from ..model import Evidence
from . import xid_records
from .xid_records import Device, Record

STATUSES: dict[Severity, Status] = {
    Severity.HARMLESS: "pass",
    Severity.NOTICE: "warn",
    Severity.BY_LINE: "warn",
    Severity.FATAL: "fail",
}
IF_IT_RETURNS = Advice("Watch whether this comes back. The log keeps the record until a reboot.")


class Verdict(NamedTuple):
    status: Status
    text: str
    remedy: Advice | None
    # Of two remedies for one device, the more drastic is given.
    weight: int = 0
    # Such as `XID 119`. None for the driver's recovery action.
    code: str | None = None


class Demand(NamedTuple):
    """What a device's fatal faults call for."""

    uuid: str | None
    action: Action
    codes: list[str]


def _verdict(meaning: xids.Meaning, text: str) -> Verdict:
    action = meaning.action
    advice = Advice(action.value, repairable=action in (Action.RESET, Action.REBOOT)) if action.value else None
    return Verdict(STATUSES[meaning.severity], text, advice, list(Action).index(action))


def _text(record: Record) -> str:
    details = [record.meaning.text]
    if record.count > 1:
        details.append(f"{record.count} times")
    if record.time:
        details.append(f"last at {utc_minute(record.time)}")
    return f"{record.kind} {record.code} ({', '.join(details)})"


def _was_reset_after(device: Device, position: int) -> bool:
    """Whether the driver asked for a reset after this record, and no longer does. A reset itself leaves no line."""
    demands = (record for record in device.records[position:] if record.is_recovery)
    return device.recovery_action == 0 and any(demand.meaning.action is Action.RESET for demand in demands)


def _is_superseded(device: Device, position: int) -> bool:
    """Whether the record is a recovery action that a later one has replaced."""
    record = device.records[position]
    # The driver forgets a demanded reboot when it is loaded anew, and we do not.
    if not record.is_recovery or record.meaning.action is Action.REBOOT:
        return False
    if any(later.is_recovery for later in device.records[position + 1 :]):
        return True
    return device.recovery_action is not None and record.meaning.severity is not Severity.FATAL


def _of_record(device: Device, position: int, earlier: Collection[str]) -> Verdict:
    record = device.records[position]
    verdict = _verdict(record.meaning, _text(record))
    if not record.is_recovery:
        verdict = verdict._replace(code=f"{record.kind} {record.code}")
    if verdict.status != "fail":
        return verdict
    if record.meaning.action is Action.RESET and record.before_reset:
        return Verdict("pass", f"{verdict.text} before the repair playbook reset it", None)
    if record.meaning.action is Action.RESET and record.before_driver_load:
        return Verdict("warn", f"{verdict.text} before the driver was last loaded", IF_IT_RETURNS)
    if record.meaning.action is Action.RESET and _was_reset_after(device, position):
        return Verdict("warn", f"{verdict.text} before its last reset", IF_IT_RETURNS)
    if device.id_of(record) in earlier:
        return verdict._replace(status="warn", text=f"{verdict.text} before this change")
    return verdict


def _verdicts(device: Device, earlier: Collection[str]) -> Iterator[Verdict]:
    for position in range(len(device.records)):
        if not _is_superseded(device, position):
            yield _of_record(device, position, earlier)
    if device.recovery_action:
        meaning = xids.of_recovery_action(device.recovery_action)
        yield _verdict(meaning, f"recovery action {device.recovery_action} ({meaning.text})")


def _finding(evidence: Evidence, device: Device, verdicts: list[Verdict]) -> Check:
    status = worst(verdict.status for verdict in verdicts)
    gravest = [verdict for verdict in verdicts if verdict.status == status]
    message = f"{device.title} has reported {listed(verdict.text for verdict in gravest)}"
    remedy = max(gravest, key=lambda verdict: verdict.weight).remedy
    return evidence.check("gpu.xid", status, message, remedy, device.uuid)


def fatal_ids(evidence: Evidence) -> list[str]:
    return sorted(
        device.id_of(record)
        for device in xid_records.devices(evidence)
        for record in device.records
        if record.meaning.severity is Severity.FATAL
    )


def demands(evidence: Evidence) -> Iterator[Demand]:
    for device in xid_records.devices(evidence):
        if fatal := [verdict for verdict in _verdicts(device, ()) if verdict.status == "fail"]:
            action = list(Action)[max(verdict.weight for verdict in fatal)]
            yield Demand(device.uuid, action, sorted({verdict.code for verdict in fatal if verdict.code}))


def of_node(evidence: Evidence, earlier: Collection[str] = ()) -> list[Check]:
    """One finding for each device. `earlier` are the fatal_ids from before a change, which is not to blame."""
    if evidence.is_amd:
        return []
    devices = xid_records.devices(evidence)
    if not devices:
        return [evidence.check("gpu.xid", "skipped", "no source on this node reports it")]
    judged = [(device, list(_verdicts(device, earlier))) for device in devices]
    findings = [_finding(evidence, device, verdicts) for device, verdicts in judged if verdicts]
    return findings or [evidence.check("gpu.xid", "pass", f"{len(devices)} GPUs show no XID")]
