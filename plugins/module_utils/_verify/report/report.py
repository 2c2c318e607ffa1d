"""Building the report, and the groups and counts that its formats share."""

from __future__ import annotations

from collections import Counter, defaultdict
from datetime import datetime

from ..._model.checks import advice
from ..._model.checks.check import CheckEntry, as_entry, is_finding
from ..._model.status import SEVERITIES, STATUSES, Status, worst
from ..model import Case, DeviceRow, Findings
from .document import DeviceEntry, Report, ScopeEntry, Summary, SummaryFinding

MILDEST_FIRST = ("skipped", *SEVERITIES)
MOST_IN_SUMMARY = 10
TIME = "%Y-%m-%dT%H:%M:%SZ"


def _device_entry(row: DeviceRow) -> DeviceEntry:
    return {
        "pool": row.pool,
        "node": row.node,
        "uuid": row.uuid,
        "parent": row.parent,
        "profile": row.profile,
        "pods": row.pods,
        "attribution": row.attribution,
        "gpu": row.gpu,
        "load": row.load,
        "chain": row.chain,
    }


def build(fleet: str | None, time: datetime, findings: Findings) -> Report:
    return {
        "format": 1,
        "status": worst(check.status for check in findings.checks),
        "fleet": fleet,
        "time": time.strftime(TIME),
        "checks": list(map(as_entry, findings.checks)),
        "devices": list(map(_device_entry, findings.devices)),
        "gpus": findings.gpus,
    }


def scope_entry(case: Case) -> ScopeEntry:
    def names(limit: tuple[str, ...] | None) -> list[str] | None:
        return None if limit is None else list(limit)

    return {
        "pools": names(case.scope.pools),
        "nodes": names(case.scope.nodes),
        "namespaces": names(case.scope.namespaces),
        "other_nodes": case.other_nodes,
    }


def is_missing_permission(check: CheckEntry) -> bool:
    return check["id"] == "node.access"


def _is_shown(check: CheckEntry) -> bool:
    return is_finding(check) or is_missing_permission(check)


def _urgency(group: list[CheckEntry]) -> tuple[int, bool, int]:
    return MILDEST_FIRST.index(group[0]["status"]), is_missing_permission(group[0]), len(group)


def grouped_findings(report: Report) -> list[list[CheckEntry]]:
    """Findings with one id and one remedy, but for the node's name in its command.

    The worst come first. Within a status, missing permissions lead, and then the most widespread.
    """
    groups = defaultdict(list)
    for check in filter(_is_shown, report["checks"]):
        # The messages of nodes differ in their details, and are grouped all the same.
        message = None if check["node"] else check["message"]
        remedy = advice.for_any_node(check["remedy"] or "", check["node"] or "")
        groups[check["id"], check["status"], remedy, check["waiver"], message].append(check)
    return sorted(groups.values(), key=_urgency, reverse=True)


def counts(report: Report) -> dict[Status, int]:
    found = Counter(check["status"] for check in report["checks"])
    return {status: found[status] for status in STATUSES}


def _summary_finding(group: list[CheckEntry]) -> SummaryFinding:
    first = group[0]
    return {
        "id": first["id"],
        "status": first["status"],
        "node": first["node"],
        "message": first["message"],
        "remedy": first["remedy"],
        "count": len(group),
    }


def summary(report: Report, path: str) -> Summary:
    """The report in brief: small enough for set_stats, whatever the fleet's size."""
    brief: Summary = {
        "status": report["status"],
        "counts": counts(report),
        "devices": len(report["devices"]),
        "findings": list(map(_summary_finding, grouped_findings(report)[:MOST_IN_SUMMARY])),
        "report": path,
    }
    if changes := report.get("changes"):
        lists = {key: value for key, value in changes.items() if isinstance(value, list) and key != "notes"}
        brief["changes"] = {key: len(value) for key, value in lists.items()}
    return brief
