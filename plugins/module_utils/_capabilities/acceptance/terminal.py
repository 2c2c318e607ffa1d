"""The report of an acceptance in one screen. No I/O."""

from __future__ import annotations

from collections import defaultdict

from ..._base.reports import printable
from ..._base.tables import aligned
from ..._base.text import listed
from ..._model.acceptance.document import AcceptReport, GpuEntry
from ..._model.acceptance.sample import NAMES, rate_text
from ..._verify.report.report import grouped_findings
from ..._verify.report.terminal import LINE_LENGTH, finding_lines, finding_text
from . import overview
from .overview import Gap

MOST_GPUS = 4
MOST_GAPS = 3
MOST_ENDINGS = 2
CELL_LENGTH = 63


def _headline(report: AcceptReport) -> str:
    nodes = overview.nodes_by_outcome(report)
    accepted = len(nodes.pop("accepted"))
    totals = [f"{accepted:,} of {overview.counted(len(report['nodes']), 'node')} accepted"]
    totals += [f"{len(names):,} {outcome}" for outcome, names in nodes.items() if names]
    return f"{report['status'].upper()}: {', '.join(totals)}"


def verdict(report: AcceptReport) -> str:
    """One line: the counts of nodes, and the first finding that has the report's status."""
    for group in grouped_findings(overview.as_verification(report)):
        if group[0]["status"] == report["status"]:
            return f"{_headline(report)}. {finding_text(group).removesuffix('.')}."
    return f"{_headline(report)}."


def _node_lines(report: AcceptReport) -> list[str]:
    nodes = overview.nodes_by_outcome(report)
    del nodes["accepted"]
    return [f"{outcome.capitalize()}: {listed(names)}" for outcome, names in nodes.items() if names]


def _accepted_lines(report: AcceptReport) -> list[str]:
    """What became of them: a pass ends a quarantine, and leaves someone else's cordon."""
    by_message = defaultdict(list)
    for entry in report["nodes"]:
        if entry["outcome"] == "accepted":
            by_message[entry["message"]].append(entry["node"])
    return [f"Accepted: {listed(names)} ({message})" for message, names in by_message.items()][:MOST_ENDINGS]


def _gpu_row(gpu: GpuEntry) -> list[str]:
    """The GPU by its weakest measure."""
    shares = {measure: overview.share(rating) for measure, rating in gpu["measures"].items()}
    share, measure = min((share, measure) for measure, share in shares.items() if share is not None)
    rate = rate_text(measure, gpu["measures"][measure]["rate"])
    cells = (gpu["node"], overview.gpu_name(gpu), gpu["status"], NAMES[measure], rate, f"{share:.1%}")
    return [printable(cell, CELL_LENGTH) for cell in cells]


def _gpu_lines(report: AcceptReport) -> list[str]:
    """The GPUs that failed, and then the slowest."""
    slowest_first = [gpu for gpu in report["gpus"] if gpu["score"] is not None]
    shown = sorted(slowest_first, key=lambda gpu: gpu["status"] != "fail")[:MOST_GPUS]
    if not shown:
        return []
    heading = ["NODE", "GPU", "STATUS", "WEAKEST AT", "RATE", "OF EXPECTED"]
    return aligned([heading, *map(_gpu_row, shown)], right=(4, 5))


def _gap_lines(gaps: list[Gap]) -> list[str]:
    lines = [f"{gap['what']} ({listed(gap['nodes'], 2)}): {gap['reason']}" for gap in gaps[:MOST_GAPS]]
    if len(gaps) > MOST_GAPS:
        lines.append(f"The report has {len(gaps) - MOST_GAPS} more like these.")
    return lines


def _printable(lines: list[str]) -> list[str]:
    return [printable(line, LINE_LENGTH) for line in lines]


def table(report: AcceptReport) -> str:
    lines = [
        _headline(report),
        *_printable(_accepted_lines(report)),
        *_printable(_node_lines(report)),
        *finding_lines(overview.as_verification(report)),
        *_gpu_lines(report),
        *_printable(_gap_lines(overview.without_verdict(report))),
        *_printable(_gap_lines(overview.not_run(report))),
    ]
    return "\n".join(lines)
