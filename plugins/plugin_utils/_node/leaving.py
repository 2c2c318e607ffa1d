"""What the node has of ours, and removing the last of it."""

from __future__ import annotations

import contextlib
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from . import applied, gate, job, partition, power
from .cache import mount_point
from .cache import steps as cache_steps
from .install import machine, packages, record, runtime_setup

if TYPE_CHECKING:
    from ...module_utils._model.node.actions import Empty
    from ...module_utils._model.node.belongings import Belongings, BelongingsRequest


STATE = applied.RECORD.parent


def _files(cache_path: str | None) -> list[Path]:
    """Our files and folders, with the locked folder of a cache that could never be built."""
    paths = [applied.RECORD, power.RECORD, record.PATH, cache_steps.RECORD, machine.WORKSPACE, applied.RUN, job.FOLDER]
    paths += [gate.RECORD, gate.OPEN]
    if cache_path and not cache_steps.RECORD.exists() and mount_point.is_locked(cache_path):
        paths.append(Path(cache_path))
    return [path for path in paths if path.exists()]


def belongings(request: BelongingsRequest) -> Belongings:
    settings, edited = runtime_setup.to_undo()
    layout = partition.own_layout()
    cache = cache_steps.recorded_cache()
    return {
        **layout,
        "power_limit": power.own_limit(),
        "cache": cache["path"] if cache else None,
        "cache_disks": cache_steps.recorded_disks(),
        "holds": packages.our_holds(),
        "settings": settings,
        "edited": edited,
        "files": list(map(str, _files(request["cache_path"]))),
    }


def forget(request: BelongingsRequest) -> Empty:
    """Removes our files. The records go last, once nothing is left that they describe."""
    if not cache_steps.recorded_cache():
        # This finishes a removal that was cut off.
        cache_steps.forget()
    if request["cache_path"]:
        mount_point.remove(request["cache_path"])
    partition.forget()
    gate.forget()
    record.PATH.unlink(missing_ok=True)
    for folder in (machine.WORKSPACE, job.FOLDER):
        shutil.rmtree(folder, ignore_errors=True)
    with contextlib.suppress(OSError):
        STATE.rmdir()
    return {}
