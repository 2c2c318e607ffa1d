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


def write_json(path: Path, content: Json) -> None:
    """A reader, or a power cut, sees the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    with draft.open("w") as stream:
        json.dump(content, stream, sort_keys=True)
        stream.flush()
        os.fsync(stream.fileno())
    draft.chmod(0o644)
    draft.replace(path)
