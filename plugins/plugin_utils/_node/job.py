"""Long work as a systemd unit with a result file, so that it outlives the connection and the agent.

A request has an `id`, and names its `work`. Sending it again joins the work or reads its result, and never starts it twice.
"""

from __future__ import annotations

import fcntl
import json
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

from . import commands
from .common import Json, NodeError, write_json

FOLDER = Path("/run/gpufleet-job")
WAIT_SECONDS = 20


def _result_of(request: Json, work: Callable[[Json], Json]) -> Json:
    try:
        return work(request)
    except NodeError as error:
        return {"failure": str(error), **error.details}
    except OSError as error:
        return {"failure": str(error)}


def _look(request: Json) -> Json | None:
    """One job of a kind runs at a time, so that of a killed run is waited for."""
    unit, program = f"gpufleet-{request['work']}", FOLDER / f"{request['work']}.zip"
    # While systemd executes itself anew, as in an OS upgrade, systemctl gives no state at all.
    if commands.attempt("systemctl", "is-active", unit, seconds=15)[1].split()[-1:] not in (["inactive"], ["failed"]):
        return None
    sent, result = FOLDER / f"{request['id']}.request", FOLDER / f"{request['id']}.result"
    if result.exists():
        return dict(json.loads(result.read_text()))
    if sent.exists():
        raise NodeError(f"the work on the node ended with no result. Read journalctl -u {unit} there")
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


def attend(request: Json, work: Callable[[Json], Json]) -> Json:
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
            result = _look(request)
            fcntl.lockf(lock, fcntl.LOCK_UN)
            if result is not None:
                return result
            time.sleep(0.3)
    return {"running": True}


def perform(path: Path, work: Callable[[Json], Json]) -> None:
    write_json(path.with_suffix(".result"), _result_of(json.loads(path.read_text()), work))
