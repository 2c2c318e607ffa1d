"""gpufleet_only_pools, gpufleet_only_nodes and gpufleet_only_namespaces, which limit the scope of a run."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping
from itertools import pairwise

from .._base import values
from .._base.errors import FleetError
from .._model.scope import Scope

LIMITS = ("only_pools", "only_nodes", "only_namespaces")
EMPTY = "{} is set but empty. Give at least one name, or leave it unset to include everything."
NOT_BY_NAMESPACE = (
    "gpufleet_only_namespaces narrows only the playbooks verify and usage. This run would affect every namespace, "
    "so remove the variable. To narrow the run, use gpufleet_only_pools or gpufleet_only_nodes."
)
# The words of which people make the name of a limit.
PLAYBOOKS = {"gpufleet", "site", "verify", "upgrade", "usage", "maintain", "maintenance", "reboot", "teardown", "run"}
THINGS = re.compile(r"(node|pool|nodepool|host|namespace)s?")
QUALIFIERS = re.compile(
    r"only|just|except|skip|scope|(limit|target|filter|select|restrict)(s|ed)?|(include|exclude|ignore)d?"
)
FILLERS = {"to", "on", "these", "name", "names", "list"}


def limit(value: object, where: str) -> tuple[str, ...]:
    """The names in a limit that is present.

    An empty one is an accident: an unset shell variable, or a query with no match.
    """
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


def refuse_namespaces(scope: Scope) -> None:
    if scope.namespaces is not None:
        raise FleetError(NOT_BY_NAMESPACE)


def parse(given: values.Section, read_only: bool) -> Scope:
    """The scope of a run. One that only reads takes a blank limit as absent."""
    scope = Scope(*(_limit(given, key, read_only) for key in LIMITS))
    if not read_only:
        refuse_namespaces(scope)
    return scope


def blank_limits(settings: Mapping[str, object]) -> list[str]:
    given = values.Section({key: settings[key] for key in LIMITS if key in settings}, "gpufleet", LIMITS)
    return given.blank


def _is_qualified_thing(pair: tuple[str, str]) -> bool:
    """Whether two words are like `skip nodes` or `pool filter`."""
    return any(map(THINGS.fullmatch, pair)) and any(map(QUALIFIERS.fullmatch, pair))


def could_be_limit(name: str) -> bool:
    """Whether someone who sets the unknown variable gpufleet_NAME may expect it to narrow the run."""
    words = [word for word in re.split(r"[\W_]+", name.lower()) if word and word not in PLAYBOOKS | FILLERS]
    if not words:
        return False
    if words[0] == "only" or difflib.get_close_matches("_".join(words), LIMITS, cutoff=0.8):
        return True
    if all(THINGS.fullmatch(word) or QUALIFIERS.fullmatch(word) for word in words):
        return True
    return any(map(_is_qualified_thing, pairwise(words)))
