"""The errors and files that all parts of the node program share.

This package runs on nodes, from one zip. It needs Python 3.9, and imports only itself and pynvml.
The types of its requests, answers and records are in module_utils/_model/node, and are imported for mypy alone.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from ...module_utils._model.node.gpus import GpuReading, ReadStatus


# An object of another program, such as amd-smi.
Json = dict[str, Any]
Value = TypeVar("Value")
# More than a record or a configuration file takes.
ROOM_BYTES = 1 << 16


class NodeError(Exception):
    """A failure that the user can act on. `details` are returned beside its text."""

    def __init__(self, text: str, **details: Any) -> None:
        super().__init__(text)
        self.details = details


class GpuError(NodeError):
    """A failure in the work with NVML or amd-smi. A report shows its cause and its remedy apart."""

    def __init__(self, cause: str, remedy: str | None = None) -> None:
        super().__init__(f"{cause}. {remedy}" if remedy else cause)
        self.cause = cause
        self.remedy = remedy

    def status(self) -> ReadStatus:
        return {"error": str(self), "cause": self.cause, "remedy": f"{self.remedy or 'Look at dmesg'}."}

    def as_reading(self) -> GpuReading:
        """The reading of a node on which this error hides all the GPUs."""
        nothing: GpuReading = {"driver_version": None, "cuda_version": None, "gpus": [], "error": None}
        return {**nothing, **self.status()}


class TimedOut(GpuError):
    """NVML or amd-smi hangs, so another reading would cost as long."""


def not_none(value: Value | None) -> Value:
    """A value that an earlier step has made sure of."""
    assert value is not None
    return value


def read_text(path: Path) -> str:
    """A file's text. Empty for a file that is not there, such as one of a process that has just ended."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def read_record(path: Path) -> Any:
    """One of our records, or None where the node has none. The caller gives it its type."""
    try:
        record = json.loads(path.read_text())
        version = record["format"]
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError) as error:
        raise NodeError(f"{path} is damaged. Remove it, and run the site playbook") from error
    if version != 1:
        raise NodeError(
            f"{path} has format {version}, which this release cannot read. Upgrade gpufleet.cluster", later_format=True
        )
    return record


@contextlib.contextmanager
def _draft(path: Path, text: str, mode: int) -> Iterator[Path]:
    """A file beside `path` that is whole on the disk."""
    draft = path.with_name(f"{path.name}.gpufleet-new")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("w") as stream:
            draft.chmod(mode)
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
        yield draft
    except OSError as error:
        fix = "Free some space there" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Make its folder writable"
        raise NodeError(f"{path} cannot be written: {error.strerror}. {fix}, and run again") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_text(path: Path, text: str, mode: int = 0o644) -> None:
    """Replaces a file, so that a reader, a full disk or a power cut finds the old one or the new one.

    A file that exists keeps its mode and owner.
    """
    path = path.resolve()
    earlier = path.stat() if path.exists() else None
    with _draft(path, text, earlier.st_mode if earlier else mode) as draft:
        if earlier:
            os.chown(draft, earlier.st_uid, earlier.st_gid)
        draft.replace(path)
        _sync_folder(path.parent)


def write_json(path: Path, content: Mapping[str, object], mode: int = 0o644) -> None:
    write_text(path, json.dumps(content, sort_keys=True), mode)


def require_room(path: Path) -> None:
    """Fails now where a later write to `path` would."""
    with _draft(path, " " * ROOM_BYTES, 0o600):
        pass


def boot_id() -> str:
    return read_text(Path("/proc/sys/kernel/random/boot_id")).strip()
