"""The terminal's lines on skipped checks. One that was judged elsewhere is never named without its place."""

from __future__ import annotations

from collections import defaultdict

from ..._base.text import listed
from ..._model.checks.check import CheckEntry
from .document import Report
from .report import is_missing_permission

MOST_IDS = 8
MOST_PLACES = 3
# Its message names GPUs that may be in use by no pod, so the terminal prints it whole.
UNNAMED = "attribution.unnamed"


def _place(check: CheckEntry) -> str | None:
    return check["node"] or (f"pool {check['pool']}" if check["pool"] else None)


def _where(skipped: list[CheckEntry], judged: list[CheckEntry]) -> str:
    places = dict.fromkeys(map(_place, skipped))
    where = f"on {listed(filter(None, places), MOST_PLACES)}" if any(places) else ""
    if where and places.keys().isdisjoint(map(_place, judged)):
        return where
    # It was judged in the same place too, as for another device or another tenant. Only the message tells them apart.
    return f"in part {where}".strip() + f" ({skipped[0]['message']})"


def _has_finding(checks: list[CheckEntry]) -> bool:
    return any(check["status"] != "pass" for check in checks)


def lines(report: Report) -> list[str]:
    skipped = defaultdict(list)
    for check in report["checks"]:
        if check["status"] == "skipped" and check["id"] != UNNAMED and not is_missing_permission(check):
            skipped[check["id"]].append(check)
    judged = defaultdict(list)
    for check in report["checks"]:
        if check["id"] in skipped and check["status"] != "skipped":
            judged[check["id"]].append(check)

    ids_by_place = defaultdict(list)
    for check_id in sorted(judged, key=lambda check_id: not _has_finding(judged[check_id])):
        ids_by_place[_where(skipped[check_id], judged[check_id])].append(check_id)
    groups = list(ids_by_place.items())

    everywhere = [check_id for check_id in skipped if check_id not in judged]
    result = [f"Skipped: {listed(everywhere, MOST_IDS)}"] if everywhere else []
    result += [f"Skipped {where}: {listed(ids, MOST_IDS)}" for where, ids in groups[:MOST_PLACES]]
    if others := sum(len(ids) for __, ids in groups[MOST_PLACES:]):
        result.append(f"Other checks that were skipped in some places: {others}. The report lists them.")
    return result
