"""The second at which a window's data starts."""

from __future__ import annotations

from ..._clients.prometheus import Prometheus
from ..._model.metrics import stored
from ..._model.metrics.promql import either
from ..._model.metrics.raw import NODE_JOB
from .census import EXPORTER_JOBS, MOST_AT_A_TIME, margin_before
from .grid import FINE_STEPS, Grid, Span, at_each_tick

# Each day takes one request.
LONGEST_SEARCH = 92 * 24 * 3600


def _first_tick(server: Prometheus, grid: Grid) -> int | None:
    """The first tick at which Prometheus knew anything of the fleet."""
    select = server.raw.select
    signs = (
        select("gpufleet:node:physical_gpus"),
        select("gpufleet:node:visible_gpus"),
        select("up", NODE_JOB),
        select("up", f'job=~"{EXPORTER_JOBS}"', 'node!=""'),
        stored.question(server.raw),
    )
    promql = either(f"group({sign})" for sign in signs)
    for piece in grid.pieces(MOST_AT_A_TIME):
        if ticks := [tick for _labels, values in at_each_tick(server, promql, piece) for tick, __ in values]:
            return piece.first + min(ticks) * piece.step
    return None


def _first_second(server: Prometheus, span: Span, step: int) -> int:
    # Data that is younger than a step may have no tick yet.
    found = _first_tick(server, Grid.between(*span, step)) or span.end
    return _first_tick(server, Grid.between(max(span.start, found - step), found, 1)) or found


def next_data(server: Prometheus, after: int, now: int) -> int | None:
    """The first second with data after a window that has none. None if the search finds none."""
    span = Span(after, min(now, after + LONGEST_SEARCH))
    found = _first_second(server, span, FINE_STEPS[-1])
    return found if found < span.end else None


def oldest_data(server: Prometheus, span: Span, surroundings: Span, step: int) -> int:
    """The span's first second with data, or else its end. A span that starts in an outage counts from its start."""
    if _first_tick(server, Grid(span.start, 1, 1)) or _first_tick(server, margin_before(span, surroundings)):
        return span.start
    return _first_second(server, span, step)
