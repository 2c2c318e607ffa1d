"""Running work in threads."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait

from .progress import Wait, showing
from .types import Item, Outcome

CONCURRENCY = 16
# Reading a node is mostly waiting for it.
READERS = 64
# Long enough for a thread to send a request. It cannot run while the caller parses JSON.
HEAD_START = 0.002


def concurrently(work: Callable[[Item], Outcome], items: Iterable[Item], at_once: int = CONCURRENCY) -> list[Outcome]:
    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(work, items))


def with_progress(
    waiting_for: str, work: Callable[[Item], Outcome], items: Iterable[Item], at_once: int
) -> list[Outcome]:
    """As `concurrently`, and the user is told how many are done."""
    items = list(items)
    shown, counter = Wait(waiting_for, state=f"0 of {len(items):,} done"), itertools.count(1)

    def work_and_count(item: Item) -> Outcome:
        outcome = work(item)
        done = next(counter)
        # Each update is a write. The last items are those that may take long.
        if done % at_once == 0 or len(items) - done < at_once:
            shown.update(f"{done:,} of {len(items):,} done")
        return outcome

    with showing(shown):
        return concurrently(work_and_count, items, at_once)


def on_nodes(work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """For one item on each node."""
    return with_progress("the nodes", work, items, READERS)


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
