"""The moments at which a window is sampled, and asking about them in pieces."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, Protocol, Self, TypeVar

from ..._base.errors import FleetError
from ..._base.types import Json
from ..._clients.prometheus import Prometheus, QueryTooLarge

# Primes, so that a job which repeats every few minutes is not always caught in the same phase.
FINE_STEPS = (13, 29, 59, 127, 293)
STEPS = (*FINE_STEPS, 599, 1201, 1801, 3593)
MOST_TICKS = 10500
# The server's work grows with devices times ticks.
# A large fleet gets fewer ticks, but enough that one is far below 1% of the window.
MOST_DEVICE_TICKS, ENOUGH_TICKS = 3_000_000, 1000
DAY, WEEK = 86400, 7 * 86400
PERIODS = (60, 300, 900, 3600, 6 * 3600, DAY)
MOST_PERIODS = 48

Rows = list[tuple[dict[str, str], float]]


class Span(NamedTuple):
    """The time after `start`, up to and with `end`."""

    start: int
    end: int

    @property
    def seconds(self) -> int:
        return self.end - self.start


class Grid(NamedTuple):
    """Evenly spaced ticks. They are multiples of the step since 1970, which is where a subquery puts them."""

    first: int
    size: int
    step: int

    @classmethod
    def between(cls, start: float, end: float, step: int) -> Grid:
        """The ticks after `start`, up to and with `end`."""
        before = math.floor(start / step)
        return cls((before + 1) * step, max(0, math.floor(end / step) - before), step)

    @property
    def last(self) -> int:
        return self.first + (self.size - 1) * self.step

    def coarse(self) -> Grid:
        """About a dozen ticks over the same time, for what hardly changes."""
        return Grid.between(self.first - 1, self.last, self.step * max(1, self.size // 12))

    def pieces(self, most: int) -> list[Grid]:
        firsts = range(0, self.size, most)
        return [Grid(self.first + first * self.step, min(most, self.size - first), self.step) for first in firsts]

    def halves(self) -> tuple[Grid, Grid]:
        half = self.size // 2
        return self._replace(size=half), Grid(self.first + half * self.step, self.size - half, self.step)


def finest_step(window: Span) -> int:
    return next((step for step in FINE_STEPS if window.seconds / step <= MOST_TICKS), FINE_STEPS[-1])


def step_for(window: Span, sampled_seconds: int, devices: int) -> int:
    """The time between ticks, if so much of the window has to be sampled."""
    fine = finest_step(window)
    affordable = max(ENOUGH_TICKS, MOST_DEVICE_TICKS / max(1, devices))
    return next((step for step in STEPS if step >= fine and sampled_seconds / step <= affordable), STEPS[-1])


def periods(span: Span, step: int) -> list[Span]:
    """The bars of the chart. The server is asked about one at a time. A rest of less than a step joins the last."""
    period = next((period for period in PERIODS if (span.seconds - step) / period <= MOST_PERIODS), PERIODS[-1])
    borders = range(span.start + period, span.end - step, period)
    return [Span(*pair) for pair in pairwise([span.start, *borders, span.end])]


class Sampled(NamedTuple):
    """A span, and the ticks that stand for equal parts of it."""

    start: float
    end: float
    grid: Grid

    @classmethod
    def of(cls, span: Span, step: int) -> Sampled:
        # A span that is shorter than the step gets one tick.
        return cls(*span, Grid.between(*span, min(step, span.seconds)))

    @property
    def tick_seconds(self) -> float:
        return (self.end - self.start) / self.grid.size

    def ticks_before(self, moment: float) -> int:
        return min(self.grid.size, max(0, round((moment - self.start) / self.tick_seconds)))

    def within(self, span: Span) -> Sampled | None:
        """Its part in the span, to the nearest tick."""
        first, last = map(self.ticks_before, span)
        if first == last:
            return None
        grid = Grid(self.grid.first + first * self.grid.step, last - first, self.grid.step)
        return Sampled(self.start + first * self.tick_seconds, self.start + last * self.tick_seconds, grid)


class _Divisible(Protocol):
    @property
    def size(self) -> int: ...

    def halves(self) -> tuple[Self, Self]: ...


Ticks = TypeVar("Ticks", bound=_Divisible)


def halving(server: Prometheus, ask: Callable[[Ticks], list[Json]], ticks: Ticks) -> list[Json]:
    """The rows of a query, asked again in halves while the server finds it too large."""
    try:
        return ask(ticks) if ticks.size else []
    except FleetError as error:
        if ticks.size == 1 or not isinstance(error, QueryTooLarge):
            raise FleetError(f"{server.title} cannot be queried: {error}") from None
    return [row for half in ticks.halves() for row in halving(server, ask, half)]


def finite(rows: list[Json]) -> Rows:
    values = ((row["metric"], float(row["value"][1])) for row in rows)
    return [(labels, value) for labels, value in values if math.isfinite(value)]


def over_time(server: Prometheus, function: str, promql: str, grid: Grid) -> Rows:
    """Each series's labels, and the function of its values. Labels come twice where the piece was halved."""

    def ask(part: Grid) -> list[Json]:
        # Both ends of the range lie a second after a tick,
        # so it does not matter that Prometheus 2 includes the left one and 3 does not.
        return server.query(f"{function}_over_time(({promql})[{part.size * part.step}s:{part.step}s])", part.last + 1)

    return finite(halving(server, ask, grid))


def at_each_tick(server: Prometheus, promql: str, grid: Grid) -> list[tuple[dict[str, str], list[tuple[int, int]]]]:
    """Labels, and whole values by the tick's position in the grid."""
    rows = halving(server, lambda part: server.query_range(promql, part.first, part.last, part.step), grid)

    def by_position(samples: list[tuple[float, str]]) -> list[tuple[int, int]]:
        return [(round((time - grid.first) / grid.step), int(float(value))) for time, value in samples]

    return [(row["metric"], by_position(row["values"])) for row in rows]
