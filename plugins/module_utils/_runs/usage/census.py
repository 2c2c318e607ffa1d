"""The physical fleet over a window: which nodes existed, and how many of their cards reported."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from ..._base.threads import concurrently
from ..._clients.prometheus import Prometheus
from ..._model.metrics.names import PLACE_LABELS
from ..._model.metrics.promql import one_of, quoted
from ..._model.metrics.raw import NODE_JOB, Raw
from . import presence
from .grid import Grid, at_each_tick, over_time
from .presence import EXPORTER_LIST, FLEET_LIST, KUBERNETES_LIST, LISTS, RECORDED_CARD, Node
from .series import of_piece

# An outage may reach over the window's edge, so a week on either side is read too, coarsely.
MARGIN, MARGIN_STEP = 7 * 86400, 1800
AT_ONCE = 4


class Share(NamedTuple):
    """One node in one piece, in card-ticks."""

    pool: str
    physical: int
    visible: int


@dataclass
class Census:
    # For each piece, by node.
    shares: list[dict[str, Share]]
    ticks_before_data: int
    ticks_without_data: int
    # Nodes of the fleet whose number of cards nothing tells.
    silent: list[str]


class _Reader:
    def __init__(self, server: Prometheus, grids: list[Grid]) -> None:
        self.server, self.grids = server, grids
        self.select = Raw(server.matchers).select
        self.starts = [0, *accumulate(grid.size for grid in grids)]
        self.nodes: dict[str, Node] = {}
        self.working_lists, self.running, self.gpu_data = (bytearray(self.starts[-1]) for __ in range(3))
        self.targets: dict[tuple[str, str], set[str]] = defaultdict(set)

    def node(self, name: str) -> Node:
        return self.nodes.get(name) or self.nodes.setdefault(name, Node(self.starts[-1]))

    def read_cards(self, piece: int) -> None:
        grid, start = self.grids[piece], self.starts[piece]
        for labels, values in at_each_tick(self.server, of_piece(self.server, {}, grid)("node:visible_gpus"), grid):
            node = self.node(labels.get("node", ""))
            if labels.get("pool"):
                node.pools[piece] = labels["pool"]
            for tick, value in values:
                node.visible[start + tick] = max(value, node.visible[start + tick])
                self.gpu_data[start + tick] = self.running[start + tick] = 1
        witnesses = Raw(self.server.matchers).witnesses()
        for labels, __ in over_time(
            self.server, "max", f"group by (job, instance, {', '.join(PLACE_LABELS)}) ({witnesses})", grid.coarse()
        ):
            self.targets[labels.get("job", ""), labels.get("instance", "")].add(
                next((labels[name] for name in PLACE_LABELS if name in labels), "")
            )

    def read_lists(self, piece: int) -> None:
        grid, start = self.grids[piece], self.starts[piece]
        jobs = f"job=~{quoted('gpu-exporter.*|' + one_of(sorted({job for job, __ in self.targets})))}"
        exporters, fleet = self.select("up", jobs), self.select("up", NODE_JOB)
        terms = {
            FLEET_LIST: f"group by (node) ({fleet})",
            EXPORTER_LIST: f"group by (node) ({exporters})",
            KUBERNETES_LIST: f"group by (node) ({self.select('kube_node_info')})",
            RECORDED_CARD: f"max by (node) ({self.select('gpufleet:node:physical_gpus')})",
        }
        # One number for each node and tick keeps the answer small.
        packed = " or ".join(f'label_replace({bit} * {term}, "bit", "{bit}", "", "")' for bit, term in terms.items())
        for labels, values in at_each_tick(self.server, f"sum by (node) ({packed})", grid):
            if "node" in labels:
                listed = self.node(labels["node"]).listed
                for tick, value in values:
                    listed[start + tick] = value
                    self.working_lists[start + tick] |= value & LISTS
                    self.gpu_data[start + tick] |= bool(value & ~KUBERNETES_LIST)
        for labels, __ in over_time(self.server, "max", f"group by (node, pool) ({fleet})", grid):
            if "node" in labels and "pool" in labels:
                self.node(labels["node"]).pools.setdefault(piece, labels["pool"])
        # Another stack's targets may not name their node. What they reported earlier does.
        nameless = self.select("up", jobs, 'node=""')
        for labels, values in at_each_tick(self.server, f"group by (job, instance) ({nameless} == 0)", grid):
            names = self.targets.get((labels.get("job", ""), labels.get("instance", "")), set())
            for tick, __ in values if len(names) == 1 else ():
                self.node(min(names)).failing[start + tick] = 1
        for _labels, values in at_each_tick(
            self.server, f"group({self.select('up')}) or group({self.select('gpufleet:rules:info')})", grid
        ):
            for tick, __ in values:
                # Our own list of nodes works whenever Prometheus does, also when every pool is scaled to nothing.
                self.working_lists[start + tick] |= FLEET_LIST
                self.running[start + tick] = 1


def most_devices(server: Prometheus, start: int, end: int) -> int:
    """From a few moments. It only sets the step."""
    count = f"count(group by (UUID, uuid, GPU_I_ID) ({Raw(server.matchers).witnesses()}))"
    moments = (Grid(end - (end - start) * part // 4, 1, 1) for part in range(4))
    return max(
        (
            value
            for moment in moments
            for _labels, values in at_each_tick(server, count, moment)
            for __, value in values
        ),
        default=0,
    )


def take(server: Prometheus, pieces: list[Grid], now: float, described: dict[str, int]) -> Census:
    """`described` has the cards that a node of each pool should have."""
    first, last = pieces[0].first, pieces[-1].last
    reader = _Reader(
        server,
        [
            Grid.between(first - MARGIN, first - 1, MARGIN_STEP),
            *pieces,
            Grid.between(last, min(now, last + MARGIN), MARGIN_STEP),
        ],
    )
    for read in (reader.read_cards, reader.read_lists):
        concurrently(read, range(len(reader.grids)), AT_ONCE)
    start, end = reader.starts[1], reader.starts[-2]
    oldest = min(end, max(start, reader.gpu_data.find(1) if 1 in reader.gpu_data else end))
    census = Census([{} for __ in pieces], oldest - start, reader.running[oldest:end].count(0), [])
    for name, node in sorted(reader.nodes.items()):
        cards = presence.cards(node, reader.working_lists, reader.running.rfind(1) + 1, described.get(node.pool(0), 0))
        if not any(cards) and any(value & FLEET_LIST for value in node.listed[start:end]):
            census.silent.append(name)
        for piece, shares in enumerate(census.shares, 1):
            ticks = slice(max(oldest, reader.starts[piece]), reader.starts[piece + 1])
            if physical := sum(cards[ticks]):
                shares[name] = Share(node.pool(piece), physical, sum(node.visible[ticks]))
    return census
