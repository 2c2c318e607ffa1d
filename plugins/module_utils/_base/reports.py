"""What the reports of all runs share: their JSON, their files, and text that is safe for a terminal."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from .errors import FleetError


def _pieces_of(value: object) -> Iterator[str]:
    if not isinstance(value, list):
        yield json.dumps(value)
        return
    yield "[\n"
    for index, item in enumerate(value):
        yield (",\n" if index else "") + json.dumps(item)
    yield "\n]"


def pieces(report: Mapping[str, object]) -> Iterator[str]:
    """The report as JSON, with each item of a list on a line of its own, for grep."""
    yield "{"
    for index, (key, value) in enumerate(report.items()):
        yield (",\n" if index else "") + f'"{key}": '
        yield from _pieces_of(value)
    yield "}\n"


def dump(report: Mapping[str, object]) -> str:
    return "".join(pieces(report))


def unwritable(path: Path, error: OSError) -> FleetError:
    return FleetError(f"The report cannot be written to {path}: {error.strerror}. Set gpufleet_report_dir.")


def save(folder: str, name: str, content: str) -> str:
    """Writes the file atomically, and returns its path."""
    return save_pieces(folder, name, [content])


def save_pieces(folder: str, name: str, content: Iterable[str]) -> str:
    """The same, for a text that is too large to hold."""
    path = Path(folder, name)
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("w", encoding="utf-8", errors="replace") as file:
            file.writelines(content)
        draft.replace(path)
    except OSError as error:
        raise unwritable(path, error) from None
    return str(path)


def without_controls(text: str) -> str:
    """Text from the cluster must not steer the terminal, so control characters become spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def printable(text: str, most: int) -> str:
    """One line of at most `most` characters, with no control character."""
    line = " ".join(without_controls(text).split())
    return line if len(line) <= most else f"{line[: most - 1]}…"
