"""What verify learns of a node's cache."""

from __future__ import annotations

import contextlib
import mmap
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from ..common import NodeError
from . import mount_point, steps

if TYPE_CHECKING:
    from ....module_utils._model.node.cache import DesiredCache
    from ....module_utils._model.node.evidence import CacheState, Throughput


BLOCK = 4 << 20
STREAMS = 8
MOST_BLOCKS = 256
SECONDS = 4


@contextlib.contextmanager
def _nameless_file(path: str, flags: int = 0) -> Iterator[int]:
    """An open file in the folder, of which nothing is left, however the process ends."""
    descriptor = os.open(path, os.O_TMPFILE | os.O_RDWR | flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _write_error(path: str) -> str | None:
    try:
        with _nameless_file(path) as descriptor:
            os.write(descriptor, bytes(4096))
            os.fsync(descriptor)
    except OSError as error:
        return error.strerror
    return None


def _rate(move: Callable[[int, list[mmap.mmap], int], int], blocks: dict[int, int]) -> tuple[int, dict[int, int]]:
    """The rate in MB/s, with the number of blocks that each file got to."""

    def stream(descriptor: int) -> int:
        done = 0
        while done < blocks[descriptor] and time.monotonic() < start + SECONDS:
            move(descriptor, [buffers[descriptor]], done * BLOCK)
            done += 1
        os.fsync(descriptor)
        return done

    # Direct I/O needs a buffer that starts at a page.
    buffers = {descriptor: mmap.mmap(-1, BLOCK) for descriptor in blocks}
    for buffer in buffers.values():
        buffer.write(os.urandom(BLOCK))
    start = time.monotonic()
    with ThreadPoolExecutor(STREAMS) as pool:
        counts = dict(zip(blocks, pool.map(stream, blocks)))
    return round(sum(counts.values()) * BLOCK / (time.monotonic() - start) / 1e6), counts


def _throughput(path: str, free: int) -> Throughput:
    blocks = min(MOST_BLOCKS, free // 4 // STREAMS // BLOCK)
    if not blocks:
        return {"error": "too little space is free"}
    try:
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(_nameless_file(path, os.O_DIRECT)) for __ in range(STREAMS)]
            write, written = _rate(os.pwritev, dict.fromkeys(files, blocks))
            read, __ = _rate(os.preadv, written)
            return {"error": None, "write": write, "read": read, "mib": sum(written.values()) * BLOCK >> 20}
    except OSError as error:
        return {"error": error.strerror}


def _planned(desired: DesiredCache) -> CacheState:
    path = desired["path"]
    state: CacheState = {"error": None, "path": path, "mounted": False}
    try:
        state = {**state, **steps.predict(desired)}
    except (NodeError, OSError) as error:
        state["error"] = str(error)
    # The plan counts only our own file system as mounted.
    state["mounted"] = bool(mount_point.mounted_at(path))
    return state


def read(described: DesiredCache | None, measure: bool) -> CacheState | None:
    """The cache's state. None for a node that has no cache, and should have none."""
    try:
        desired = described or steps.recorded_cache()
    except NodeError as error:
        return {"error": str(error), "path": "its path", "mounted": False}
    if not desired:
        return None
    path = desired["path"]
    state = _planned(desired)
    if state["error"] or not state["mounted"]:
        return state
    try:
        space = os.statvfs(path)
    except OSError as error:
        return {**state, "write_error": error.strerror, "space": None, "missing_folders": [], "throughput": None}
    free = space.f_bavail * space.f_frsize
    return {
        **state,
        "write_error": _write_error(path),
        "space": {"total": space.f_blocks * space.f_frsize, "free": free, "free_inodes": space.f_favail},
        "missing_folders": mount_point.missing_folders(path, desired["namespaces"]),
        "throughput": _throughput(path, free) if measure else None,
    }
