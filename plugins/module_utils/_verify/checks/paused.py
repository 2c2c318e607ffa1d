"""A maintenance takes the device plugin and the exporter off its node, and a killed one leaves them off. No I/O.

Only the verdict of verify uses this. The checks that let a node back into service need both.
"""

from __future__ import annotations

from dataclasses import replace

from ..._model.checks.check import Check
from ..._model.kube.objects import is_leaving, is_ready
from ..._model.records import maintenance_record
from ..model import Evidence
from . import causes


def _missing(evidence: Evidence) -> dict[str, causes.Effects]:
    """The parts that do not run, each with the checks that this explains."""
    missing: dict[str, causes.Effects] = {}
    if all(map(is_leaving, evidence.serving("plugin"))):
        missing["the device plugin"] = ("plugin.allocatable",)
    if not evidence.exporters:
        missing["the exporter"] = ("monitoring.exporter", *causes.EXPLAINS["monitoring.exporter"])
    return missing


def behind_maintenance(evidence: Evidence, checks: list[Check]) -> list[Check]:
    """A node's checks, with what its maintenance has stopped behind the finding about that maintenance."""
    if not maintenance_record.has_paused_clients(evidence.node) or not is_ready(evidence.node):
        return checks
    missing = _missing(evidence)
    effects = {effect for explained in missing.values() for effect in explained}
    cause_id = "node.quarantine" if maintenance_record.is_quarantined(evidence.node) else "node.ready"
    cause = next(check for check in checks if check.id == cause_id)

    def is_effect(check: Check) -> bool:
        return (check.behind or check.id) in effects and check.status not in ("pass", "skipped")

    if not any(map(is_effect, checks)):
        return checks
    message = f"{cause.message.removesuffix('.')}. The maintenance has stopped {' and '.join(missing)}"
    # The node cannot serve, which is no news of a quarantined one.
    named = replace(cause, status="fail" if cause.id == "node.ready" else cause.status, message=message)

    def collapsed(check: Check) -> Check:
        if is_effect(check):
            return replace(check, status="unknown", remedy=None, behind=cause.id)
        return named if check is cause else check

    return list(map(collapsed, checks))
