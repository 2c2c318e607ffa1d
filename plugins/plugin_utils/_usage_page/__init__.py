"""usage.html: one file with its data, style and script, which loads nothing else."""

from __future__ import annotations

import json
from pathlib import Path

from ...module_utils._base.types import Json
from ...module_utils._verify.report import report
from .._page import assemble


def render(document: Json) -> str:
    return assemble(Path(__file__).parent, document)


def write_beside(path: str) -> str:
    return report.save(str(Path(path).parent), "usage.html", render(json.loads(Path(path).read_text(encoding="utf-8"))))
