"""The largest replies that are read, so that a broken server cannot use up the controller's memory.

docs/limits.md states them.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .errors import FleetError

MIB = 2**20
# One page of a list, or one answer of Prometheus.
API = 256 * MIB
EXPORTER = 32 * MIB
COMMAND = 16 * MIB
# The node connection moves whole files.
FILE = 1024 * MIB
AZURE = 32 * MIB


def too_large(what: str, most: int) -> FleetError:
    return FleetError(f"{what} is larger than {most // MIB} MiB, which is the limit. Check the server that sent it.")


def join(chunks: Iterable[bytes], most: int, what: str) -> bytes:
    kept, size = [], 0
    for chunk in chunks:
        kept.append(chunk)
        size += len(chunk)
        if size > most:
            raise too_large(what, most)
    return b"".join(kept)


def read(response: Any, most: int, what: str) -> bytes:
    """The body of a response of urllib3 or urllib. The size counts after decompression."""
    announced = response.headers.get("Content-Length") or ""
    if announced.isdigit() and int(announced) > most:
        raise too_large(what, most)
    return join(iter(lambda: response.read(MIB), b""), most, what)
