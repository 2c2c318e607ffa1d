"""The report in one screen."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from ..._base.reports import printable
from ..._base.tables import aligned
from ..._base.text import listed
from ..._model.checks.advice import PROGRAM
from ..._model.checks.check import CheckEntry
from ..._model.status import SEVERITIES, worst
from . import change_lines, skips
from .document import Report
from .report import counts, grouped_findings

MOST_POOLS = 6
MOST_GROUPS = 6
LINE_LENGTH = 240
# A command that was cut short would name another node. This holds two, with the longest name that a node can have.
COMMAND_LINE_LENGTH = 800
MOST_PODS = 3
MOST_CONSEQUENCES = 3


def _describe(group: list[CheckEntry]) -> str:
    first = group[0]
    nodes = list(dict.fromkeys(check["node"] for check in group if check["node"]))
    if len(nodes) > 1:
        return f"{first['id']} on {len(nodes)} nodes: {listed(nodes, 3)}. On {first['node']}, {first['message']}"
    place = first["node"] or first["pool"]
    where = f" on {place}" if place else ""
    more = f" (and {len(group) - 1} more)" if len(group) > 1 else ""
    return f"{first['id']}{where}: {first['message']}{more}"


def finding_text(group: list[CheckEntry]) -> str:
    return printable(_describe(group), LINE_LENGTH)


def _advice(check: CheckEntry) -> str | None:
    if check["waiver"]:
        return f"Waived: {check['waiver']}"
    return None if check["status"] == "skipped" else check["remedy"]


def _headline(report: Report) -> str:
    totals = [f"{count} {status}" for status, count in counts(report).items() if count or status == "skipped"]
    return f"{report['status'].upper()}: {', '.join(totals)}"


def verdict(report: Report) -> str:
    """One line: the counts, and the first finding that has the report's status."""
    for group in grouped_findings(report):
        if group[0]["status"] == report["status"]:
            return f"{_headline(report)}. {finding_text(group)}."
    return f"{_headline(report)}."


def _group_lines(group: list[CheckEntry]) -> Iterator[str]:
    first = group[0]
    yield f"{first['status'].upper()} {finding_text(group)}"
    # They are at the end of the message, which has been cut off.
    if first["pods"] and len(_describe(group)) > LINE_LENGTH:
        yield f"  Pods: {printable(listed(first['pods'], MOST_PODS), LINE_LENGTH)}"
    if advice := _advice(first):
        yield f"  {printable(advice, COMMAND_LINE_LENGTH if PROGRAM in advice else LINE_LENGTH)}"


def finding_lines(report: Report) -> list[str]:
    groups = grouped_findings(report)
    lines: list[str] = []
    for group in groups[:MOST_GROUPS]:
        lines += _group_lines(group)
    if len(groups) > MOST_GROUPS:
        lines.append(f"The report has {len(groups) - MOST_GROUPS} more kinds of finding.")
    return lines


def _consequence_lines(report: Report) -> list[str]:
    """The headline counts these checks, though only their causes are findings."""
    ids = sorted({check["id"] for check in report["checks"] if check["behind"] and check["status"] == "unknown"})
    return [f"Unknown because of these findings: {listed(ids, MOST_CONSEQUENCES)}"] if ids else []


def _unnamed_lines(report: Report) -> list[str]:
    checks = [check for check in report["checks"] if check["id"] == skips.UNNAMED]
    return [f"Skipped {finding_text(checks)}"] if checks else []


def _pool_lines(report: Report) -> list[str]:
    checks = defaultdict(list)
    for check in report["checks"]:
        if check["pool"]:
            checks[check["pool"]].append(check)
    if not checks:
        return []
    attributions: dict[str, Counter[str]] = defaultdict(Counter)
    for device in report["devices"]:
        attributions[device["pool"]][device["attribution"]] += 1
    statuses = {pool: worst(check["status"] for check in own) for pool, own in checks.items()}
    worst_first = sorted(statuses, key=lambda pool: (-SEVERITIES.index(statuses[pool]), pool))

    rows: list[tuple[object, ...]] = [("POOL", "STATUS", "NODES", "DEVICES", "ATTRIBUTION")]
    for pool in worst_first[:MOST_POOLS]:
        nodes = {check["node"] for check in checks[pool]} - {None}
        attribution = ", ".join(f"{count} {kind}" for kind, count in sorted(attributions[pool].items()))
        rows.append((pool, statuses[pool], len(nodes), attributions[pool].total(), attribution or "-"))
    lines = aligned(rows)
    if len(statuses) > MOST_POOLS:
        lines.append(f"and {len(statuses) - MOST_POOLS} more pools")
    return lines


def table(report: Report) -> str:
    lines = [_headline(report), *finding_lines(report), *_consequence_lines(report), *_pool_lines(report)]
    lines += _unnamed_lines(report)
    lines += [printable(line, LINE_LENGTH) for line in skips.lines(report)]
    if changes := report.get("changes"):
        lines += change_lines.of(changes)
    return "\n".join(lines)
