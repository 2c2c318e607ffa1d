"""The fleet's findings from all that a run saw, with the user's own checks and waivers. No I/O."""

from __future__ import annotations

from collections import defaultdict
from datetime import date

from ..._description.user_checks import OwnCheck, Waiver
from ..._model.checks.check import Check
from ..model import Case, Findings
from . import affected_pods, inventory, judge, own_checks, paused, peer_checks, quarantine, under_way
from .judge import Capabilities
from .waivers import apply_waivers


def _by_node(checks: list[Check]) -> defaultdict[str | None, list[Check]]:
    by_node = defaultdict(list)
    for check in checks:
        by_node[check.node].append(check)
    return by_node


def of_fleet(
    case: Case, capabilities: Capabilities, rules: list[OwnCheck], waivers: list[Waiver], today: date
) -> Findings:
    observed = _by_node(case.observed)
    # A node that was not read, as one in no pool, keeps what was observed of it.
    read = {evidence.name for evidence in case.nodes}
    checks = [check for check in case.observed if check.node not in read]
    devices = []
    for evidence in case.nodes:
        examined = case.examined.get(evidence.name) or judge.examine(evidence, capabilities)
        node = judge.conclude(evidence, examined, observed[evidence.name])
        built_in = paused.behind_maintenance(evidence, quarantine.with_finding(evidence, node.checks))
        checks += [*built_in, *own_checks.of_node(evidence, rules)]
        devices += node.devices
    checks = peer_checks.merged(checks, peer_checks.of_fleet(case.nodes))
    for capability in capabilities:
        if capability.of_fleet:
            checks += capability.of_fleet(case.nodes)
    checks = apply_waivers(checks, waivers, today)
    by_node = _by_node(checks)
    gpus = [row for evidence in case.nodes for row in inventory.of_node(evidence, by_node[evidence.name])]
    # After the inventory, in which a bad GPU fails also while its node is quarantined.
    checks = quarantine.excused(affected_pods.named(checks, case.nodes), case.nodes)
    checks = under_way.excused(checks, case.in_maintenance)
    return Findings(checks, devices, gpus=gpus)
