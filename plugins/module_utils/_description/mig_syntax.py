"""MIG profiles, counts and GPU indexes as people type them, in our layouts and in mig-parted's."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Literal

from .._base import values
from .._base.errors import FleetError
from .._model.node.partition import Layout

PROFILE = re.compile(
    r"(?:(?P<compute>[0-9]+)c\.)?"
    r"(?P<instance>(?P<slices>[0-9]+)g\.[0-9]+gb)"
    r"(?:[+-][a-z][a-z0-9.]*(?:,[a-z][a-z0-9.]*)*)?"
)


def _profile(name: object, where: str) -> str:
    found = PROFILE.fullmatch(values.word(name))
    if not found or not 0 < int(found["compute"] or found["slices"]) <= int(found["slices"]):
        raise FleetError(f"{where}: {name!r} is not a MIG profile. Write it like 1g.10gb or 1g.10gb+me.")
    # 3c.3g.40gb is the long name of 3g.40gb.
    if found["compute"] == found["slices"]:
        return found[0][found.start("instance") :]
    return found[0]


def counts(value: object, where: str) -> Layout:
    if not isinstance(value, Mapping):
        raise FleetError(f"{where} must be a map of profiles to counts, such as {{1g.10gb: 7}}.")
    layout: Layout = {}
    spellings: dict[str, object] = {}
    for name, count in value.items():
        profile = _profile(name, where)
        first = spellings.setdefault(values.word(name), name)
        if first != name:
            raise FleetError(f"{where}: {values.word(name)} is given twice, as {first!r} and {name!r}. Remove one.")
        layout[profile] = layout.get(profile, 0) + values.whole_number(0)(count, f"{where}.{name}")
    if layout and not any(layout.values()):
        raise FleetError(f"{where}: every count is 0. Give one above 0, or turn MIG off.")
    return {name: count for name, count in sorted(layout.items()) if count}


def devices(value: object, where: str) -> Literal["all"] | list[int]:
    if values.word(value) == "all":
        return "all"
    if not value or not isinstance(value, list):
        raise FleetError(f"{where} must be `all` or a list of GPU indexes, such as [0, 1].")
    return sorted(set(values.list_of(values.whole_number(0))(value, where)))
