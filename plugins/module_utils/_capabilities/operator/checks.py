"""What the GPU Operator says of a node, in its labels. No I/O."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..._model.kube.objects import labels_of
from ..._model.records.operator_notes import RECORD
from ..._model.records.versioned import node_record
from ..._plan.gpu_operator import MIG_CONFIG, MIG_STATE, UPGRADE_STATE
from ..._verify.model import Check, Evidence, Gap


def _waits(evidence: Evidence) -> list[str]:
    return list(node_record(evidence.node, RECORD).get("waits", []))


def with_waits(evidence: Evidence) -> Evidence:
    """A change that waits for an idle node is no fault, as with our own layouts."""
    host = evidence.host
    if "mig" in _waits(evidence) and not isinstance(host, Gap) and host["partition"]:
        evidence = replace(evidence, host={**host, "partition": {**host["partition"], "record_differs": True}})
    return replace(evidence, pool=replace(evidence.pool, replicas=None)) if "sharing" in _waits(evidence) else evidence


def of_node(evidence: Evidence) -> Iterator[Check]:
    labels = labels_of(evidence.node)
    if state := labels.get(MIG_STATE):
        status = {"success": "pass", "failed": "fail"}.get(state, "warn")
        layout = f" of {labels[MIG_CONFIG]}" if MIG_CONFIG in labels else ""
        yield evidence.check(
            "mig.operator", status, f"the MIG manager says {state}{layout}", "Read the log of its pod on this node."
        )
    if state := labels.get(UPGRADE_STATE):
        status = {"upgrade-done": "pass", "upgrade-failed": "fail"}.get(state, "warn")
        yield evidence.check(
            "driver.operator",
            status,
            f"the upgrade controller says {state}",
            "Look at the node's driver pod, and run the upgrade playbook.",
        )
    if "sharing" in _waits(evidence):
        yield evidence.check(
            "plugin.sharing",
            "warn",
            "the operator's plugin does not have the pool's time slicing yet",
            "Run the upgrade playbook.",
        )
