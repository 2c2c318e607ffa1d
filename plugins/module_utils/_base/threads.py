"""Running work in threads."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait

from .types import Item, Outcome

CONCURRENCY = 16
# Reading a node is mostly waiting for it.
READERS = 64
# Long enough for a thread to send a request. It cannot run while the caller parses JSON.
HEAD_START = 0.002


def concurrently(work: Callable[[Item], Outcome], items: Iterable[Item], at_once: int = CONCURRENCY) -> list[Outcome]:
    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(work, items))


def in_background(work: Callable[[Item], Outcome], item: Item) -> Future[Outcome]:
    pool = ThreadPoolExecutor(1)
    begun = pool.submit(work, item)
    pool.shutdown(wait=False)
    wait([begun], HEAD_START)
    return begun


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
