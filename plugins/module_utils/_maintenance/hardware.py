"""The faults of a node's GPUs that its change does not answer for. No I/O.

None of them is excused: a node that has one after its change stays cordoned.
"""

from __future__ import annotations

from collections.abc import Iterable

from .._model.checks.check import Check
from .._model.checks.registry import CheckId, area_of
from .._model.records import maintenance_record
from .._verify.checks import judge, xid_checks
from .._verify.model import Evidence

# No software causes these, or cures them.
WORN_MEMORY: tuple[CheckId, ...] = ("gpu.remapping", "gpu.retired_pages")
INCURABLE: tuple[CheckId, ...] = (*WORN_MEMORY, "gpu.thermal")
# Their counters never fall while the driver runs.
OUTLAST_ANY_WAIT: tuple[CheckId, ...] = (*WORN_MEMORY, "gpu.ecc")


def _identity(check: Check) -> str:
    """A finding with no device is the same only in the same words: two missing GPUs are not one."""
    return f"{check.id} {check.device or check.message}"


def faults(evidence: Evidence) -> list[str]:
    """What the GPUs fail now. An XID is listed only while the driver demands a reset or a reboot."""
    checks = judge.machine(evidence, xid_checks.fatal_ids(evidence))
    return sorted(_identity(check) for check in checks if check.status == "fail" and area_of(check.id) == "gpu")


def incurable(checks: Iterable[Check]) -> Check | None:
    return next((check for check in checks if check.status == "fail" and check.id in INCURABLE), None)


def excuse(evidence: Evidence, problem: Check) -> str | None:
    """Why the problem does not count against the change."""
    if _identity(problem) in maintenance_record.earlier_gpu_faults(evidence.node):
        return "This also happened before the change."
    if problem.id in WORN_MEMORY and problem.status == "fail":
        return "A change cannot cause this."
    return None
