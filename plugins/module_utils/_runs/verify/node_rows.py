"""A row for each node of the report: what it is, who runs its parts, and whether it is in service. No I/O."""

from __future__ import annotations

from collections import Counter, defaultdict

from ..._capabilities.acceptance import gate
from ..._model import owners, work
from ..._model.acceptance.gate import has_taint
from ..._model.checks.check import Check
from ..._model.kube.objects import is_cordoned, is_ours, is_ready
from ..._model.node.gpus import Gpu
from ..._model.owners import Owners
from ..._model.records import maintenance_record
from ..._model.status import worst
from ..._verify.checks import driver_checks
from ..._verify.model import Case, Evidence, Findings, GpuRow
from ..._verify.report.document import NodeRow, NodeState

WHOLE = "whole"
NO_INSTANCES = "empty"


def _profiles(gpu: Gpu) -> list[str]:
    if gpu["mig_devices"]:
        return [part["profile"] for part in gpu["mig_devices"]]
    return [NO_INSTANCES if gpu["mig_mode"] == "enabled" else WHOLE]


def _layout(evidence: Evidence) -> dict[str, int] | None:
    if evidence.gpus is not None:
        return dict(Counter(profile for gpu in evidence.gpus if not gpu["error"] for profile in _profiles(gpu)))
    if evidence.exported is None:
        return None
    return dict(Counter(series.profile or WHOLE for series in evidence.exported.values()))


def _running_parts(evidence: Evidence) -> Owners:
    """The owners as the node's pods show them, for a pool that site has not recorded."""
    return {part: "gpufleet" if is_ours(pod) else "external" for pod in evidence.pods if (part := owners.part_of(pod))}


def _state(evidence: Evidence) -> list[NodeState]:
    node = evidence.node
    has_record = maintenance_record.read(node) is not None
    holds: dict[NodeState, bool] = {
        "not_ready": not is_ready(node),
        "quarantined": maintenance_record.is_quarantined(node),
        "rejected": maintenance_record.is_rejected(node),
        "maintenance": has_record and not maintenance_record.is_parked(node),
        "cordoned": is_cordoned(node) and not has_record,
        "gated": has_taint(node) or gate.is_held(evidence),
        "held": work.is_held(node),
    }
    return [state for state, is_true in holds.items() if is_true]


def _bare_row(name: str, checks: list[Check]) -> NodeRow:
    """What the checks alone tell. A node in no pool has no more."""
    return {
        "pool": checks[0].pool,
        "node": name,
        "status": worst(check.status for check in checks),
        "models": {},
        "driver": None,
        "kernel": None,
        "layout": None,
        "replicas": None,
        "owners": {},
        "state": None,
    }


def _full_row(evidence: Evidence, checks: list[Check], gpus: list[GpuRow], recorded: Owners | None) -> NodeRow:
    return {
        **_bare_row(evidence.name, checks),
        "pool": evidence.pool.name,
        "models": dict(Counter(gpu["model"] or "unknown" for gpu in gpus)),
        "driver": driver_checks.version_of(evidence),
        "kernel": evidence.node["status"].get("nodeInfo", {}).get("kernelVersion") or None,
        "layout": _layout(evidence),
        "replicas": evidence.answer["kubelet"].get("replicas") if evidence.answer else None,
        "owners": recorded or _running_parts(evidence),
        "state": _state(evidence),
    }


def of_fleet(case: Case, findings: Findings) -> list[NodeRow]:
    checks = defaultdict(list)
    for check in findings.checks:
        if check.node:
            checks[check.node].append(check)
    gpus = defaultdict(list)
    for gpu in findings.gpus:
        gpus[gpu["node"]].append(gpu)
    rows = [
        _full_row(evidence, checks[evidence.name], gpus[evidence.name], case.owners.get(evidence.pool.name))
        for evidence in case.nodes
    ]
    read = {evidence.name for evidence in case.nodes}
    return [*rows, *(_bare_row(name, own) for name, own in checks.items() if name not in read)]
