"""The failure after which a node keeps its change."""

from __future__ import annotations

from .._base.errors import FleetError
from .._base.types import ModuleResult


class Inconclusive(FleetError):
    """A test could not run, or its finding is older than the change. Neither speaks against the change."""

    def returned(self) -> ModuleResult:
        return {"keep_change": True}
