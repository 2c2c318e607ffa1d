"""verify.html: one file with its data, style and script, which loads nothing else."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Iterable, Mapping
from operator import itemgetter
from pathlib import Path
from string import Template

from ...module_utils._base import reports
from ...module_utils._verify.checks.inventory import NOT_OF_HEALTH
from ...module_utils._verify.report import gpu_list, report
from ...module_utils._verify.report.document import Report

HERE = Path(__file__).parent
NO_FINDING = ("pass", "skipped")
OF_CHECK = ("pool", "node", "id", "status", "message")
OF_DEVICE = ("node", "uuid", "parent", "profile", "pods", "attribution", "gpu", "load", "chain")


def _hash_source(source: str) -> str:
    """What a content security policy needs to allow this style or script."""
    digest = hashlib.sha256(source.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


def _joined(*paths: Path) -> str:
    return "".join(path.read_text(encoding="utf-8") for path in paths)


def assemble(folder: Path, data: Mapping[str, object], scripts: tuple[str, ...] = ("page.js",)) -> str:
    """One page: what all pages share, and the page.html, page.css and scripts in `folder`."""
    style = _joined(HERE / "shared.css", folder / "page.css")
    script = _joined(HERE / "shared.js", *(folder / name for name in scripts))
    return Template(_joined(folder / "page.html")).substitute(
        policy=f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}",
        style=style,
        script=script,
        # Without "<", no name from the cluster can end the script element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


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
