"""The status of a check, and of a whole report."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

# `unknown` could not be judged, and should have been. `skipped` does not apply, or was not asked for.
Status = Literal["pass", "warn", "unknown", "fail", "skipped"]

# From the mildest to the worst. A skipped check has no severity.
SEVERITIES: tuple[Status, ...] = ("pass", "warn", "unknown", "fail")
STATUSES: tuple[Status, ...] = (*SEVERITIES, "skipped")
BAD: tuple[Status, ...] = ("fail", "unknown")


def pass_if(holds: object) -> Status:
    return "pass" if holds else "fail"


def worst(statuses: Iterable[Status]) -> Status:
    """The most severe status. Where nothing was judged it is `unknown`."""
    judged = [status for status in statuses if status != "skipped"]
    return max(judged, key=SEVERITIES.index) if judged else "unknown"
