"""verify.html: one file with its data, style and script, which loads nothing else."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from operator import itemgetter
from pathlib import Path

from ...module_utils._base import reports
from ...module_utils._verify.checks.inventory import NOT_OF_HEALTH
from ...module_utils._verify.report import gpu_list, report
from ...module_utils._verify.report.document import Report
from .._page_common import assemble

HERE = Path(__file__).parent
NO_FINDING = ("pass", "skipped")
OF_CHECK = ("pool", "node", "id", "status", "message")
OF_DEVICE = ("node", "uuid", "parent", "profile", "pods", "attribution", "gpu", "load", "chain")


def _table(rows: Iterable[Mapping[str, object]], columns: tuple[str, ...]) -> Mapping[str, object]:
    """Without their keys, the rows of a large fleet are quicker to write and to open."""
    return {"columns": columns, "rows": list(map(itemgetter(*columns), rows))}


def render(document: Report) -> str:
    checks = document["checks"]
    data = {
        "status": document["status"],
        "fleet": document["fleet"],
        "time": document["time"],
        "counts": report.counts(document),
        "groups": report.grouped_findings(document),
        "findings": [check for check in checks if check["status"] not in NO_FINDING],
        "other_checks": _table((check for check in checks if check["status"] in NO_FINDING), OF_CHECK),
        "not_of_health": NOT_OF_HEALTH,
        "devices": _table(document["devices"], OF_DEVICE),
        # A report of release 0.1.0 has none of these.
        "gpus": _table(document.get("gpus", []), gpu_list.COLUMNS),
        "nodes": document.get("nodes", []),
        "readings": document.get("readings", []),
        "history": document.get("history"),
        "scope": document.get("scope"),
        "changes": document.get("changes"),
    }
    return assemble(HERE, data, ("fleet.js", "details.js", "changes.js", "page.js"))


def write_beside(path: str) -> str:
    """Writes the page of the verify.json at `path`, and returns the page's path."""
    document: Report = json.loads(Path(path).read_text(encoding="utf-8"))
    return reports.save(str(Path(path).parent), "verify.html", render(document))
