"""The node's exporter answers, and shows exactly its devices. No I/O.

Maintenance needs this check too. The others of the area are the monitoring capability's.
"""

from __future__ import annotations

from ..._model.checks.check import Check
from ..._model.status import pass_if
from ..model import Evidence, Gap
from .gpu_readings import keys_of

RESTART = "Restart the exporter on this node: it finds GPUs and MIG instances only when it starts."


def exporter(evidence: Evidence) -> Check:
    if isinstance(evidence.scrape, Gap):
        return evidence.gap("monitoring.exporter", evidence.scrape)
    devices = evidence.scrape.devices
    if evidence.gpus is None:
        message = f"the exporter shows {len(devices)} devices"
        return evidence.check("monitoring.exporter", pass_if(devices), message, RESTART)
    # A GPU that does not answer has a failure of its own.
    failed = {str(gpu["index"]) for gpu in evidence.gpus if gpu["error"]}
    exported = {key for key, series in devices.items() if series.index not in failed}
    present = {key for gpu in evidence.gpus if not gpu["error"] for key in keys_of(gpu)}
    message = f"the exporter shows {len(exported & present)} of {len(present)} devices"
    if gone := exported - present:
        message += f", and {len(gone)} that {evidence.tool} does not have"
    first_missing = min((uuid for uuid, __ in present - exported), default=None)
    return evidence.check("monitoring.exporter", pass_if(exported == present), message, RESTART, first_missing)
