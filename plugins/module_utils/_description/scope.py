"""The pools and nodes that a run may touch. No I/O."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise

from .._base import values
from .._base.errors import FleetError
from .._base.text import suggestion

LIMITS = ("only_pools", "only_nodes")
EMPTY = "{} is set, and empty: it names nothing. Give names. To reach everything, leave it out."
# The words of which people make the name of a limit.
PLAYBOOKS = {"gpufleet", "site", "verify", "upgrade", "usage", "maintain", "maintenance", "reboot", "teardown", "run"}
THINGS = re.compile(r"(node|pool|nodepool|host)s?")
QUALIFIERS = re.compile(
    r"only|just|except|skip|scope|(limit|target|filter|select|restrict)(s|ed)?|(include|exclude|ignore)d?"
)
FILLERS = {"to", "on", "these", "name", "names", "list"}


@dataclass(frozen=True)
class Scope:
    """A limit is None where it is absent, and else the names that it allows. No names allow nothing."""

    pools: tuple[str, ...] | None = None
    nodes: tuple[str, ...] | None = None

    @property
    def limits_pools(self) -> bool:
        return self.pools is not None

    @property
    def limits_nodes(self) -> bool:
        return self.nodes is not None

    @property
    def is_whole_fleet(self) -> bool:
        return not self.limits_pools and not self.limits_nodes

    def has_pool(self, pool: str | None) -> bool:
        """Whether the limit on pools allows it. That on nodes may still leave out its nodes."""
        return self.pools is None or pool in self.pools

    def has_whole_pool(self, pool: str) -> bool:
        return self.has_pool(pool) and not self.limits_nodes

    def has_node(self, node: str, pool: str | None) -> bool:
        return self.has_pool(pool) and (self.nodes is None or node in self.nodes)

    def check_pools(self, known: Collection[str]) -> None:
        for name in self.pools or ():
            if name not in known:
                raise FleetError(f"gpufleet_only_pools: there is no pool {name}. {suggestion(name, known)}")

    def check_nodes(self, known: Collection[str]) -> None:
        for name in self.nodes or ():
            if name not in known:
                raise FleetError(f"gpufleet_only_nodes: {name} is in no pool of this run. {suggestion(name, known)}")


def limit(value: object, where: str) -> tuple[str, ...]:
    """The names in a limit that is present. An empty one is an accident: an unset shell variable, or a query with no match."""
    entries = value if isinstance(value, list) else [value]
    entries = [entry for entry in entries if entry is not None]
    if not any(re.search(r"[^\s,]", str(entry)) for entry in entries):
        raise FleetError(EMPTY.format(where))
    return tuple(values.object_names(entries, where))


def _limit(given: values.Section, key: str, read_only: bool) -> tuple[str, ...] | None:
    if not given.is_blank(key):
        return given.optional(key, limit)
    if not read_only:
        raise FleetError(EMPTY.format(given.prefix + key))
    return None


def parse(given: values.Section, read_only: bool) -> Scope:
    """A run that only reads takes a blank limit as absent."""
    return Scope(_limit(given, "only_pools", read_only), _limit(given, "only_nodes", read_only))


def blank_limits(settings: Mapping[str, object]) -> list[str]:
    given = values.Section({key: settings[key] for key in LIMITS if key in settings}, "gpufleet", LIMITS)
    return given.blank


def could_be_limit(name: str) -> bool:
    """Whether someone who sets the unknown variable gpufleet_NAME may expect it to narrow the run."""
    words = [word for word in re.split(r"[\W_]+", name.lower()) if word and word not in PLAYBOOKS | FILLERS]
    if not words:
        return False
    if words[0] == "only" or difflib.get_close_matches("_".join(words), LIMITS, cutoff=0.8):
        return True
    if all(THINGS.fullmatch(word) or QUALIFIERS.fullmatch(word) for word in words):
        return True
    return any(any(map(THINGS.fullmatch, pair)) and any(map(QUALIFIERS.fullmatch, pair)) for pair in pairwise(words))
