"""The permissions that this run's credentials lack."""

from __future__ import annotations

from ..._base.errors import FleetError
from ..._model.checks.check import Check
from ..._model.kube.causes import Cause, has_cause
from ..._model.status import Status
from ..model import Gap


class Access:
    """The refusals so far. A narrow token is no fault of the fleet, so each is named once, and first."""

    def __init__(self) -> None:
        # By permission, what was not done without it.
        self.missing: dict[str, str] = {}

    def refusal(self, error: FleetError, permission: str, cost: str) -> Gap | None:
        """Notes a missing permission, and returns its gap. None for any other error."""
        if not has_cause(error, Cause.NO_RIGHT):
            return None
        self.missing[permission] = cost
        return Gap("skipped", f"these credentials may not {permission}")

    def checks(self, status: Status) -> list[Check]:
        remedy = "Grant that permission. extensions/auditor.yml has a read-only role."
        return [
            Check("node.access", status, f"these credentials may not {permission}, so {cost}", remedy)
            for permission, cost in sorted(self.missing.items())
        ]
