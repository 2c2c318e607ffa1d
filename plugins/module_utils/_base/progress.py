"""What a module is waiting for.

A module can print nothing before it ends. So it keeps its waits in a file, which its action reads and shows.
"""

from __future__ import annotations

import contextlib
import json
import os
import threading
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from . import clock
from .reports import printable

# The action sets it to the file's path.
VARIABLE = "GPUFLEET_PROGRESS_FILE"
MOST_LINES = 4
LINE_LENGTH = 500
BRIEF_SECONDS = 4


@dataclass(eq=False)
class Wait:
    """`what` follows "Waiting for", `limit` is in seconds, and `state` says how far it is."""

    what: str
    limit: float | None = None
    state: str = ""
    since: float = field(default_factory=lambda: clock.now())

    def update(self, state: str) -> None:
        if state != self.state:
            self.state = state
            _BOARD.note_update(self)

    def line(self, now: float) -> str:
        limit = f" of at most {duration(self.limit)}" if self.limit else ""
        state = f"; {self.state}" if self.state else ""
        return f"Waiting for {self.what} ({duration(now - self.since)}{limit}){state}"


class _Board:
    """The waits of this process, in the order in which they began."""

    def __init__(self) -> None:
        self.waits: list[Wait] = []
        self.lock = threading.Lock()

    def _write(self) -> None:
        if not (path := os.environ.get(VARIABLE)):
            return
        draft = Path(f"{path}.{os.getpid()}")
        # A module that is interrupted outlives the folder, and its work matters more than this.
        with contextlib.suppress(OSError):
            draft.write_text(json.dumps(list(map(asdict, self.waits))))
            draft.replace(path)

    def add(self, wait: Wait) -> None:
        with self.lock:
            self.waits.append(wait)
            self._write()

    def remove(self, wait: Wait) -> None:
        with self.lock:
            self.waits.remove(wait)
            self._write()

    def note_update(self, wait: Wait) -> None:
        with self.lock:
            if wait in self.waits:
                self._write()


_BOARD = _Board()


@contextlib.contextmanager
def showing(wait: Wait) -> Iterator[Wait]:
    _BOARD.add(wait)
    try:
        yield wait
    finally:
        _BOARD.remove(wait)


def read(path: Path) -> list[Wait]:
    try:
        return [Wait(**entry) for entry in json.loads(path.read_text())]
    except FileNotFoundError:
        return []


def duration(seconds: float) -> str:
    """Such as 45s, 2m30s or 1h5m."""
    minutes, rest = divmod(max(round(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "m")) if hours else ((minutes, "m"), (rest, "s"))
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"


def lines(waits: list[Wait], now: float) -> list[str]:
    """One line for each thing that is waited for, however many threads wait for it."""
    # A long wait makes brief ones again and again, which say nothing more.
    lasting = [wait for wait in waits if now - wait.since >= BRIEF_SECONDS] or waits
    distinct = list({wait.what: wait for wait in reversed(lasting)}.values())[::-1]
    shown = [printable(wait.line(now), LINE_LENGTH) for wait in distinct[:MOST_LINES]]
    if len(distinct) > MOST_LINES:
        shown.append(f"... and {len(distinct) - MOST_LINES} more")
    return shown
