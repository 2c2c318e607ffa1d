"""The permissions that this run's credentials lack."""

from __future__ import annotations

from ..._base.errors import FleetError
from ..._model.checks.check import Check
from ..._model.kube.causes import Cause, has_cause
from ..._model.status import Status
from ..model import Gap

# The remedies. Each says which of the collection's roles has the permission, and why the auditor's does not.
AUDITOR_HAS_IT = (
    "Grant that permission. The read-only role in extensions/auditor.yml has it. "
    "If you use that role, apply the file again."
)
MAINTAINER_HAS_IT = "To run these checks too, use the account in extensions/maintainer.yml."
NOT_FOR_AUDITOR = "The role in extensions/auditor.yml lacks this permission. Grant it to run these checks too."
IS_A_WRITE = f"A read-only account is expected to lack this permission. {MAINTAINER_HAS_IT}"
IS_ROOT = (
    f"A read-only account lacks this on purpose: exec into the node agent is root on the node. {MAINTAINER_HAS_IT}"
)
IS_A_WRITE_OF_CLAIMS = (
    f"{IS_A_WRITE} For a tenant of a DRA pool, also allow that account to create resourceclaims in its namespace."
)
IS_EXEC_IN_PLUGIN = (
    "A read-only account lacks this on purpose: exec into a privileged pod is root on the node. "
    "To run this check too, allow pods/exec in the device plugin's namespace."
)
IS_EXEC_IN_TENANTS = (
    "Neither of the collection's roles may exec into a tenant's pods. To run this check too, use the account in "
    'extensions/maintainer.yml, and see "Extra permissions" in docs/security.md.'
)
REACHES_KUBELET = (
    "Neither of the collection's roles has this permission, since it also opens the kubelet's API, and with it every "
    "pod. Let Prometheus scrape AKS's exporter, and verify checks its pod labels there."
)


class Access:
    """The refusals so far. A narrow token is no fault of the fleet, so each is named only once."""

    def __init__(self) -> None:
        # By permission, what was not done without it, and the remedy.
        self.missing: dict[str, tuple[str, str]] = {}

    def refusal(self, error: FleetError, permission: str, cost: str, remedy: str) -> Gap | None:
        """Notes a missing permission, and returns its gap. None for any other error."""
        if not has_cause(error, Cause.NO_RIGHT):
            return None
        self.missing[permission] = cost, remedy
        return Gap("skipped", f"these credentials may not {permission}")

    def checks(self, status: Status) -> list[Check]:
        return [
            Check("node.access", status, f"these credentials may not {permission}, so {cost}", remedy)
            for permission, (cost, remedy) in sorted(self.missing.items())
        ]
