"""The types that every floor uses."""

from __future__ import annotations

from typing import Any, NotRequired, TypedDict, TypeVar

# An object of Kubernetes, Azure or another program. Our own records have types.
Json = dict[str, Any]
# A module's arguments, which Ansible has checked, and what it returns to Ansible.
Params = dict[str, Any]
ModuleResult = dict[str, Any]

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Diff(TypedDict):
    """What Ansible shows with --diff. Each side is text or a map."""

    before: object
    after: object
    before_header: NotRequired[str]
    after_header: NotRequired[str]
