"""The user's waivers, which turn findings into warnings until a date. No I/O."""

from __future__ import annotations

from dataclasses import replace
from datetime import date

from ..._description.user_checks import Waiver
from ..._model.checks.check import Check
from ..._model.status import BAD


def _allows(names: list[str], name: str | None) -> bool:
    return not names or name in names


def _covers(waiver: Waiver, check: Check) -> bool:
    return (
        waiver.check == check.id
        and _allows(waiver.pools, check.pool)
        and _allows(waiver.nodes, check.node)
        and all(_allows(waiver.devices, device) for device in (check.device, *check.also))
    )


def _waived(check: Check, waivers: list[Waiver], today: date) -> Check:
    covering = [waiver for waiver in waivers if _covers(waiver, check)]
    if not covering or check.status not in BAD:
        return check
    waiver = max(covering, key=lambda waiver: waiver.until)
    if waiver.until < today:
        return replace(check, message=f"{check.message} (its waiver ended on {waiver.until})")
    return replace(check, status="warn", waiver=f"{waiver.reason} (until {waiver.until})")


def apply_waivers(checks: list[Check], waivers: list[Waiver], today: date) -> list[Check]:
    """The checks with their waivers. A finding's effects are waived too, once its node has none of that id left."""
    checks = [_waived(check, waivers, today) for check in checks]
    excused = {(check.id, check.node): check.waiver for check in checks if check.waiver}
    standing = {(check.id, check.node) for check in checks if check.status in BAD}

    def with_cause(check: Check) -> Check:
        if check.status not in BAD or not check.behind:
            return check
        # The cause is on the same node, or is the whole fleet's.
        for cause in ((check.behind, check.node), (check.behind, None)):
            if cause in excused and cause not in standing:
                return replace(check, status="warn", waiver=excused[cause])
        return check

    return list(map(with_cause, checks))
