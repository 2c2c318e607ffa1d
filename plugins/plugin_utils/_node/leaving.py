"""What the node has of ours, and removing the last of it."""

from __future__ import annotations

import contextlib
import shutil
from pathlib import Path

from . import applied, job, partition
from .cache import mount_point
from .cache import steps as cache_steps
from .common import Json
from .install import machine, packages, record, runtime_setup

STATE = applied.RECORD.parent


def _files(cache_path: str | None) -> list[Path]:
    """Also the locked folder of a cache that could never be built."""
    guard = (
        [Path(cache_path)]
        if cache_path and not cache_steps.RECORD.exists() and mount_point.is_locked(cache_path)
        else []
    )
    return [
        path
        for path in (
            applied.RECORD,
            record.PATH,
            cache_steps.RECORD,
            machine.WORKSPACE,
            applied.RUN,
            job.FOLDER,
            *guard,
        )
        if path.exists()
    ]


def belongings(request: Json) -> Json:
    """It changes nothing."""
    settings, edited = runtime_setup.to_undo()
    return {
        **partition.own_layout(),
        "cache": (cache_steps.recorded_wish() or {}).get("path"),
        "holds": packages.our_holds(),
        "settings": settings,
        "edited": edited,
        "files": list(map(str, _files(request["cache_path"]))),
    }


def forget(request: Json) -> Json:
    """The records go last, once nothing is left that they describe."""
    if not cache_steps.recorded_wish():
        # This finishes a removal that was cut off.
        cache_steps.forget()
    if request["cache_path"]:
        mount_point.remove(request["cache_path"])
    partition.forget()
    record.PATH.unlink(missing_ok=True)
    for folder in (machine.WORKSPACE, job.FOLDER):
        shutil.rmtree(folder, ignore_errors=True)
    with contextlib.suppress(OSError):
        STATE.rmdir()
    return {}
