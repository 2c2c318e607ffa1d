"""The GPUs have the pool's MIG layout, and our device plugin has the pool's sharing. No I/O."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from ..._model.checks.check import Check
from ..._model.node.evidence import PartitionState
from ..._model.node.partition import Layout
from ..._model.status import Status
from ..model import Evidence, Gap
from .remedies import RUN_UPGRADE


def _layout_text(layout: Layout | Literal["disabled"]) -> str:
    if not isinstance(layout, dict):
        return "MIG off"
    return " + ".join(f"{count} x {name}" for name, count in layout.items()) or "no instances"


def _sharing_text(state: PartitionState, side: Literal["before", "after"]) -> str:
    return f"strategy {state['strategy'][side]} with {state['replicas'][side]} replicas"


def _differences(evidence: Evidence, state: PartitionState, restore_error: str | None) -> Iterator[Check]:
    # A change that waits for an idle node is no fault. A node that has lost what was applied to it is.
    status: Status = "warn" if state["record_differs"] else "fail"
    cause = f" (at boot: {restore_error})" if restore_error else ""
    for gpu in state["gpus"]:
        present, wanted = _layout_text(gpu["before"]), _layout_text(gpu["after"])
        message = f"GPU {gpu['index']} has {present}, and the pool wants {wanted}{cause}"
        yield evidence.check("mig.layout", status, message, RUN_UPGRADE)
    if state["gpus"]:
        return
    if evidence.pool.mig_rules or state["has_layout"]:
        yield evidence.check("mig.layout", "pass", "every GPU has its layout")
    if evidence.own_plugin and state["plugin_differs"]:
        message = f"the plugin has {_sharing_text(state, 'before')}, and the pool wants {_sharing_text(state, 'after')}"
        yield evidence.check("plugin.sharing", status, message, RUN_UPGRADE)


def of_node(evidence: Evidence) -> Iterator[Check]:
    host = evidence.host
    if not isinstance(host, Gap) and (state := host["partition"]):
        if state["error"]:
            yield evidence.check("mig.layout", "fail", state["error"], "Correct the pool's mig.")
        else:
            yield from _differences(evidence, state, host["restore_error"])
    elif evidence.pool.mig_rules:
        status: Status = host.status if isinstance(host, Gap) else "unknown"
        yield evidence.check("mig.layout", status, "the layout was not read, since NVML could not be read")
