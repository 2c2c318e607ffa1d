"""verify.json: the findings, and what the evidence tells of each node and GPU. No I/O."""

from __future__ import annotations

from datetime import datetime

from ..._verify.model import Case, Findings
from ..._verify.report import readings, report
from ..._verify.report.document import Report
from . import node_rows


def build_report(case: Case, time: datetime, findings: Findings) -> Report:
    return {
        **report.build(case.fleet, time, findings),
        "scope": report.scope_entry(case),
        "nodes": node_rows.of_fleet(case, findings),
        "readings": [row for evidence in case.nodes for row in readings.of_node(evidence)],
        "history": case.history,
    }
