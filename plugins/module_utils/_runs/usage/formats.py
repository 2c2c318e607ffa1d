"""The report as CSV, as a table, and as a summary."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import cast

from ..._base import spreadsheet
from ..._base.reports import printable
from ..._base.tables import aligned
from ..._base.text import listed, utc_second
from .report import COSTS, FIGURES, STATES, UNALLOCATED, UNKNOWN, Figures, Fit, Label, Report, Row, Summary

MOST_ROWS = 20
MOST_FITS = 5


def as_csv(report: Report) -> str:
    columns = [*report["group"], *(name for name in FIGURES + COSTS if name in report["totals"])]
    return spreadsheet.as_csv(columns, ([row.get(name) for name in columns] for row in report["rows"]), ".4f")


def _decimals(physical_hours: float) -> int:
    """More for a short window or a small team. usage.json has four."""
    return 1 + sum(physical_hours < bound for bound in (100, 10, 1))


def _number(value: float, decimals: int) -> str:
    """Only nothing is shown as 0."""
    if value and not round(value, decimals):
        return f"<{10**-decimals:.{decimals}f}"
    return f"{value:,.{decimals}f}"


def _cost(figures: Figures) -> str:
    if figures["allocated_cost"] is None:
        return "-"
    costs = (figures["allocated_cost"], figures["unallocated_cost"], figures["unknown_cost"])
    return _number(sum(filter(None, costs)), 2)


def _table_row(name: str, figures: Figures, decimals: int) -> list[str]:
    cells = [printable(name, 60), *(_number(cast(float, figures.get(figure)), decimals) for figure in FIGURES)]
    if "allocated_cost" in figures:
        cells.append(_cost(figures))
    return cells


def _name_of(row: Row, group: list[Label]) -> str:
    # A row that is no one's has the same word in each label.
    return "/".join(dict.fromkeys(row[label] for label in group))


def _fit_line(fit: Fit, decimals: int) -> str:
    line = (
        f"{fit['namespace']}/{fit['pod']} would fit {fit['fits']} ({fit['model']}),"
        f" freeing {_number(fit['freed_gpu_hours'], decimals)} GPU-hours"
    )
    return printable(line, 240)


def _covered_from(report: Report) -> str:
    start = datetime.fromisoformat(report["start"]).timestamp()
    return utc_second(start + round(report["not_covered_hours"] * 3600))


def _title_lines(report: Report, decimals: int) -> Iterator[str]:
    """They claim only the time that has data, since a bill is read without the run's warnings."""
    title = f"GPU-hours of {printable(listed(report['namespaces']), 120)}" if "namespaces" in report else "GPU-hours"
    whole = _number(report["totals"]["physical_gpu_hours"], decimals)
    start = _covered_from(report)
    yield f"{title} from {start} to {report['end']}: {whole} in all"
    if report["not_covered_hours"]:
        yield f"The window starts at {report['start']}, but there is no GPU data before {start}."


def table(report: Report) -> str:
    """The largest rows, the totals and the pods that would free most, in one screen."""
    group, totals = report["group"], report["totals"]
    # The unallocated and the unknown hours come last, and are always shown.
    hidden = [row for row in report["rows"][MOST_ROWS:] if row[group[0]] not in (UNALLOCATED, UNKNOWN)]
    shown = report["rows"][:MOST_ROWS] + report["rows"][MOST_ROWS + len(hidden) :]
    heading = [report["by"].upper(), *map(str.upper, STATES), "KWH"]
    if "allocated_cost" in totals:
        heading.append("COST")
    decimals = _decimals(totals["physical_gpu_hours"])
    rows = [heading, *(_table_row(_name_of(row, group), row, decimals) for row in shown)]
    rows.append(_table_row("TOTAL", totals, decimals))

    lines = [*_title_lines(report, decimals), *aligned(rows, right=range(1, len(heading)))]
    if hidden:
        lines.append(f"The total includes {len(hidden)} more rows, which are in usage.csv.")
    lines += (_fit_line(fit, decimals) for fit in report["would_fit"][:MOST_FITS])
    if more := report["would_fit"][MOST_FITS:]:
        lines.append(f"The report has {len(more)} more pods that would fit a part of their GPU.")
    return "\n".join(lines)


def summary(report: Report) -> Summary:
    """The report's totals, small enough for set_stats whatever the fleet's size."""
    return {
        "start": report["start"],
        "end": report["end"],
        "by": report["by"],
        "not_covered_hours": report["not_covered_hours"],
        "unattributed_gpu_hours": report["unattributed_gpu_hours"],
        **report["totals"],
        "pods_that_would_fit": len(report["would_fit"]),
        "freed_gpu_hours": round(sum(fit["freed_gpu_hours"] for fit in report["would_fit"]), 4),
    }
