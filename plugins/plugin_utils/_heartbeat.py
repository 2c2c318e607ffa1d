"""Saying what a long task is waiting for. AWX may also drop a job that is silent for five minutes."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator

from ansible.playbook.task import Task
from ansible.utils.display import Display

from ..module_utils._base import clock, progress
from ..module_utils._base.types import Params
from . import _run_notes

FIRST_SECONDS, EVERY_SECONDS = 10, 30


def title(task: Task, task_vars: Params | None) -> str:
    host = (task_vars or {}).get("inventory_hostname")
    place = f" on {host}" if host and host != "localhost" else ""
    return f'the task "{task.name or task.action}"{place}'


@contextlib.contextmanager
def beating(task: Task, task_vars: Params | None, first: float) -> Iterator[None]:
    """Shows the waits of this worker and of the module that it starts, or else the task's name."""
    path = _run_notes.path("progress", os.getpid())
    whole = progress.Wait(title(task, task_vars))
    ended = threading.Event()

    def beat() -> None:
        pause = first
        while not ended.wait(pause):
            waits = [] if task.no_log else progress.read(path)
            lines = progress.lines(waits or [whole], clock.now())
            # Not on stdout, where a callback may be writing JSON.
            Display().display("\n".join(lines), stderr=True)
            pause = EVERY_SECONDS

    os.environ[progress.VARIABLE] = str(path)
    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        del os.environ[progress.VARIABLE]
        path.unlink(missing_ok=True)
