"""CSV in which no text from the cluster becomes a formula."""

from __future__ import annotations

import csv
import functools
import io
import re
from collections.abc import Iterable

# Some spreadsheets also start a cell after a semicolon, a tab or a line's end, whatever the quotes.
FORMULA = re.compile(r"(^|[;,\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


@functools.lru_cache(maxsize=4096)
def _defused(text: str) -> str:
    return FORMULA.sub(r"\1'", text)


def _cell(value: object, number_format: str) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return _defused(value)
    return format(value, number_format)


def as_csv(columns: Iterable[str], rows: Iterable[Iterable[object]], number_format: str) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_cell(value, number_format) for value in row] for row in rows)
    return text.getvalue()
