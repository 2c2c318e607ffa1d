"""When NVIDIA's support of each driver branch ends, by its table of data centre drivers. No I/O."""

from __future__ import annotations

from datetime import date

from ..._description.driver import numbers

LAST_MONTH = {
    535: "2026-06",
    550: "2025-04",
    570: "2026-01",
    580: "2028-06",
    595: "2027-03",
    610: "2026-08",
    620: "2029-09",
}
# Every branch before this one has ended.
OLDEST_IN_SUPPORT = 580


def warning(pool: str, version: str, today: date) -> str | None:
    """The warning for a version whose branch has reached its end of life."""
    branch = numbers(version)[0]
    month = f"{today:%Y-%m}"
    if branch >= OLDEST_IN_SUPPORT and LAST_MONTH.get(branch, month) >= month:
        return None
    ended = f" in {LAST_MONTH[branch]}" if branch in LAST_MONTH else ""
    supported = ", ".join(str(other) for other, last in LAST_MONTH.items() if last >= month) or "a newer one"
    return (
        f"Pool {pool}: the driver branch {branch} reached its end of life{ended}, and gets no security fixes. "
        f"Move to a supported branch: {supported}."
    )
