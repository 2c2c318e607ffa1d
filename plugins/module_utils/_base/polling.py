"""Polling until a deadline, on the clock that tests can replace."""

from __future__ import annotations

from collections.abc import Iterator

from . import clock
from .progress import Wait, showing


def attempts(seconds: float, pause: float = 1, *, waiting_for: str) -> Iterator[Wait]:
    """Yields at once, and again after each pause until the time is up. From the first pause on, the user is told."""
    deadline = clock.monotonic() + seconds
    wait = Wait(waiting_for, seconds)
    yield wait
    with showing(wait):
        while (left := deadline - clock.monotonic()) > 0:
            clock.sleep(min(pause, left))
            yield wait
