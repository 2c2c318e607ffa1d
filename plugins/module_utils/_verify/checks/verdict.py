"""From all that a run saw to the fleet's findings, with the user's own checks and waivers. No I/O."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import date

from ..._base.types import Json
from ..._description.house_rules import OwnCheck, Waiver
from ..._model.kube.objects import is_ready
from .. import saved
from ..model import BAD, Case, Check, Evidence, Findings
from . import driver_checks, judge

FIELDS_OF_EMPTY_LISTS = {"pid", "pod_uid", "profile", "gpu_instance_id", "resource", "ids"}


def _own_checks(evidence: Evidence, rules: list[OwnCheck]) -> Iterator[Check]:
    rules = [
        rule for rule in rules if evidence.pool.name in (rule.pools or [evidence.pool.name]) and is_ready(evidence.node)
    ]
    document = saved.node_as_json(evidence) if rules else {}
    for rule in rules:
        # An expression over a source that is null can come out true, which must not pass.
        gap = next((gap for name, gap in document["gaps"].items() if name in _fields(rule.that.parsed)), None)
        try:
            answer = rule.that.search(document)
        except (ValueError, TypeError) as error:
            answer = " ".join(str(error).split())[:200]
        if gap:
            yield evidence.check(rule.id, "skipped" if gap["status"] == "skipped" else "unknown", gap["reason"])
        elif answer is True and (typos := _absent_fields(_fields(rule.that.parsed), document)):
            yield evidence.check(
                rule.id,
                "unknown",
                f"the evidence has no field {min(typos)}",
                "Look its name up in a saved evidence.json.",
            )
        elif answer is True or answer is False:
            yield evidence.check(
                rule.id,
                "pass" if answer else rule.status,
                f"this holds: {rule.that.expression}" if answer else rule.message,
                rule.remedy,
            )
        else:
            yield evidence.check(
                rule.id,
                "unknown",
                f"its expression gives {str(answer)[:200]}, not true or false",
                "Try it on a saved evidence.json.",
            )


def _fields(tree: object) -> set[str]:
    if not isinstance(tree, dict):
        return set()
    return (
        {tree["value"]} if tree["type"] == "field" else {name for child in tree["children"] for name in _fields(child)}
    )


def _keys(value: object) -> set[str]:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return {key for entry in inner for key in _keys(entry)} | (set(value) if isinstance(value, dict) else set())


def _absent_fields(named: set[str], document: Json) -> set[str]:
    """A mistyped field is null, and a filter on null finds nothing wrong. Kubernetes' objects may rightly lack any key."""
    return set() if named & {"node", "pods"} else named - _keys(document) - FIELDS_OF_EMPTY_LISTS


def _covers(waiver: Waiver, check: Check) -> bool:
    places = (
        (waiver.pools, check.pool),
        (waiver.nodes, check.node),
        *((waiver.devices, device) for device in (check.device, *check.also)),
    )
    return waiver.check == check.id and all(not wanted or found in wanted for wanted, found in places)


def _waived(check: Check, waivers: list[Waiver], today: date) -> Check:
    waiver = max(
        (waiver for waiver in waivers if _covers(waiver, check)), key=lambda waiver: waiver.until, default=None
    )
    if not waiver or check.status not in BAD:
        return check
    if waiver.until < today:
        return replace(check, message=f"{check.message} (its waiver ended on {waiver.until})")
    return replace(check, status="warn", waiver=f"{waiver.reason} (until {waiver.until})")


def apply_waivers(checks: list[Check], waivers: list[Waiver], today: date) -> list[Check]:
    """What lies behind a finding is waived with it, once no finding of that id is left on the node."""
    checks = [_waived(check, waivers, today) for check in checks]
    excused = {(check.id, check.node): check.waiver for check in checks if check.waiver}
    standing = {(check.id, check.node) for check in checks if check.status in BAD}

    def follow(check: Check) -> Check:
        cause = next(
            (
                key
                for key in ((check.behind, check.node), (check.behind, None))
                if key in excused and key not in standing
            ),
            None,
        )
        return replace(check, status="warn", waiver=excused[cause]) if cause and check.status in BAD else check

    return list(map(follow, checks))


def of_fleet(case: Case, own_checks: list[OwnCheck], waivers: list[Waiver], today: date) -> Findings:
    observed = defaultdict(list)
    for check in case.observed:
        observed[check.node].append(check)
    # A node that was not read, as one in no pool, keeps what was observed of it.
    read = {evidence.name for evidence in case.nodes}
    findings = Findings([check for check in case.observed if check.node not in read])
    for evidence in case.nodes:
        node = judge.node(evidence, tuple(observed[evidence.name]))
        findings.checks += [*node.checks, *_own_checks(evidence, own_checks)]
        findings.devices += node.devices
    return Findings(
        apply_waivers([*findings.checks, *driver_checks.of_pools(case.nodes)], waivers, today), findings.devices
    )
