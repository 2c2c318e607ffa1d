"""The Node itself: it is Ready, it answers, and it has its pool's taints and labels. No I/O."""

from __future__ import annotations

from collections.abc import Iterator

from ..._base.syntax import taint_text
from ..._base.text import listed
from ..._model.checks.check import Check
from ..._model.kube import impact
from ..._model.kube.objects import condition, is_cordoned, is_ready, labels_of, taints_of
from ..._model.records import maintenance_record
from ..._model.records import marks as marking
from ..._model.records.maintenance_record import MaintenanceRecord, Phase
from ..._model.status import Status
from ..model import Evidence, Gap
from .remedies import RUN_SITE, RUN_UPGRADE, repair_or_accept

PROGRESS: dict[Phase, str] = {
    "cordoned": "the node is cordoned, and not drained yet",
    "drained": "the node is drained, and not changed yet",
    "changing": "the change has begun",
    "changed": "the change is made, and the node is not back in service yet",
    "reverting": "the rollback has begun",
    "failed": "the last attempt failed",
}


def _not_ready(evidence: Evidence) -> Check:
    ready = condition(evidence.node, "Ready")
    cause = ready.get("message", "it has not reported").rstrip(".")
    # A node that has gone silent may be healthy, and only cut off.
    status: Status = "fail" if ready.get("status") == "False" else "unknown"
    message = f"the node is not Ready: {cause}"
    return evidence.check("node.ready", status, message, "Look at the machine and its kubelet.")


def _in_maintenance(evidence: Evidence, maintenance: MaintenanceRecord) -> Check:
    if maintenance.get("rejected"):
        remedy = repair_or_accept(evidence.name)
        return evidence.check("node.ready", "fail", f"it failed acceptance: {maintenance['failure']}", remedy)
    remedy = "Run that maintenance again to finish it."
    if maintenance.get("named"):
        remedy = f"To finish it, run the maintain playbook again with the maintenance_reason {maintenance['reason']!r}."
    if failure := maintenance.get("failure"):
        return evidence.check("node.ready", "fail", f"its maintenance failed: {failure}", remedy)
    message = f"its maintenance is unfinished: {PROGRESS.get(maintenance['phase'], maintenance['phase'])}"
    return evidence.check("node.ready", "warn", message, remedy)


def readiness(evidence: Evidence) -> Check:
    if not is_ready(evidence.node):
        return _not_ready(evidence)
    if maintenance := maintenance_record.read(evidence.node):
        return _in_maintenance(evidence, maintenance)
    if is_cordoned(evidence.node):
        message = "the node is Ready, and someone has cordoned it"
        return evidence.check("node.ready", "warn", message, "Uncordon it when whoever cordoned it is done.")
    return evidence.check("node.ready", "pass", "the node is Ready")


def reachability(evidence: Evidence) -> Iterator[Check]:
    for source in (evidence.host, evidence.scrape):
        if isinstance(source, Gap) and source.timed_out:
            remedy = "Look at the node's kubelet and its network, and run verify again."
            yield evidence.check("node.reachable", "unknown", source.reason, remedy)
            return


def _taints(evidence: Evidence) -> Iterator[Check]:
    wanted = evidence.pool.taints
    present = set(map(taint_text, taints_of(evidence.node)))
    if missing := [taint for taint in wanted if taint_text(taint) not in present]:
        message = f"the node lacks the taint {listed(map(taint_text, missing))}"
        # Such a taint evicts pods, so site leaves it to upgrade.
        if all(taint["effect"] == "NoExecute" for taint in missing):
            yield evidence.check("node.taints", "warn", message, RUN_UPGRADE)
        else:
            yield evidence.check("node.taints", "fail", message, RUN_SITE)
    elif wanted:
        yield evidence.check("node.taints", "pass", f"the node has {listed(map(taint_text, wanted))}")


def _deferred_labels(evidence: Evidence) -> list[str]:
    """The keys whose change waits for upgrade."""
    if not evidence.pool.is_made_in_azure:
        return marking.deferred_labels(evidence.node)
    # The nodes of Azure's pools have no record of ours. There the DaemonSets' pods tell which labels wait.
    labelled = impact.with_marks(evidence.node, evidence.pool.labels, [])
    return sorted(impact.ending_labels(evidence.node, labelled, evidence.pods, {}))


def _labels(evidence: Evidence) -> Iterator[Check]:
    wanted = evidence.pool.labels
    deferred = _deferred_labels(evidence)
    absent = [key for key, value in wanted.items() if labels_of(evidence.node).get(key) != value]
    if lacking := [f"{key}={wanted[key]}" for key in absent if key not in deferred]:
        yield evidence.check("node.labels", "fail", f"the node lacks {listed(lacking)}", RUN_SITE)
    elif deferred:
        message = f"the change of the label {listed(deferred)} waits, since it would stop a DaemonSet's pod"
        yield evidence.check("node.labels", "warn", message, RUN_UPGRADE)
    elif wanted:
        yield evidence.check("node.labels", "pass", "the node has the pool's labels")


def marks(evidence: Evidence) -> Iterator[Check]:
    yield from _taints(evidence)
    yield from _labels(evidence)
