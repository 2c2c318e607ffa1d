"""Each GPU has its pool's power limit. No I/O."""

from __future__ import annotations

from collections.abc import Iterator

from ..._model import work
from ..._model.checks.check import Check
from ..._model.checks.registry import CheckId
from ..._model.node.gpus import Gpu
from ..._model.records.maintenance_record import HOLD
from ..._model.status import Status
from ..._verify.checks.remedies import RUN_SITE
from ..._verify.model import Evidence, Gap


def _finding(evidence: Evidence, gpu: Gpu, wanted: int) -> Check | None:
    found = gpu["inventory"]["power_limit_w"] if "inventory" in gpu else None
    if found == wanted:
        return None
    if found is None:
        message = f"the power limit of GPU {gpu['index']} was not read"
        # A GPU that does not answer has a finding of its own.
        behind: CheckId | None = "gpu.responds" if gpu["error"] else None
        return evidence.check("gpu.power_limit", "unknown", message, RUN_SITE, gpu["uuid"], behind)
    message = f"GPU {gpu['index']} has a power limit of {found:g} W, and the pool wants {wanted} W"
    if error := evidence.answer and evidence.answer.get("power_error"):
        message += f" (the agent could not set it: {error})"
    if work.is_held(evidence.node):
        remedy = f"Remove the annotation {HOLD}, and run the site playbook."
        return evidence.check("gpu.power_limit", "warn", message, remedy, gpu["uuid"])
    return evidence.check("gpu.power_limit", "fail", message, RUN_SITE, gpu["uuid"])


def of_node(evidence: Evidence) -> Iterator[Check]:
    wanted = evidence.pool.power_limit_watts
    if not wanted:
        return
    if not evidence.gpus:
        status: Status = evidence.host.status if isinstance(evidence.host, Gap) else "unknown"
        yield evidence.check("gpu.power_limit", status, "the power limit was not read, since no GPU could be read")
        return
    findings = [finding for gpu in evidence.gpus if (finding := _finding(evidence, gpu, wanted))]
    yield from findings or [evidence.check("gpu.power_limit", "pass", f"every GPU has a power limit of {wanted} W")]
