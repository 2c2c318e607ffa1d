"""Running programs, writing files and waiting."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from .layout import LabError


def say(text: str) -> None:
    sys.stderr.write(f"lab: {text}\n")


def run(*command: str | Path, check: bool = True) -> str:
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)
    if check and done.returncode:
        raise LabError(f"`{' '.join(map(str, command))[:200]}` failed:\n{(done.stdout + done.stderr)[-3000:]}")
    return done.stdout


def write(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode)
    path.chmod(mode)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def link(path: Path, target: str | Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def wait_until(condition: Callable[[], object], what: str, seconds: float = 120, pause: float = 0.3) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise LabError(f"Waited {seconds:.0f} s for {what}.")
        time.sleep(pause)
