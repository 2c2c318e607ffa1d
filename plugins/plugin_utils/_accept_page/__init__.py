"""accept.html: one file with its data, style and script, which loads nothing else."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

from ...module_utils._base import reports
from ...module_utils._capabilities.acceptance import overview
from ...module_utils._model.acceptance.document import AcceptReport, GpuEntry, Rating
from ...module_utils._model.acceptance.sample import NAMES
from ...module_utils._verify.report.report import grouped_findings
from .._page_common import assemble
from .spreads import peer_groups


def _rating_cell(rating: Rating) -> tuple[float, float | None, bool]:
    """Short, since a large fleet has some 50,000 of them."""
    share = overview.share(rating)
    return round(rating["rate"], 2), share and round(share, 4), rating["slow"]


def _gpu_row(gpu: GpuEntry) -> Mapping[str, object]:
    measures = {measure: _rating_cell(rating) for measure, rating in gpu["measures"].items()}
    return {**gpu, "name": overview.gpu_name(gpu), "measures": measures}


def render(report: AcceptReport) -> str:
    measured = {measure for gpu in report["gpus"] for measure in gpu["measures"]}
    data = {
        "status": report["status"],
        "fleet": report["fleet"],
        "time": report["time"],
        "nodes": report["nodes"],
        "findings": grouped_findings(overview.as_verification(report)),
        "gaps": [*overview.without_verdict(report), *overview.not_run(report)],
        "measures": {measure: name for measure, name in NAMES.items() if measure in measured},
        "groups": peer_groups(report["gpus"]),
        "gpu_count": overview.count_gpus(report["gpus"]),
        "gpus": list(map(_gpu_row, report["gpus"])),
    }
    return assemble(Path(__file__).parent, data)


def write_beside(path: str) -> str:
    """Writes the page of an accept.json into its folder, and returns the page's path."""
    report: AcceptReport = json.loads(Path(path).read_text(encoding="utf-8"))
    return reports.save(str(Path(path).parent), "accept.html", render(report))
