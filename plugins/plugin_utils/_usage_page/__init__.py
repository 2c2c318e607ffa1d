"""usage.html: one file with its data, style and script, which loads nothing else."""

from __future__ import annotations

import json
from pathlib import Path

from ...module_utils._base import reports
from ...module_utils._runs.usage.report import Report
from .._page_common import assemble


def render(report: Report) -> str:
    return assemble(Path(__file__).parent, report)


def write_beside(path: str) -> str:
    """Writes the page of a usage.json into its folder, and returns the page's path."""
    report: Report = json.loads(Path(path).read_text(encoding="utf-8"))
    return reports.save(str(Path(path).parent), "usage.html", render(report))
