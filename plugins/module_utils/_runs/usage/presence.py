"""How many cards each node had at each tick, whether they reported or not. No I/O."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from itertools import groupby

# The lists that can show a node to exist, as bits. Above them is the recorded number of its cards.
FLEET_LIST, EXPORTER_LIST, KUBERNETES_LIST, RECORDED_CARD = 1, 2, 4, 8
LISTS = FLEET_LIST | EXPORTER_LIST | KUBERNETES_LIST


class Node:
    """Arrays have an item for each tick. A thousand nodes' lists would take gigabytes."""

    def __init__(self, ticks: int) -> None:
        self.visible, self.listed, self.failing = (array("H", bytes(2 * ticks)) for __ in range(3))
        # The pool that its series named, by the piece of the window.
        self.pools: dict[int, str] = {}

    def pool(self, piece: int) -> str:
        """The pool that it was last seen in, or else first."""
        return self.pools.get(
            max((seen for seen in self.pools if seen <= piece), default=min(self.pools, default=0)), ""
        )


def _existence(node: Node, working_lists: Sequence[int], blind_from: int) -> list[bool]:
    exists = [bool(a or b or c) for a, b, c in zip(node.visible, node.listed, node.failing, strict=True)]
    end = 0
    for seen, length in [(seen, len(list(run))) for seen, run in groupby(exists)]:
        start, end = end, end + length
        if seen or start == 0 or (end == len(exists) and start < blind_from):
            continue
        # The node is taken to be there until a list that had it goes on without it.
        knew_it = (node.listed[start - 1] | (node.listed[end] if end < len(exists) else 0)) & LISTS
        removed = next((tick for tick in range(start, end) if working_lists[tick] & knew_it), end)
        exists[start:removed] = [True] * (removed - start)
    return exists


def cards(node: Node, working_lists: Sequence[int], blind_from: int, described: int) -> list[int]:
    """`blind_from` is the tick from which Prometheus has nothing at all. `described` serves for a node that never reported."""
    found: list[int] = []
    for exists, run in groupby(_existence(node, working_lists, blind_from)):
        life = slice(len(found), len(found) + len(list(run)))
        visible, recorded = node.visible[life], [value // RECORDED_CARD for value in node.listed[life]]
        usual = (max(visible) or max(recorded) or max(node.visible) or described) if exists else 0
        found += [max(seen, noted or usual) for seen, noted in zip(visible, recorded, strict=True)]
    return found
