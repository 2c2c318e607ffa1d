"""Running the same work on many items at once."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from .types import Item, Outcome

CONCURRENCY = 16
# Reading a node is mostly waiting for it.
READERS = 64


def concurrently(work: Callable[[Item], Outcome], items: Iterable[Item], at_once: int = CONCURRENCY) -> list[Outcome]:
    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(work, items))


def read_ahead(work: Callable[[Item], Outcome], items: Iterable[Item], at_once: int) -> Iterator[Outcome]:
    """The outcomes in order. Unlike `map`, it waits for a slow consumer, so that only a few are in memory."""
    begun: deque[Future[Outcome]] = deque()
    with ThreadPoolExecutor(at_once) as pool:
        for item in items:
            begun.append(pool.submit(work, item))
            if len(begun) > 2 * at_once:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
