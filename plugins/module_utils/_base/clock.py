"""The time, and waiting for it. Callers write `clock.now()`, so that a test can replace these functions."""

from __future__ import annotations

import time


def now() -> float:
    """Seconds since the epoch, for records that other runs read."""
    return time.time()


def monotonic() -> float:
    return time.monotonic()


def sleep(seconds: float) -> None:
    time.sleep(seconds)
