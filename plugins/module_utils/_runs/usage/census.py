"""The physical fleet in the sampled parts of a window: which nodes existed, and how many of their cards reported."""

from __future__ import annotations

import functools
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from ..._base.threads import concurrently
from ..._capabilities.monitoring.usage_rules import PHYSICAL, QUARTER
from ..._clients.prometheus import AT_ONCE, RULES_LOADED, Prometheus
from ..._model.metrics.names import PLACE_LABELS
from ..._model.metrics.promql import one_of, quoted
from ..._model.metrics.raw import NODE_JOB
from ..._model.shards import SHARD, SHARDS
from . import presence
from .grid import DAY, WEEK, Grid, Sampled, Span, at_each_tick, over_time
from .presence import EXPORTER_LIST, FLEET_LIST, KUBERNETES_LIST, LISTS, RECORDED_CARD, Node
from .series import of_piece

# An outage may reach over the window's edge, so a week on either side is read too, coarsely.
MARGIN, MARGIN_STEP = WEEK, 1800
MOST_AT_A_TIME = 300
EXPORTER_JOBS = "gpu-exporter.*"


class Share(NamedTuple):
    """One node in one piece, in card-ticks."""

    pool: str
    physical: float
    visible: float


def _target_of(labels: dict[str, str]) -> tuple[str, str]:
    return labels.get("job", ""), labels.get("instance", "")


def _shard_of(labels: dict[str, str]) -> str:
    return f"{labels.get(SHARD, '')}/{labels.get(SHARDS, '')}"


class _Reader:
    """Reads the pieces, from several threads, into arrays that have an item for each tick of all of them."""

    def __init__(self, server: Prometheus, grids: list[Grid]) -> None:
        self.server = server
        self.grids = grids
        self.select = server.raw.select
        # Each piece's first tick, and then the number of all ticks.
        self.starts = [0, *accumulate(grid.size for grid in grids)]
        self.nodes: dict[str, Node] = {}
        # The bits of the lists of nodes that worked.
        self.working_lists = bytearray(self.starts[-1])
        # 1 where Prometheus ran.
        self.running = bytearray(self.starts[-1])
        # 1 where its rules ran, by shard.
        self.shards: dict[str, bytearray] = {}
        # The nodes that each exporter's series named.
        self.targets: dict[tuple[str, str], set[str]] = defaultdict(set)

    def node(self, name: str) -> Node:
        return self.nodes.get(name) or self.nodes.setdefault(name, Node(self.starts[-1]))

    def read_cards(self, piece: int) -> None:
        grid, start = self.grids[piece], self.starts[piece]
        series = of_piece(self.server, {}, grid)
        for labels, values in at_each_tick(self.server, series("node:visible_gpus"), grid):
            node = self.node(labels.get("node", ""))
            if labels.get("pool"):
                node.pools[piece] = labels["pool"]
            for tick, value in values:
                node.visible[start + tick] = max(value, node.visible[start + tick])
                self.running[start + tick] = 1
        self._read_targets(grid)

    def _read_targets(self, grid: Grid) -> None:
        witnesses = self.server.raw.witnesses()
        promql = f"group by (job, instance, {', '.join(PLACE_LABELS)}) ({witnesses})"
        for labels, __ in over_time(self.server, "max", promql, grid.coarse()):
            place = next((labels[name] for name in PLACE_LABELS if name in labels), "")
            self.targets[_target_of(labels)].add(place)

    def read_lists(self, piece: int) -> None:
        """Reads what shows that a node exists. It needs the targets that `read_cards` found in every piece."""
        seen_jobs = one_of(sorted({job for job, __ in self.targets}))
        jobs = f"job=~{quoted(EXPORTER_JOBS + '|' + seen_jobs)}"
        self._read_listed_nodes(piece, jobs)
        self._read_pools(piece)
        self._read_failing_targets(piece, jobs)
        self._read_uptime(piece)
        self._read_shards(piece)

    def _read_listed_nodes(self, piece: int, jobs: str) -> None:
        grid, start = self.grids[piece], self.starts[piece]
        terms = {
            FLEET_LIST: f"group by (node) ({self.select('up', NODE_JOB)})",
            EXPORTER_LIST: f"group by (node) ({self.select('up', jobs)})",
            KUBERNETES_LIST: f"group by (node) ({self.select('kube_node_info')})",
            RECORDED_CARD: f"max by (node) ({self.select('gpufleet:node:physical_gpus')})",
        }
        # One number for each node and tick keeps the answer small.
        packed = " or ".join(f'label_replace({bit} * {term}, "bit", "{bit}", "", "")' for bit, term in terms.items())
        for labels, values in at_each_tick(self.server, f"sum by (node) ({packed})", grid):
            if "node" not in labels:
                continue
            listed = self.node(labels["node"]).listed
            for tick, value in values:
                listed[start + tick] = value
                self.working_lists[start + tick] |= value & LISTS

    def _read_pools(self, piece: int) -> None:
        promql = f"group by (node, pool) ({self.select('up', NODE_JOB)})"
        for labels, __ in over_time(self.server, "max", promql, self.grids[piece]):
            if "node" in labels and "pool" in labels:
                self.node(labels["node"]).pools.setdefault(piece, labels["pool"])

    def _read_failing_targets(self, piece: int, jobs: str) -> None:
        grid, start = self.grids[piece], self.starts[piece]
        # Another stack's targets may not name their node. What they reported earlier does.
        nameless = self.select("up", jobs, 'node=""')
        for labels, values in at_each_tick(self.server, f"group by (job, instance) ({nameless} == 0)", grid):
            names = self.targets.get(_target_of(labels), set())
            if len(names) != 1:
                continue
            (name,) = names
            for tick, __ in values:
                self.node(name).failing[start + tick] = 1

    def _read_uptime(self, piece: int) -> None:
        grid, start = self.grids[piece], self.starts[piece]
        promql = f"group({self.select('up')}) or group({self.select(RULES_LOADED)})"
        for _labels, values in at_each_tick(self.server, promql, grid):
            for tick, __ in values:
                # Our own list of nodes works whenever Prometheus does, also when every pool is scaled to nothing.
                self.working_lists[start + tick] |= FLEET_LIST
                self.running[start + tick] = 1

    def _read_shards(self, piece: int) -> None:
        grid, start = self.grids[piece], self.starts[piece]
        rows = at_each_tick(self.server, f"group by ({SHARD}, {SHARDS}) ({self.select(RULES_LOADED)})", grid)
        for labels, values in rows:
            running = self.shards.setdefault(_shard_of(labels), bytearray(self.starts[-1]))
            for tick, __ in values:
                running[start + tick] = 1
        if not any(SHARD in labels for labels, __ in rows):
            return
        # Of a node's series, only the sums tell its shard.
        sums = f"count_over_time({self.select(PHYSICAL)}[{grid.size * grid.step + 2 * QUARTER}s])"
        promql = f"group by (node, {SHARD}, {SHARDS}) ({sums})"
        for labels, _values in at_each_tick(self.server, promql, Grid(grid.last + QUARTER, 1, 1)):
            self.node(labels.get("node", "")).shards.add(_shard_of(labels))

    def outlook(self, shards: frozenset[str]) -> tuple[bytes, int]:
        """For a node of these shards, the lists that worked, and the tick from which Prometheus has nothing.

        A list that lacks a node says nothing while the node's own shard is down.
        """
        own = [self.shards[shard] for shard in shards & self.shards.keys()] or [self.running]
        running = bytes(map(any, zip(*own, strict=True)))
        working = bytes(lists * ran for lists, ran in zip(self.working_lists, running, strict=True))
        return working, running.rfind(1) + 1


