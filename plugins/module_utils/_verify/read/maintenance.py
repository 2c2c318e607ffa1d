"""Telling a maintenance that is running from one that was killed."""

from __future__ import annotations

from ..._base import clock
from ..._base.errors import FleetError
from ..._clients.kube.client import Client
from ..._model.records import ledger_record
from ..checks import under_way
from ..model import Evidence
from .access import AUDITOR_HAS_IT, Access

PERMISSION = "get the ConfigMap gpufleet-system/gpufleet-maintenance"
COST = "a running maintenance counts as an interrupted one"


def running_on(client: Client, nodes: list[Evidence], access: Access, since: float) -> list[str]:
    """The nodes that a live run is changing, or has finished since `since`, and so maybe after they were read."""
    names = [evidence.name for evidence in nodes if under_way.is_being_changed(evidence.node)]
    if not names:
        return []
    try:
        ledger = ledger_record.read(client.get(ledger_record.PATH))
    except FleetError as error:
        # Whatever the cause, the nodes keep their findings.
        access.refusal(error, PERMISSION, COST, AUDITOR_HAS_IT)
        return []
    live = ledger_record.live_slots(ledger, clock.now())
    finished = {name for name, done in ledger["done"].items() if done["time"] > since}
    return [name for name in names if name in live or name in finished]
