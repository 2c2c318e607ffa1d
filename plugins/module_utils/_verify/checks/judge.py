"""Every check of one node. No I/O."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ..._capabilities.aks import checks as aks_checks
from ..._capabilities.cache import checks as cache_checks
from ..._capabilities.operator import checks as operator_checks
from ..._model.kube.objects import is_ready
from ..model import BAD, Check, Evidence, Findings, Gap
from . import (
    attribution,
    causes,
    driver_checks,
    hardware_checks,
    monitoring_checks,
    node_checks,
    plugin_checks,
    xid_checks,
)


def machine(evidence: Evidence, earlier_xids: Collection[str] = ()) -> list[Check]:
    return [
        *driver_checks.of_node(evidence),
        *hardware_checks.of_node(evidence),
        *xid_checks.of_node(evidence, earlier_xids),
        *node_checks.partition(evidence),
    ]


def _suspicion(check: Check) -> str | None:
    """A GPU's load can change between the exporter's reading and NVML's."""
    return f"{check.id} {check.device}" if check.id == "monitoring.values" and check.status in BAD else None


def node(evidence: Evidence, observed: tuple[Check, ...] = ()) -> Findings:
    """`observed` are checks that were made by acting, such as the probe's."""
    evidence = operator_checks.with_waits(evidence)
    checks = [node_checks.readiness(evidence), *node_checks.marks(evidence)]
    if not is_ready(evidence.node):
        return Findings(checks)
    if silent := next(
        (gap for gap in (evidence.host, evidence.scrape) if isinstance(gap, Gap) and gap.timed_out), None
    ):
        checks.append(
            evidence.check(
                "node.reachable",
                "unknown",
                silent.reason,
                "Look at the node's kubelet and its network, and run verify again.",
            )
        )
    chain = attribution.of_node(evidence)
    checks += [
        *machine(evidence),
        plugin_checks.allocatable(evidence),
        *aks_checks.services(evidence),
        *operator_checks.of_node(evidence),
        *cache_checks.of_node(evidence),
        *monitoring_checks.of_node(evidence),
        *chain.checks,
        *observed,
    ]
    suspicions = set(filter(None, map(_suspicion, checks)))
    passing = set() if evidence.lasting is None else suspicions - set(evidence.lasting)
    checks = [
        replace(check, status="skipped", message="the load changed while it was read", remedy=None)
        if _suspicion(check) in passing
        else check
        for check in checks
    ]
    return Findings(causes.collapse(checks), chain.devices, suspicions | chain.suspicions, chain.thorough)
