"""The labels of the rows on an exporter's page. No I/O."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping

from ..._base.errors import FleetError

NAME = re.compile(r'(\w+)=""', re.ASCII)
# A row as exporters write nearly all of theirs: with no escape, space or timestamp.
PLAIN = re.compile(r'\w+\{(?:[a-zA-Z]\w*="[^"]*"(?:,|(?=\})))*\} -?\d+(?:\.\d+)?', re.ASCII)


def _of_any_row(row: str) -> Mapping[str, str]:
    try:
        from prometheus_client.parser import text_string_to_metric_families
    except ImportError as error:
        raise FleetError(
            "the controller's Python lacks prometheus-client. Run pip install -r on the collection's requirements.txt"
        ) from error

    (family,) = text_string_to_metric_families(row)
    return family.samples[0].labels


@functools.lru_cache(maxsize=4096)
def _plain_names(emptied: str) -> list[str] | None:
    """The labels of a plain row whose labels' values were taken out. Most rows are then the same."""
    names = NAME.findall(emptied)
    return names if PLAIN.fullmatch(emptied) and len(set(names)) == len(names) else None


def of_row(row: str) -> Mapping[str, str]:
    """Raises ValueError for a malformed one. The library reads a character at a time, so plain rows go round it."""
    pieces = row.split('"')
    values = pieces[1::2]
    names = None if "\\" in row else _plain_names('""'.join(pieces[::2]))
    if names is None or len(names) != len(values):
        return _of_any_row(row)
    return dict(zip(names, values, strict=True))
