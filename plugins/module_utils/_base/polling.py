"""Polling until a deadline, on the clock that tests can replace."""

from __future__ import annotations

from collections.abc import Iterator

from . import clock


def attempts(seconds: float, pause: float = 1) -> Iterator[None]:
    """Yields at once, and again after each pause until the time is up."""
    deadline = clock.monotonic() + seconds
    yield
    while (left := deadline - clock.monotonic()) > 0:
        clock.sleep(min(pause, left))
        yield
