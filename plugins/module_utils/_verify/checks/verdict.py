"""The fleet's findings from all that a run saw, with the user's own checks and waivers. No I/O."""

from __future__ import annotations

from collections import defaultdict
from datetime import date

from ..._description.user_checks import OwnCheck, Waiver
from ..model import Case, Findings
from . import judge, own_checks
from .judge import Capabilities
from .waivers import apply_waivers


def of_fleet(
    case: Case, capabilities: Capabilities, rules: list[OwnCheck], waivers: list[Waiver], today: date
) -> Findings:
    observed = defaultdict(list)
    for check in case.observed:
        observed[check.node].append(check)
    # A node that was not read, as one in no pool, keeps what was observed of it.
    read = {evidence.name for evidence in case.nodes}
    checks = [check for check in case.observed if check.node not in read]
    devices = []
    for evidence in case.nodes:
        node = judge.node(evidence, capabilities, tuple(observed[evidence.name]))
        checks += [*node.checks, *own_checks.of_node(evidence, rules)]
        devices += node.devices
    for capability in capabilities:
        if capability.of_fleet:
            checks += capability.of_fleet(case.nodes)
    return Findings(apply_waivers(checks, waivers, today), devices)
