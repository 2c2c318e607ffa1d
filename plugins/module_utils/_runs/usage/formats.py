"""The report as CSV, as a table, and as a summary."""

from __future__ import annotations

import csv
import io
import re

from ..._base.types import Json
from ..._verify.report.terminal import _plain
from .ledger import COSTS, FIGURES, STATES, UNALLOCATED, UNKNOWN

MOST_ROWS = 20
MOST_FITS = 5
# Some spreadsheets also start a cell after a semicolon, a tab or a line's end, whatever the quotes.
FORMULA = re.compile(r"(^|[;,\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def _cell(value: str | float | None) -> str:
    return FORMULA.sub(r"\1'", value) if isinstance(value, str) else "" if value is None else f"{value:.4f}"


def as_csv(report: Json) -> str:
    columns = [*report["group"], *(name for name in FIGURES + COSTS if name in report["totals"])]
    text = io.StringIO()
    csv.writer(text).writerows([columns, *([_cell(row[name]) for name in columns] for row in report["rows"])])
    return text.getvalue()


def table(report: Json) -> str:
    priced = "allocated_cost" in report["totals"]

    def line(name: str, row: Json) -> list[str]:
        cost = (
            [
                "-"
                if row["allocated_cost"] is None
                else f"{sum(row[f'{state}_cost'] for state in ('allocated', 'unallocated', 'unknown')):,.2f}"
            ]
            if priced
            else []
        )
        return [_plain(name, 60), *(f"{row[figure]:,.1f}" for figure in FIGURES), *cost]

    rest = [row for row in report["rows"][MOST_ROWS:] if row[report["group"][0]] not in (UNALLOCATED, UNKNOWN)]
    shown = report["rows"][:MOST_ROWS] + report["rows"][MOST_ROWS + len(rest) :]
    rows = [[report["by"].upper(), *map(str.upper, STATES), "KWH", *(["COST"] if priced else [])]]
    rows += [line("/".join(dict.fromkeys(row[name] for name in report["group"])), row) for row in shown] + [
        line("TOTAL", report["totals"])
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        f"GPU-hours from {report['start']} to {report['end']}: {report['totals']['physical_gpu_hours']:,.1f} in all"
    ]
    lines += ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    lines += [f"The total includes {len(rest)} more rows, which are in usage.csv."] if rest else []
    for row in report["would_fit"][:MOST_FITS]:
        lines.append(
            _plain(
                f"{row['namespace']}/{row['pod']} would fit {row['fits']} ({row['model']}), freeing"
                f" {row['freed_gpu_hours']:,.1f} GPU-hours",
                240,
            )
        )
    if more := report["would_fit"][MOST_FITS:]:
        lines.append(f"The report has {len(more)} more pods that would fit a part of their GPU.")
    return "\n".join(lines)


def summary(report: Json) -> Json:
    """Small enough for set_stats, whatever the fleet's size."""
    return {
        **{key: report[key] for key in ("start", "end", "by", "not_covered_hours")},
        **report["totals"],
        "pods_that_would_fit": len(report["would_fit"]),
        "freed_gpu_hours": round(sum(row["freed_gpu_hours"] for row in report["would_fit"]), 4),
    }
