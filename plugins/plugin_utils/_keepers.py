"""Starting the keeper of a node's turn, and letting it end that turn when the playbook exits in the middle of it.

No task runs after a parser error, an interrupt, or the loss of a play's last host.
"""

from __future__ import annotations

import atexit
import fcntl
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils._base.polling import attempts
from ..module_utils._base.types import Params
from ..module_utils._clients.kube import credentials
from ..module_utils._maintenance import keeper
from . import _run_notes

COLLECTIONS = Path(__file__).parents[5]
PROGRAM = (
    f"import json, sys; sys.path.insert(0, sys.argv[1]); from {keeper.__name__} import keep; sys.path.pop(0);"
    " keep(**json.load(sys.stdin))"
)
EXIT_SECONDS = 30


def _lock() -> Path:
    """The file on which every keeper holds a shared lock for as long as it lives."""
    return _run_notes.path("keepers", None)


def _ended() -> Path:
    return _run_notes.path("run ended", None)


def start(arguments: Params, environment: Mapping[str, object]) -> None:
    """Starts a keeper from a task's worker, with the arguments of the claim.

    The credentials go through a pipe, and into no file.
    """
    request = {
        "access": {name: arguments.get(name) for name in credentials.ARGUMENTS},
        "node": arguments["name"],
        "run": arguments["run"],
        "playbook_pid": os.getppid(),
        "ended": str(_ended()),
        "fail_at_exit": boolean(arguments.get("fail_at_exit") or False),
    }
    with _lock().open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        process = subprocess.Popen(
            [sys.executable, "-c", PROGRAM, str(COLLECTIONS)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **{name: str(value) for name, value in environment.items()}},
            pass_fds=[lock.fileno()],
            text=True,
        )
    if process.stdin:
        with process.stdin:
            json.dump(request, process.stdin)


def _await_keepers(owner: int) -> None:
    if os.getpid() != owner or not _lock().exists():
        return
    _ended().touch()
    with _lock().open() as lock:
        for __ in attempts(EXIT_SECONDS, 0.05, waiting_for="the open turns to end"):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            return


def end_turns_at_exit() -> None:
    """Makes the playbook's process wait for its keepers as it exits.

    That comes before Ansible removes the folder of the notes, which it has registered earlier.
    """
    atexit.register(_await_keepers, os.getpid())
