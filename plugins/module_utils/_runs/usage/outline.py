"""A window in sections: recorded sums where there are any, and samples in the gaps."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..._base.errors import FleetError
from ..._base.threads import with_progress
from ..._clients.prometheus import AT_ONCE, Prometheus
from ..._description.description import Fleet
from . import grid, holders, sums
from .census import Census, Share, most_devices
from .coverage import Run
from .grid import Grid, Sampled, Span
from .oldest import oldest_data


class Section(NamedTuple):
    """Some nodes over some time, a day at most. No time of a node is in two sections."""

    start: float
    end: float
    # What a tick of the shares, and of what is read, stands for.
    tick_hours: float
    # Moments in it at which to ask for samples.
    grid: Grid
    shares: dict[str, Share]
    read: Callable[[], holders.Piece]

    def keeping(self, is_wanted: Callable[[str, Share], bool]) -> Section:
        return self._replace(shares={node: share for node, share in self.shares.items() if is_wanted(node, share)})


class Outline(NamedTuple):
    """What is known of a window before any pod is read."""

    # The time between the ticks in the gaps.
    step: int
    # The window from its oldest data on.
    periods: list[Span]
    sections: list[Section]
    hours_before_data: float
    # The length of the gaps.
    hours_sampled: float
    hours_without_data: float
    # Nodes of the fleet whose number of cards nothing tells.
    silent: list[str]


def _summed(server: Prometheus, survey: sums.Survey, periods: list[Span], described: dict[str, int]) -> list[Section]:
    def section(pair: tuple[Run, set[str]]) -> Section:
        run, nodes = pair
        tick_hours = run.span.seconds / run.size / 3600
        ticks = Sampled.of(run.span, grid.FINE_STEPS[-1]).grid
        shares = sums.shares(server, run, survey.cards, described)
        whole = Section(*run.span, tick_hours, ticks, shares, functools.partial(sums.read, server, run))
        # Kubernetes also lists nodes that have no GPU. Ours have a pool.
        return whole.keeping(lambda node, share: node in nodes and bool(share.physical or share.pool))

    borders = [period.start for period in periods]
    parts = [(part, nodes) for run, nodes in survey.coverage.nodes.items() for part in run.cut(borders)]
    return with_progress("Prometheus to count the window's GPUs", section, parts, AT_ONCE)


def _parts(gaps: dict[Span, Sampled], periods: list[Span]) -> Iterator[tuple[Span, Sampled]]:
    for span, gap in gaps.items():
        yield from ((span, part) for period in periods if (part := gap.within(period)))


def of_window(server: Prometheus, fleet: Fleet, window: Span, now: int) -> Outline:
    finest = grid.finest_step(window)
    if not Grid.between(*window, finest).size:
        raise FleetError("gpufleet_usage_window is too short to hold a sample. Give a minute or more.")
    survey = sums.survey(server, window, now)
    first_sum = min((run.span.start for run in survey.coverage.nodes), default=window.end)
    oldest = oldest_data(server, Span(window.start, first_sum), survey.surroundings, finest)
    # Only this sets the ticks, so a window that reaches further back gives the same figures.
    with_data = Span(oldest, window.end)
    spans = [Span(max(start, oldest), end) for start, end in survey.coverage.gaps(window) if end > oldest]
    seconds_sampled = sum(span.seconds for span in spans)
    step = grid.step_for(with_data, seconds_sampled, most_devices(server, *with_data))
    gaps = {span: Sampled.of(span, step) for span in spans}
    described = {pool.name: pool.expected_gpus or 0 for pool in fleet.pools}
    census = Census(server, with_data, list(gaps.values()), survey.surroundings, survey.cards, described)
    periods = grid.periods(with_data, step)

    sections = _summed(server, survey, periods, described)
    seconds_without_data = 0.0
    for span, part in _parts(gaps, periods):
        shares = census.shares(gaps[span], part)
        lacking = {node: share for node, share in shares.items() if not survey.coverage.covers(node, span)}
        read = functools.partial(holders.read, server, fleet, part.grid)
        sections.append(Section(part.start, part.end, part.tick_seconds / 3600, part.grid, lacking, read))
        seconds_without_data += census.seconds_without_data(gaps[span], part)

    listed = {node for section in sections for node in section.shares}
    sections = [section.keeping(lambda __, share: share.physical > 0) for section in sections]
    return Outline(
        step=step,
        periods=periods,
        sections=sorted(sections, key=lambda section: section.start),
        hours_before_data=(oldest - window.start) / 3600,
        hours_sampled=seconds_sampled / 3600,
        hours_without_data=seconds_without_data / 3600,
        silent=sorted(listed.difference(*(section.shares for section in sections))),
    )
