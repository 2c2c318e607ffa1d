"""This package runs on nodes, from one zip. It needs Python 3.9, and imports only itself and pynvml."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class NodeError(Exception):
    """A failure that the user can act on. `details` are returned beside its text."""

    def __init__(self, text: str, **details: Any) -> None:
        super().__init__(text)
        self.details = details


def read_text(path: Path) -> str:
    """Empty for a file that is not there, such as one of a process that has just ended."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def read_record(path: Path) -> Json | None:
    try:
        record: Json = json.loads(path.read_text())
        version = record["format"]
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError) as error:
        raise NodeError(f"{path} is damaged. Remove it, and run the site playbook") from error
    if version != 1:
        raise NodeError(f"{path} has format {version}, which this release cannot read. Upgrade gpufleet.cluster")
    return record


def write_json(path: Path, content: Json, mode: int = 0o644) -> None:
    """A reader, or a power cut, sees the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    with draft.open("w") as stream:
        draft.chmod(mode)
        json.dump(content, stream, sort_keys=True)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(path)


def boot_id() -> str:
    return read_text(Path("/proc/sys/kernel/random/boot_id")).strip()
