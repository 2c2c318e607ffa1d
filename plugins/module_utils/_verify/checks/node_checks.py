"""The node, its layout and the resources that this makes. No I/O."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ..._base.syntax import taint_text
from ..._base.text import listed
from ..._base.types import Json
from ..._description import mig_layout
from ..._model.kube import impact
from ..._model.kube.objects import condition, is_cordoned, is_ready, labels_of, taints_of
from ..._model.records import marks as marking
from ..._model.records.record import MAINTENANCE
from ..._model.records.versioned import node_record
from ..model import Check, Evidence, Gap
from . import display_card

RUN_SITE = "Run the site playbook."
RUN_UPGRADE = "Run the upgrade playbook."
WHOLE = "nvidia.com/gpu"
SLICE = "nvidia.com/mig-"


def readiness(evidence: Evidence) -> Check:
    if not is_ready(evidence.node):
        cause = condition(evidence.node, "Ready").get("message", "it has not reported").rstrip(".")
        # A node that has gone silent may be sound, and only cut off.
        status = "fail" if condition(evidence.node, "Ready").get("status") == "False" else "unknown"
        return evidence.check(
            "node.ready", status, f"the node is not Ready: {cause}", "Look at the machine and its kubelet."
        )
    if record := node_record(evidence.node, MAINTENANCE):
        state = f"failed: {record['failure']}" if record.get("failure") else f"is in the phase {record['phase']}"
        return evidence.check(
            "node.ready",
            "fail" if record.get("failure") else "warn",
            f"its maintenance {state}",
            "Run that maintenance again to finish it.",
        )
    if is_cordoned(evidence.node):
        return evidence.check(
            "node.ready",
            "warn",
            "the node is Ready, and someone has cordoned it",
            "Uncordon it when its owner is done.",
        )
    return evidence.check("node.ready", "pass", "the node is Ready")


def marks(evidence: Evidence) -> Iterator[Check]:
    pool = evidence.pool
    present = set(map(taint_text, taints_of(evidence.node)))
    if missing := [taint for taint in pool.taints if taint_text(taint) not in present]:
        deferred = all(taint["effect"] == "NoExecute" for taint in missing)
        message = f"the node lacks the taint {listed(map(taint_text, missing))}"
        yield evidence.check(
            "node.taints", "warn" if deferred else "fail", message, RUN_UPGRADE if deferred else RUN_SITE
        )
    elif pool.taints:
        yield evidence.check("node.taints", "pass", f"the node has {listed(map(taint_text, pool.taints))}")
    yield from _labels(evidence)


def _deferred_labels(evidence: Evidence) -> list[str]:
    """The nodes of Azure's pools have no record of ours. There the DaemonSets' pods tell which labels wait."""
    if not evidence.pool.is_made_in_azure:
        return marking.deferred_labels(evidence.node)
    labelled = impact.with_marks(evidence.node, evidence.pool.labels, [])
    return sorted(impact.ending_labels(evidence.node, labelled, evidence.pods, {}))


def _labels(evidence: Evidence) -> Iterator[Check]:
    wanted, deferred = evidence.pool.labels, _deferred_labels(evidence)
    absent = [key for key, value in wanted.items() if labels_of(evidence.node).get(key) != value]
    if lacking := [f"{key}={wanted[key]}" for key in absent if key not in deferred]:
        yield evidence.check("node.labels", "fail", f"the node lacks {listed(lacking)}", RUN_SITE)
    elif deferred:
        message = f"the change of the label {listed(deferred)} waits, since it would end a DaemonSet's pod"
        yield evidence.check("node.labels", "warn", message, RUN_UPGRADE)
    elif wanted:
        yield evidence.check("node.labels", "pass", "the node has the pool's labels")


def layout_text(layout: object) -> str:
    return (
        (" + ".join(f"{count} x {name}" for name, count in layout.items()) or "no instances")
        if isinstance(layout, dict)
        else "MIG off"
    )


def partition(evidence: Evidence) -> Iterator[Check]:
    state = None if isinstance(evidence.host, Gap) else evidence.host["partition"]
    if not state or isinstance(evidence.host, Gap):
        if evidence.pool.mig_rules:
            status = evidence.host.status if isinstance(evidence.host, Gap) else "unknown"
            yield evidence.check("mig.layout", status, "the layout was not read, since NVML was not")
        return
    if state["error"]:
        yield evidence.check("mig.layout", "fail", state["error"], "Correct the pool's mig.")
        return
    # A change that waits for an idle node is no fault. A node that has lost what was applied to it is.
    waits = state["record_differs"]
    for gpu in state["gpus"]:
        message = f"GPU {gpu['index']} has {layout_text(gpu['before'])}, and the pool wants {layout_text(gpu['after'])}"
        cause = f" (at boot: {evidence.host['restore_error']})" if evidence.host["restore_error"] else ""
        yield evidence.check("mig.layout", "warn" if waits else "fail", message + cause, RUN_UPGRADE)
    if not state["gpus"] and (evidence.pool.mig_rules or state["has_layout"]):
        yield evidence.check("mig.layout", "pass", "every GPU has its layout")
    if evidence.own_plugin and not state["gpus"] and state["plugin_differs"]:
        now, wanted = (
            f"strategy {state['strategy'][side]} with {state['replicas'][side]} replicas"
            for side in ("before", "after")
        )
        yield evidence.check(
            "plugin.sharing",
            "warn" if waits else "fail",
            f"the plugin has {now}, and the pool wants {wanted}",
            RUN_UPGRADE,
        )


def unshared(gpus: list[Json], strategy: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for gpu in display_card.left_out(gpus):
        if strategy == "none" or gpu["mig_mode"] != "enabled":
            counts[WHOLE] += 1
        elif strategy == "single":
            counts.update(WHOLE for __ in gpu["mig_devices"])
        else:
            counts.update(mig_layout.resource_of(device["profile"]) for device in gpu["mig_devices"])
    return counts


def advertised(gpus: list[Json], config: Json) -> dict[str, int]:
    """What NVIDIA's plugin makes of these GPUs under this configuration."""
    counts = unshared(gpus, config.get("flags", {}).get("migStrategy", "none"))
    shared = config.get("sharing", {}).get("timeSlicing", {}).get("resources", [])
    replicas = {entry["name"]: entry["replicas"] for entry in shared}
    return {name: count * replicas.get(name, 1) for name, count in counts.items()}
