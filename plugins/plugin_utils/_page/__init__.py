"""verify.html: one file with its data, style and script, which loads nothing else."""

from __future__ import annotations

import base64
import hashlib
import json
from pathlib import Path
from string import Template

from ...module_utils._base.types import Json
from ...module_utils._verify.report import report

HERE = Path(__file__).parent


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def assemble(folder: Path, data: Json) -> str:
    """From the page.html, page.css and page.js in `folder`."""
    style, script, page = ((folder / f"page.{kind}").read_text(encoding="utf-8") for kind in ("css", "js", "html"))
    # Without "<", no name from the cluster can end the script element.
    return Template(page).substitute(
        policy=f"default-src 'none'; style-src {_allowed(style)}; script-src {_allowed(script)}",
        style=style,
        script=script,
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def render(document: Json) -> str:
    data = {
        **{key: document[key] for key in ("status", "fleet", "time", "devices")},
        "counts": report.counts(document),
        "groups": report.grouped_findings(document),
        "checks": [[check[key] for key in ("pool", "node", "id", "status", "message")] for check in document["checks"]],
    }
    return assemble(HERE, data)


def write_beside(path: str) -> str:
    return report.save(
        str(Path(path).parent), "verify.html", render(json.loads(Path(path).read_text(encoding="utf-8")))
    )
