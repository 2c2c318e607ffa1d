"""Variables that look like ours, and that a run would ignore."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

from ..module_utils._base.errors import FleetError
from ..module_utils._base.text import listed
from ..module_utils._description import description, scope

PREFIX = "gpufleet_"


def _check_spelling(name: str) -> None:
    """Refuses a near miss: a name that does not start with our prefix, or that has capitals."""
    lowered = name.lower()
    if lowered.startswith(PREFIX) and lowered.removeprefix(PREFIX) in description.VARIABLES:
        raise FleetError(f"{name} would be ignored: the names of variables are case-sensitive. Write {lowered}.")
    if lowered.startswith(PREFIX) and scope.could_be_limit(lowered):
        description.unknown_variables([name[len(PREFIX) :]])
    if "only" not in lowered:
        return
    if nearest := difflib.get_close_matches(lowered, [PREFIX + key for key in scope.LIMITS], n=1, cutoff=0.88):
        raise FleetError(f"{name} is not a known variable, and would not narrow the run. Did you mean {nearest[0]}?")


def check(variables: Iterable[str], settings: Iterable[str]) -> list[str]:
    """Refuses what is probably meant for us, and returns a warning of the rest."""
    keys = set(map(str, settings))
    for name in variables:
        if name.startswith(PREFIX) and name.islower():
            keys.add(name.removeprefix(PREFIX))
        else:
            _check_spelling(name)
    unknown = [PREFIX + key for key in description.unknown_variables(sorted(keys))]
    if not unknown:
        return []
    return [f"Unknown variables are ignored: {listed(unknown, 20)}. Give those of your own another prefix."]
