"""A quarantined node is a known, dated warning. No I/O.

Only the verdict of verify excuses its failures. The checks that let a node back into service excuse nothing.
"""

from __future__ import annotations

from dataclasses import replace

from ..._base.errors import not_none
from ..._base.reports import printable
from ..._base.text import utc_minute
from ..._description.description import LONGEST_REASON
from ..._model.checks import advice
from ..._model.checks.check import Check
from ..._model.kube.objects import is_ready
from ..._model.records import maintenance_record
from ..._model.records.maintenance_record import QUARANTINE, Quarantine
from ..._model.status import BAD
from ..._model.work import REPAIR
from ..model import Evidence
from .remedies import repair_or_accept


def _details(evidence: Evidence, quarantine: Quarantine) -> str:
    """The reason, and what the usual finding of a maintenance would have said."""
    record = not_none(maintenance_record.read(evidence.node))
    reason = printable(quarantine["reason"] or "", LONGEST_REASON)
    details = [f"Reason: {reason}" if reason else "No reason was given"]
    if failure := record.get("failure"):
        details.append(f"Last failure: {failure}")
    elif record["reason"] == REPAIR:
        details.append("A repair of it has not finished")
    elif record["reason"] != QUARANTINE:
        details.append(f"Work on it ({record['reason']}) has not finished")
    return ". ".join(details)


def _finding(evidence: Evidence, quarantine: Quarantine) -> Check:
    since, details = utc_minute(quarantine["since"]), _details(evidence, quarantine)
    if maintenance_record.is_closed(evidence.node):
        message = f"the node has been quarantined since {since}. {details}"
        return evidence.check("node.quarantine", "warn", message, repair_or_accept(evidence.name))
    message = f"the node was quarantined at {since}, and someone has lifted its cordon, so it takes jobs. {details}"
    remedy = f"To cordon it again, run: {advice.command('quarantine', evidence.name)}"
    return evidence.check("node.quarantine", "fail", message, remedy)


def with_finding(evidence: Evidence, checks: list[Check]) -> list[Check]:
    """A node's checks, with node.quarantine in the place of the finding about its cordon or its maintenance."""
    quarantine = maintenance_record.quarantine_of(evidence.node)
    if not quarantine:
        return checks
    if is_ready(evidence.node):
        ready = evidence.check("node.ready", "pass", "the node is Ready")
        checks = [ready if check.id == "node.ready" else check for check in checks]
    return [_finding(evidence, quarantine), *checks]


def with_next_step(check: Check) -> Check:
    """The check of a quarantined node, whose remedy no longer asks for the quarantine."""
    return replace(check, remedy=check.remedy and advice.once_quarantined(check.remedy, not_none(check.node)))


def _excused(check: Check, quarantine: Quarantine | None) -> Check:
    if not quarantine or check.status not in BAD:
        return check
    message = f"{check.message} (quarantined since {utc_minute(quarantine['since'])})"
    return replace(with_next_step(check), status="warn", message=message)


def excused(checks: list[Check], nodes: list[Evidence]) -> list[Check]:
    """The checks, with a warning for each failure of a node that its quarantine keeps closed."""
    closed: dict[str | None, Quarantine | None] = {
        evidence.name: maintenance_record.quarantine_of(evidence.node)
        for evidence in nodes
        if maintenance_record.is_closed(evidence.node)
    }
    return [_excused(check, closed.get(check.node)) for check in checks]