def most_devices(server: Prometheus, start: int, end: int) -> int:
    """The highest number of devices at a few moments of the window. It only sets the step."""
    promql = f"count(group by (UUID, uuid, GPU_I_ID, gpu_i_id) ({server.raw.witnesses()}))"
    counts = []
    for quarter in range(4):
        moment = Grid(end - (end - start) * quarter // 4, 1, 1)
        for _labels, values in at_each_tick(server, promql, moment):
            counts += [value for __, value in values]
    return max(counts, default=0)


def margin_before(window: Span, surroundings: Span) -> Grid:
    return Grid.between(max(window.start - MARGIN, surroundings.start - MARGIN_STEP), window.start, MARGIN_STEP)


def _grids(window: Span, gaps: list[Sampled], surroundings: Span) -> Iterator[tuple[Sampled | None, Grid]]:
    """What to read, in order of time. Ticks that are in no gap only tell which nodes existed around one."""
    start, end = window
    yield None, margin_before(window, surroundings)
    reached: float = start
    for gap in gaps:
        if gap.start > reached:
            yield None, Grid(round(gap.start), 1, 1)
        reached = gap.end
        for piece in gap.grid.pieces(min(MOST_AT_A_TIME, DAY // gap.grid.step)):
            yield gap, piece
    yield None, Grid.between(end, min(end + MARGIN, surroundings.end), MARGIN_STEP)


class Census:
    """The cards that existed at each tick of the gaps.

    A node that does not report there has its `usual` cards, or else those that are `described` for its pool.
    """

    def __init__(
        self,
        server: Prometheus,
        window: Span,
        gaps: list[Sampled],
        surroundings: Span,
        usual: dict[str, int],
        described: dict[str, int],
    ) -> None:
        grids = list(_grids(window, gaps, surroundings))
        self._reader = reader = _Reader(server, [grid for __, grid in grids])
        for read in (reader.read_cards, reader.read_lists):
            concurrently(read, range(len(grids)), AT_ONCE)
        # The position of each gap's first tick.
        self._starts: dict[Sampled, int] = {}
        for (gap, __), start in zip(grids, reader.starts, strict=False):
            if gap:
                self._starts.setdefault(gap, start)
        self._cards: dict[str, array[int]] = {}
        outlook = functools.cache(reader.outlook)
        for name, node in sorted(reader.nodes.items()):
            otherwise = usual.get(name) or described.get(node.pool(0), 0)
            self._cards[name] = array("H", presence.cards(node, *outlook(frozenset(node.shards)), otherwise))

    def _ticks(self, gap: Sampled, part: Sampled) -> slice:
        first = self._starts[gap] + (part.grid.first - gap.grid.first) // gap.grid.step
        return slice(first, first + part.grid.size)

    def seconds_without_data(self, gap: Sampled, part: Sampled) -> float:
        return self._reader.running[self._ticks(gap, part)].count(0) * part.tick_seconds

    def shares(self, gap: Sampled, part: Sampled) -> dict[str, Share]:
        """Each node in a part of a gap. One of our list has a share even if nothing tells its number of cards."""
        ticks = self._ticks(gap, part)
        piece = bisect_right(self._reader.starts, ticks.start) - 1
        found = {}
        for name, cards in self._cards.items():
            node = self._reader.nodes[name]
            if (physical := sum(cards[ticks])) or any(value & FLEET_LIST for value in node.listed[ticks]):
                found[name] = Share(node.pool(piece), physical, sum(node.visible[ticks]))
        return found
