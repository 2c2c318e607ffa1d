"""Reading the GPUs' history, once for the whole fleet."""

from __future__ import annotations

from typing import NamedTuple

from ..._base.errors import FleetError
from ..._clients.kube import gpu_history
from ..._clients.kube.client import Client
from ..._model.checks.check import Check
from ..checks import history_checks
from ..model import Evidence, GpuPast
from .access import AUDITOR_HAS_IT, Access

PERMISSION = "get the ConfigMaps gpufleet-system/gpufleet-history-NN"
COST = "no GPU was checked against its history"


class Reading(NamedTuple):
    checks: list[Check]
    # None where the history could not be read.
    latest: list[GpuPast] | None = None


def read(client: Client, nodes: list[Evidence], access: Access) -> Reading:
    if not nodes:
        return Reading([], [])
    try:
        history = gpu_history.read_by_name(client)
    except FleetError as error:
        if refusal := access.refusal(error, PERMISSION, COST, AUDITOR_HAS_IT):
            return Reading([Check("gpu.history", refusal.status, refusal.reason)])
        return Reading([Check("gpu.history", "unknown", f"{COST}: {error}", "Fix the cause, and run verify again.")])
    return Reading(history_checks.of_fleet(nodes, history), history_checks.latest_events(nodes, history))
