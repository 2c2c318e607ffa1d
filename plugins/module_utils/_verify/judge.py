"""Every check of one node. No I/O."""

from __future__ import annotations

from .._kube.objects import is_ready
from . import attribution, monitoring_checks, node_checks
from .model import Check, Evidence, Findings


def machine(evidence: Evidence) -> list[Check]:
    return [*node_checks.driver(evidence), *node_checks.hardware(evidence), *node_checks.partition(evidence)]


def node(evidence: Evidence) -> Findings:
    checks = [node_checks.readiness(evidence), *node_checks.marks(evidence)]
    if not is_ready(evidence.node):
        return Findings(checks)
    checks += [*machine(evidence), node_checks.allocatable(evidence), monitoring_checks.exporter(evidence), *monitoring_checks.target(evidence)]
    chain = attribution.follow(evidence)
    return Findings(checks + chain.checks, chain.devices)
