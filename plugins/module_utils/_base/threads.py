"""Running the same work on many items at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from .types import Item, Outcome

CONCURRENCY = 16
# Reading a node is mostly waiting for it.
READERS = 64


def concurrently(work: Callable[[Item], Outcome], items: Iterable[Item], at_once: int = CONCURRENCY) -> list[Outcome]:
    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(work, items))
