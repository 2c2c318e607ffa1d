"""Built parts, each kept under a hash of its inputs. Several labs may share them."""

import fcntl
import hashlib
import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from . import layout
from .system import link, say

# A lab that is still starting, and a bare API server, have no folder to show that they use a part.
KEPT_SECONDS = 24 * 3600


def _digest(inputs: Iterable[str | Path]) -> str:
    digest = hashlib.sha256()
    for item in inputs:
        digest.update(item.read_bytes() if isinstance(item, Path) else item.encode())
    return digest.hexdigest()[:12]


def _note_use(version: Path) -> None:
    """A link to the lab's running state, which leads nowhere once the lab is down."""
    link(version.with_suffix(".users") / _digest([str(layout.RUN)]), layout.RUN)


def _is_in_use(version: Path) -> bool:
    users = version.with_suffix(".users").glob("*")
    return any(user.exists() or time.time() - user.lstat().st_mtime < KEPT_SECONDS for user in users)


def _remove(version: Path) -> None:
    version.with_suffix(".done").unlink(missing_ok=True)
    shutil.rmtree(version.with_suffix(".users"), ignore_errors=True)
    shutil.rmtree(version, ignore_errors=True)


def _build(version: Path, make: Callable[[Path], object]) -> None:
    say(f"building {version.parent.name}")
    for other in {path.with_suffix("") for path in version.parent.iterdir()}:
        if other == version or not _is_in_use(other):
            _remove(other)
    make(version)
    version.with_suffix(".done").touch()


def cached(name: str, inputs: Iterable[str | Path], make: Callable[[Path], object]) -> Path:
    version = layout.CACHE / name / _digest(inputs)
    version.parent.mkdir(parents=True, exist_ok=True)
    # Parallel tests and labs may ask for the same part.
    with (layout.CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not version.with_suffix(".done").exists():
            _build(version, make)
        _note_use(version)
    return version
