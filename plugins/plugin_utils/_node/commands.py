"""Running the node's own programs."""

from __future__ import annotations

import os
import re
import subprocess

from .common import NodeError

# needrestart would restart containerd behind our back.
QUIET = {"LC_ALL": "C.UTF-8", "DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_MODE": "l"}
COMPLAINT = re.compile(r"error|fail|fatal|depends:|conflicts:|breaks:|problem|nothing provides|^[EW]: ", re.IGNORECASE)
LOGIN = re.compile(r"//[^/@\s]+@")


def attempt(*command: str, seconds: float | None = None) -> tuple[int, str]:
    """The exit status, and both streams as one."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **QUIET},
            timeout=seconds,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return 127, str(error)
    return done.returncode, done.stdout.decode(errors="replace")


def gist(output: str) -> str:
    """The complaints in a program's output, or else its end, as one line without passwords."""
    lines = [" ".join(line.split()).rstrip(".") for line in output.splitlines() if line.strip()]
    complaints = list(dict.fromkeys(filter(COMPLAINT.search, lines)))
    return LOGIN.sub("//", "; ".join(complaints[:3] or lines[-2:]))[:400]


def run(*command: str) -> str:
    status, output = attempt(*command)
    if status:
        # The job's journal keeps the whole of it.
        if "INVOCATION_ID" in os.environ:
            print(output, flush=True)
        raise NodeError(f"{command[0]} failed: {gist(output)}")
    return output


def answer(*command: str) -> str:
    """A program's output. Empty where it is missing, fails or hangs."""
    status, output = attempt(*command, seconds=15)
    return "" if status else output


def active(*units: str) -> list[str]:
    """Those of the units that run or are starting."""
    __, output = attempt("systemctl", "is-active", *units, seconds=15)
    return [unit for unit, state in zip(units, output.split()) if state in ("active", "activating")]
