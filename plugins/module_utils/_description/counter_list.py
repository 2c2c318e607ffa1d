"""The DCGM fields that the user asks for: in a list, or in a counters file of dcgm-exporter."""

from __future__ import annotations

import csv
import json
import re

from .._base import user_files, values
from .._base.errors import FleetError
from .._base.values import Section
from .._model.metrics.counters import DEFAULTS, Counter
from .._model.metrics.names import FIELDS, WITNESSES

COLUMNS = ("name", "type", "help")


def _name(value: object, where: str) -> str:
    name = values.text(value, where)
    if re.fullmatch(r"DCGM_(FI|EXP)_[A-Z0-9_]+", name.upper()):
        return name.upper()
    for field in FIELDS.values():
        if name.lower() in field.names:
            current_name = field.usual_name
            raise FleetError(f"{where}: {name} is a name of dcgm-exporter 1.x. Write {current_name}.")
    raise FleetError(f"{where}: {name[:60]!r} is not a DCGM field. Write it like DCGM_FI_DEV_SM_CLOCK.")


def _counter(value: object, where: str, separator: str = ".") -> Counter:
    entry = Section({"name": value} if isinstance(value, str) else value, where, COLUMNS, separator)
    name = entry.required("name", _name)
    known = next((counter for counter in DEFAULTS if counter.name == name), Counter(name, "gauge", name))
    return Counter(
        name,
        entry.get("type", values.one_of("gauge", "counter", "label"), known.kind),
        entry.get("help", values.text, known.help),
    )


def _separator(line: str) -> str:
    """The line's first separator, since a field's name holds none. Tabs before a comma or a semicolon only align."""
    found = re.search(r"([,;])", line.partition("\t")[0]) or re.search(r"\t\s*([,;])", line)
    return found[1] if found else "\t"


def _cells(line: str) -> list[str]:
    """The name, the type and the help text, which may itself hold separators."""
    separator = _separator(line)
    cells = next(csv.reader([line.strip()], delimiter=separator, skipinitialspace=True), [])
    if separator == "\t":
        cells = list(filter(None, cells))
    help_text = f"{separator} ".join(filter(str.strip, cells[2:]))
    return [" ".join(cell.split()) for cell in (*cells[:2], help_text)]


def _lines(path: str) -> list[str]:
    content = user_files.read(path, "The counters file", user_files.COUNTERS)
    try:
        # detect_encoding knows the byte order marks.
        return content.decode(json.detect_encoding(content)).splitlines()
    except UnicodeDecodeError:
        raise FleetError(f"The counters file {path} is not UTF-8 text. Save it as CSV in UTF-8.") from None


def from_file(value: object, where: str) -> list[Counter]:
    path = values.text(value, where)
    found: dict[str, Counter] = {}
    for number, line in enumerate(_lines(path), 1):
        try:
            cells = _cells(line)
        except csv.Error as error:
            raise FleetError(f"{path}, line {number} is not CSV: {error}.") from None
        is_header = not found and len(cells) > 1 and cells[1].lower().endswith("type")
        # Excel's own first line names the separator.
        if not any(cells) or cells[0].startswith(("#", "sep=")) or is_header:
            continue
        try:
            counter = _counter(dict(zip(COLUMNS, cells, strict=False)), f"{path}, line {number}", ", ")
        except FleetError as error:
            raise FleetError(
                f"{error} Each line has a field, a type and a help text, in that order, or starts with #."
            ) from None
        first = found.setdefault(counter.name, counter)
        if first.kind != counter.kind:
            raise FleetError(
                f"{path}, line {number}: {counter.name} is a {counter.kind} here, and a {first.kind} above. Remove one."
            )
    if not found:
        raise FleetError(
            f"The counters file {path} names no field. Write lines like: DCGM_FI_DEV_GPU_TEMP, gauge, GPU temperature."
        )
    return list(found.values())


def parse(monitoring: Section) -> list[Counter]:
    if "counters" in monitoring and "counters_file" in monitoring:
        raise FleetError(
            f"{monitoring.prefix}counters and counters_file both replace the list of fields."
            " Remove one, or use extra_counters."
        )
    if "counters_file" in monitoring:
        key = "counters_file"
        chosen = monitoring.required(key, from_file)
    else:
        key = "counters"
        chosen = monitoring.get(key, values.list_of(_counter), DEFAULTS)
    extra = monitoring.get("extra_counters", values.list_of(_counter), [])
    counters = list({counter.name: counter for counter in chosen + extra}.values())
    if not any(counter.name in WITNESSES and counter.kind != "label" for counter in counters):
        raise FleetError(
            f"{monitoring.prefix}{key} has no field that every GPU reports, so nothing could be verified."
            f" Add {WITNESSES[0]}."
        )
    return counters
