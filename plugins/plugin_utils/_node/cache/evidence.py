"""What verify learns of a node's cache."""

from __future__ import annotations

import contextlib
import mmap
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from ..common import Json, NodeError
from . import mount_point, steps

BLOCK = 4 << 20
STREAMS = 8
MOST_BLOCKS = 256
SECONDS = 4


@contextlib.contextmanager
def _nameless_file(path: str, flags: int = 0) -> Iterator[int]:
    """Nothing is left of it, however the process ends."""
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
    """In MB/s, with the number of blocks that each file got to."""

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


def _throughput(path: str, free: int) -> Json:
    blocks = min(MOST_BLOCKS, free // 4 // STREAMS // BLOCK)
    if not blocks:
        return {"error": "too little space is free"}
    try:
        with contextlib.ExitStack() as stack:
            write, written = _rate(
                os.pwritev, {stack.enter_context(_nameless_file(path, os.O_DIRECT)): blocks for __ in range(STREAMS)}
            )
            return {
                "error": None,
                "write": write,
                "read": _rate(os.preadv, written)[0],
                "mib": sum(written.values()) * BLOCK >> 20,
            }
    except OSError as error:
        return {"error": error.strerror}


def read(described: Json | None, measure: bool) -> Json | None:
    """None for a node that has no cache, and should have none."""
    try:
        wish = described or steps.recorded_wish()
    except NodeError as error:
        return {"error": str(error), "path": "its path", "mounted": False}
    if not wish:
        return None
    try:
        state = {**steps.predict(wish), "error": None}
    except (NodeError, OSError) as error:
        state = {"error": str(error)}
    path = wish["path"]
    state = {**state, "path": path, "mounted": bool(mount_point.mounted_at(path))}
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
        "missing_folders": mount_point.missing_folders(path, wish["namespaces"]),
        "throughput": _throughput(path, free) if measure else None,
    }
