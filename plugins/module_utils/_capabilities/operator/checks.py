"""What the GPU Operator says of a node, in its labels. No I/O."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..._model.checks.check import Check
from ..._model.kube.objects import labels_of
from ..._model.records import operator_record
from ..._model.status import Status
from ..._plan.gpu_operator import MIG_CONFIG, MIG_STATE, UPGRADE_STATE
from ..._verify.checks.remedies import RUN_UPGRADE
from ..._verify.model import Evidence

# Any other state warns.
MIG_STATUSES: dict[str, Status] = {"success": "pass", "failed": "fail"}
UPGRADE_STATUSES: dict[str, Status] = {"upgrade-done": "pass", "upgrade-failed": "fail"}


def _waits(evidence: Evidence) -> list[str]:
    return operator_record.read(evidence.node).get("waits", [])


def with_waits(evidence: Evidence) -> Evidence:
    """The evidence, adjusted so that a change that waits for an idle node is no fault, as with our own layouts."""
    waits = _waits(evidence)
    if "mig" in waits and evidence.answer and (partition := evidence.answer["partition"]):
        host = evidence.answer.copy()
        host["partition"] = {**partition, "record_differs": True}
        evidence = replace(evidence, host=host)
    if "sharing" in waits:
        evidence = replace(evidence, pool=replace(evidence.pool, replicas=None))
    return evidence


def of_node(evidence: Evidence) -> Iterator[Check]:
    labels = labels_of(evidence.node)
    if state := labels.get(MIG_STATE):
        layout = f" of {labels[MIG_CONFIG]}" if MIG_CONFIG in labels else ""
        message = f"the MIG manager says {state}{layout}"
        remedy = "Read the log of its pod on this node."
        yield evidence.check("mig.operator", MIG_STATUSES.get(state, "warn"), message, remedy)
    if state := labels.get(UPGRADE_STATE):
        message = f"the upgrade controller says {state}"
        remedy = "Look at the node's driver pod, and run the upgrade playbook."
        yield evidence.check("driver.operator", UPGRADE_STATUSES.get(state, "warn"), message, remedy)
    if "sharing" in _waits(evidence):
        message = "the operator's plugin does not have the pool's time slicing yet"
        yield evidence.check("plugin.sharing", "warn", message, RUN_UPGRADE)
