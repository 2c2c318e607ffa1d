"""What this run's credentials may not do. A narrow token is no fault of the fleet, so each refusal is named once, and first."""

from __future__ import annotations

from ..._base.errors import FleetError
from ..._model.kube.causes import Cause, has_cause
from ..model import Check, Gap


class Access:
    def __init__(self) -> None:
        self.missing: dict[str, str] = {}

    def refusal(self, error: FleetError, permission: str, cost: str) -> Gap | None:
        """None for any other error."""
        if not has_cause(error, Cause.NO_RIGHT):
            return None
        self.missing[permission] = cost
        return Gap("skipped", f"these credentials may not {permission}")

    def checks(self, status: str) -> list[Check]:
        return [
            Check(
                "node.access",
                status,
                f"these credentials may not {permission}, so {cost}",
                "Grant that. extensions/auditor.yml has a read-only role.",
            )
            for permission, cost in sorted(self.missing.items())
        ]
