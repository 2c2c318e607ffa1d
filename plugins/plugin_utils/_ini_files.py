"""Ansible takes a byte order mark for a part of an INI inventory's first line.

It then renames a host or skips the file, and the run goes on.
"""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..module_utils._base.errors import FleetError

# An empty line, a comment, or the start of YAML.
SAFE_START = re.compile(rb"\s*$|#|---|\{|[\w-]+:(\s|$)")
# The plays run on localhost whether or not it is listed.
NOTHING_TO_LOSE = re.compile(rb"\s*(\[[\w-]+\]|localhost(\s+ansible_\S+)*)?\s*([#;].*)?")


def _is_misread(path: Path) -> bool:
    with path.open("rb") as file:
        if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            return False
        lines = file.read().splitlines()
    return bool(lines) and not SAFE_START.match(lines[0]) and not all(map(NOTHING_TO_LOSE.fullmatch, lines))


def _is_readable_ini(path: Path) -> bool:
    has_ini_name = path.suffix in ("", ".ini") and not path.name.startswith(".")
    return has_ini_name and os.access(path, os.R_OK) and path.is_file()


def check(sources: Iterable[str]) -> None:
    # A source may also be a list of hosts, and too long for a path.
    for source in (Path(source) for source in sources if "," not in source):
        for path in sorted(source.iterdir()) if source.is_dir() else [source]:
            if _is_readable_ini(path) and _is_misread(path):
                raise FleetError(
                    f"{path} starts with a byte order mark, which Ansible misreads in an INI inventory. "
                    "Save it as UTF-8 without one."
                )
