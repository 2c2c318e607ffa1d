"""The names of node images. No I/O."""

from __future__ import annotations

import re
from datetime import UTC, datetime

from ..._base.types import Json


def of_pool(pool: Json) -> str:
    return str(pool["properties"].get("nodeImageVersion", ""))


def _versions(image: str) -> list[tuple[int, ...]]:
    """The dates in a name, like 202506.16.0 or 2022.11.02. A security patch adds its own to the image's."""
    return [
        tuple(int(part or 0) for part in found)
        for found in re.findall(r"[-:](20\d\d)\.?(\d\d)\.(\d\d)(?:\.(\d+))?", image)
    ]


def is_behind(image: str, latest: str) -> bool:
    own, newest = _versions(image), _versions(latest)
    if own and newest:
        return own < newest
    return bool(latest) and image.lower() != latest.lower()


def built_on(image: str) -> datetime | None:
    try:
        year, month, day, __ = _versions(image)[-1]
        return datetime(year, month, day, tzinfo=UTC)
    except (IndexError, ValueError):
        return None
