"""Printing a run's result as plain lines, whatever the stdout callback.

A `debug` task would print them as a quoted list, or not at all.
"""

from __future__ import annotations

import atexit
import functools
import os
from collections.abc import Iterable

from ansible import constants
from ansible.utils.display import Display

from ..module_utils._base.reports import without_controls
from . import _run_notes


def show_last(lines: Iterable[str]) -> None:
    """Keeps the lines for the run's very end. They follow Ansible's recap, which has a line for each node.

    The action that calls this must call `print_at_exit` as it is imported.
    """
    text = "".join(f"{without_controls(line)}\n" for line in lines)
    with _run_notes.path("last lines", None).open("a", encoding="utf-8", errors="replace") as file:
        file.write(f"\n{text}")


def _stdout_is_json() -> bool:
    """A program reads it then, as that of ansible.posix.json."""
    return "json" in str(constants.DEFAULT_STDOUT_CALLBACK)  # type: ignore[attr-defined]


def _print(owner: int) -> None:
    path = _run_notes.path("last lines", None)
    if os.getpid() == owner and path.exists():
        Display().display(path.read_text(encoding="utf-8").removeprefix("\n"), stderr=_stdout_is_json())


@functools.cache
def print_at_exit() -> None:
    """Ansible imports an action in the playbook's own process, and removes the notes only after this has run."""
    atexit.register(_print, os.getpid())
