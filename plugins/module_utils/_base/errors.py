"""The error that users see."""

from __future__ import annotations

from .types import Item, ModuleResult


class FleetError(Exception):
    """A failure that the user can act on. Its text names the thing, the cause and the fix."""

    def returned(self) -> ModuleResult:
        """What a failed module returns beside the text."""
        return {}


def not_none(value: Item | None) -> Item:
    """The value, which the caller knows to be set. Ansible allows no assert in a plugin."""
    if value is None:
        raise TypeError("A value that must be set is None.")
    return value
