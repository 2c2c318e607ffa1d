"""Long work as a systemd unit with a result file, so that it outlives the connection and the agent.

A request has an `id`, and names its `work`.
Sending it again joins the work or reads its result, and never starts it twice.
"""

from __future__ import annotations

import fcntl
import json
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from . import commands
from .common import NodeError, write_json

if TYPE_CHECKING:
    from ...module_utils._model.node.actions import Job, Message


FOLDER = Path("/run/gpufleet-job")
WAIT_SECONDS = 20
Request = TypeVar("Request", bound="Job")


def _result_of(request: Request, work: Callable[[Request], Message]) -> Message:
    try:
        return work(request)
    except NodeError as error:
        return {"failure": str(error), **error.details}
    except OSError as error:
        return {"failure": str(error)}


def _is_idle(unit: str) -> bool:
    __, output = commands.attempt("systemctl", "is-active", unit, seconds=15)
    # While systemd executes itself anew, as in an OS upgrade, systemctl gives no state at all.
    return output.split()[-1:] in (["inactive"], ["failed"])


def _start_or_collect(request: Job) -> Message | None:
    """The result, once there is one. One job of a kind runs at a time, so that of a killed run is waited for."""
    unit = f"gpufleet-{request['work']}"
    if not _is_idle(unit):
        return None
    sent = FOLDER / f"{request['id']}.request"
    result = FOLDER / f"{request['id']}.result"
    if result.exists():
        return dict(json.loads(result.read_text()))
    if sent.exists():
        raise NodeError(f"the work on the node ended with no result. Read journalctl -u {unit} there")
    program = FOLDER / f"{request['work']}.zip"
    shutil.copyfile(sys.argv[0], program)
    write_json(sent, request)
    commands.run(
        "systemd-run",
        "--collect",
        f"--unit={unit}",
        "--setenv=HOME=/root",
        sys.executable,
        "-I",
        str(program),
        "perform",
        str(sent),
    )
    return None


def attend(request: Request, work: Callable[[Request], Message]) -> Message:
    """The result, or `running` after a short wait."""
    if not Path("/run/systemd/system").exists():
        return _result_of(request, work)
    try:
        FOLDER.mkdir(0o700, exist_ok=True)
        lock = (FOLDER / "lock").open("w")
    except PermissionError:
        raise NodeError("this needs root. Set become: true") from None
    deadline = time.monotonic() + WAIT_SECONDS
    with lock:
        while time.monotonic() < deadline:
            fcntl.lockf(lock, fcntl.LOCK_EX)
            result = _start_or_collect(request)
            fcntl.lockf(lock, fcntl.LOCK_UN)
            if result is not None:
                return result
            time.sleep(0.3)
    return {"running": True}


def perform(path: Path, work: Callable[[Job], Message]) -> None:
    """The unit's side: does the work of the request at `path`, and leaves the result beside it."""
    request = json.loads(path.read_text())
    write_json(path.with_suffix(".result"), _result_of(request, work))
