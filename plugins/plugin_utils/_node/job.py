"""Long work as a systemd unit with a result file, so that it outlives the connection and the agent.

A request has an `id`. Sending it again joins the work or reads its result, and never starts it twice.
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

UNIT = "gpufleet-driver"
FOLDER = Path("/run/gpufleet-job")
PROGRAM = FOLDER / "node.zip"
WAIT_SECONDS = 20


def _look(request: Json) -> Json | None:
    """One job runs at a time, so that of a killed run is waited for."""
    # While systemd executes itself anew, as in an OS upgrade, systemctl gives no state at all.
    if commands.attempt("systemctl", "is-active", UNIT, seconds=15)[1].split()[-1:] not in (["inactive"], ["failed"]):
        return None
    sent, result = FOLDER / f"{request['id']}.request", FOLDER / f"{request['id']}.result"
    if result.exists():
        return dict(json.loads(result.read_text()))
    if sent.exists():
        raise NodeError(f"the work on the node ended with no result. Read journalctl -u {UNIT} there")
    shutil.copyfile(sys.argv[0], PROGRAM)
    write_json(sent, request)
    commands.run("systemd-run", "--collect", f"--unit={UNIT}", "--setenv=HOME=/root", sys.executable, "-I", str(PROGRAM), "perform", str(sent))
    return None


def attend(request: Json) -> Json:
    """The result, or `running` after a short wait."""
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
    try:
        result = work(json.loads(path.read_text()))
    except NodeError as error:
        result = {"failure": str(error), **error.details}
    except OSError as error:
        result = {"failure": str(error)}
    write_json(path.with_suffix(".result"), result)
