"""A node that a running maintenance is changing is expected to be down, so it only warns. No I/O.

Only the verdict of verify uses this. The checks that let a node back into service excuse nothing.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ..._base.types import Json
from ..._model.checks.check import Check
from ..._model.kube.objects import is_cordoned
from ..._model.records import maintenance_record
from ..._model.status import BAD

REMEDY = "Run verify again when the maintenance has finished."


def is_being_changed(node: Json) -> bool:
    """By the node's own record, which does not tell whether the run is alive."""
    record = maintenance_record.read(node)
    if not record or record.get("failure") or record.get("rejected") or record.get("quarantine"):
        return False
    return is_cordoned(node) and maintenance_record.is_touched(node)


def _excused(check: Check) -> Check:
    if check.status not in BAD and check.id != "node.ready":
        return check
    message = f"{check.message} (a maintenance is running)"
    return replace(check, status="warn", message=message, remedy=None if check.behind else REMEDY)


def excused(checks: list[Check], nodes: Collection[str]) -> list[Check]:
    """The checks, with a warning for each failure of these nodes."""
    return [_excused(check) if check.node in nodes else check for check in checks]
