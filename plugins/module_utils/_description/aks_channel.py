"""The node OS upgrade channel and its maintenance window, as the user writes them. No I/O."""

from __future__ import annotations

from typing import Literal, TypedDict

from .._base import values
from .._base.errors import FleetError
from .._base.types import Json
from .._base.values import Section
from .aks_pool import between, spelled

Channel = Literal["None", "Unmanaged", "SecurityPatch", "NodeImage"]
CHANNELS: tuple[Channel, ...] = ("None", "Unmanaged", "SecurityPatch", "NodeImage")
KEYS = ("node_os", "window", "reimage")
WINDOW_KEYS = ("start_time", "duration_hours", "utc_offset", "day", "week", "day_of_month", "interval", "not_allowed")
DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class DesiredChannel(TypedDict):
    """The desired channel and window. None leaves one as it is found."""

    node_os: Channel | None
    # Azure's maintenanceWindow. An empty one is to be removed.
    window: Json | None
    # Whether a change may reimage every node.
    reimage: bool


def _clock(pattern: str, example: str) -> values.Parser[str]:
    def parse(value: object, where: str) -> str:
        if isinstance(value, int):
            raise FleetError(f'{where}: YAML read the time as the number {value}. Put it in quotes, like "{example}".')
        return values.matching(pattern, f'"{example}"')(value, where)

    return parse


def _span(value: object, where: str) -> Json:
    given = Section(value, where, ("start", "end"))
    span = {key: given.required(key, values.day).isoformat() for key in ("start", "end")}
    if span["end"] < span["start"]:
        raise FleetError(f"{where} ends before it starts.")
    return span


def _interval(given: Section, most: int) -> int:
    return given.get("interval", between(1, most), 1)


def _schedule(given: Section) -> Json:
    has_two_kinds = "day_of_month" in given and ("day" in given or "week" in given)
    if has_two_kinds or ("week" in given and "day" not in given):
        raise FleetError(
            f"{given.prefix}day alone is weekly, day with week is monthly, and so is day_of_month alone."
            " Choose one of these."
        )
    if "day_of_month" in given:
        months = _interval(given, 6)
        day_of_month = given.required("day_of_month", between(1, 31))
        return {"absoluteMonthly": {"intervalMonths": months, "dayOfMonth": day_of_month}}
    if "day" not in given:
        return {"daily": {"intervalDays": _interval(given, 7)}}
    day = given.required("day", spelled(*DAYS))
    if "week" not in given:
        return {"weekly": {"intervalWeeks": _interval(given, 4), "dayOfWeek": day}}
    week = given.required("week", spelled("First", "Second", "Third", "Fourth", "Last"))
    return {"relativeMonthly": {"intervalMonths": _interval(given, 6), "weekIndex": week, "dayOfWeek": day}}


def _window(value: object, where: str) -> Json:
    """Azure's maintenanceWindow. It is empty for `absent`."""
    if values.word(value) == "absent":
        return {}
    given = Section(value, where, WINDOW_KEYS)
    return {
        "schedule": _schedule(given),
        "startTime": given.required("start_time", _clock(r"([01][0-9]|2[0-3]):[0-5][0-9]", "22:00")),
        "durationHours": given.get("duration_hours", between(4, 24), 4),
        "utcOffset": given.get("utc_offset", _clock(r"[+-](0[0-9]|1[0-4]):[0-5][0-9]", "+01:00"), "+00:00"),
        "notAllowedDates": given.get("not_allowed", values.list_of(_span), []),
    }


def parse(value: object, where: str) -> DesiredChannel:
    given = Section(value, where, KEYS, separator="." if where else "")
    return DesiredChannel(
        node_os=given.optional("node_os", spelled(*CHANNELS)),
        window=given.optional("window", _window),
        reimage=given.get("reimage", values.boolean, False),
    )
