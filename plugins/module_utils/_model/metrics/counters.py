"""The fields that our dcgm-exporter collects."""

from __future__ import annotations

from typing import NamedTuple

from .names import FIELDS


class Counter(NamedTuple):
    name: str
    kind: str
    help: str


# The hardware's counters, which only one DCGM engine on a node can read.
PROFILING = "DCGM_FI_PROF_"
# These are the names up to exporter 4.8. Later ones still take them from a counters file.
DEFAULTS = [Counter(field.usual_name, field.kind, field.help) for field in FIELDS.values() if field.help]


def without_profiling(counters: list[Counter]) -> list[Counter]:
    return [counter for counter in counters if not counter.name.upper().startswith(PROFILING)]


def as_csv(counters: list[Counter]) -> str:
    """The exporter's counters file. The exporter stops at a comma or a quote in a help text."""
    helps = (" ".join(counter.help.replace(",", ";").replace('"', "'").split()) for counter in counters)
    return "".join(f"{counter.name}, {counter.kind}, {text}\n" for counter, text in zip(counters, helps, strict=True))
