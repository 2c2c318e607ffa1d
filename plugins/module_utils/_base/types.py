"""Type aliases and variables that every floor uses."""

from __future__ import annotations

from typing import Any, TypeVar

Json = dict[str, Any]
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
