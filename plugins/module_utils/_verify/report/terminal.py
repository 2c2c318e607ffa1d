"""The report in one screen."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

from ..._base.text import listed
from ..._base.types import Json
from ..._description.description import SEVERITIES
from .report import counts, grouped_findings, worst

MOST_POOLS = 6
MOST_GROUPS = 6


def _plain(text: str, most: int) -> str:
    """Names and messages come from the cluster, and must not steer the terminal."""
    line = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def _finding(group: list[Json]) -> str:
    first = group[0]
    nodes = list(dict.fromkeys(check["node"] for check in group if check["node"]))
    if len(nodes) > 1:
        return _plain(
            f"{first['id']} on {len(nodes)} nodes: {listed(nodes, 3)}. On {first['node']}, {first['message']}", 240
        )
    place = first["node"] or first["pool"]
    more = f" (and {len(group) - 1} more)" if group[1:] else ""
    return _plain(f"{first['id']}{f' on {place}' if place else ''}: {first['message']}{more}", 240)


def _headline(report: Json) -> str:
    return f"{report['status'].upper()}: " + ", ".join(
        f"{count} {status}" for status, count in counts(report).items() if count or status == "skipped"
    )


def verdict(report: Json) -> str:
    lead = next(
        (f" {_finding(group)}." for group in grouped_findings(report) if group[0]["status"] == report["status"]), ""
    )
    return f"{_headline(report)}.{lead}"


def _pool_rows(report: Json) -> list[str]:
    checks, kinds = defaultdict(list), defaultdict[str, Counter[str]](Counter)
    for check in report["checks"]:
        checks[check["pool"]].append(check)
    for row in report["devices"]:
        kinds[row["pool"]][row["attribution"]] += 1
    statuses = {pool: worst([check["status"] for check in own]) for pool, own in checks.items() if pool}
    rows: list[tuple[object, ...]] = [("POOL", "STATUS", "NODES", "DEVICES", "ATTRIBUTION")]
    for pool in sorted(statuses, key=lambda pool: (-SEVERITIES.index(statuses[pool]), pool))[:MOST_POOLS]:
        attribution = ", ".join(f"{count} {kind}" for kind, count in sorted(kinds[pool].items())) or "-"
        rows.append(
            (
                pool,
                statuses[pool],
                len({check["node"] for check in checks[pool]} - {None}),
                kinds[pool].total(),
                attribution,
            )
        )
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows
    ]
    return (lines if statuses else []) + (
        [f"and {len(statuses) - MOST_POOLS} more pools"] if len(statuses) > MOST_POOLS else []
    )


def table(report: Json) -> str:
    groups = grouped_findings(report)
    skipped = Counter(
        check["id"] for check in report["checks"] if check["status"] == "skipped" and check["id"] != "node.access"
    )
    lines = [_headline(report)]
    for group in groups[:MOST_GROUPS]:
        first = group[0]
        advice = (
            f"Waived: {first['waiver']}"
            if first["waiver"]
            else first["remedy"]
            if first["status"] != "skipped"
            else None
        )
        lines += [f"{first['status'].upper()} {_finding(group)}", *([f"  {_plain(advice, 240)}"] if advice else [])]
    if groups[MOST_GROUPS:]:
        lines.append(f"The report has {len(groups) - MOST_GROUPS} more kinds of finding.")
    return "\n".join([*lines, *_pool_rows(report), *([f"Skipped: {listed(skipped, 8)}"] if skipped else [])])
