"""Maintenance configurations. They are checked and kept, and start nothing."""

import re

from .operations import now
from .state import Cloud
from .web import Json, Reply, Request, aks_error, require

NAMES = ("default", "aksManagedAutoUpgradeSchedule", "aksManagedNodeOSUpgradeSchedule")
SCHEDULES = {
    "daily": {"intervalDays"},
    "weekly": {"intervalWeeks", "dayOfWeek"},
    "absoluteMonthly": {"intervalMonths", "dayOfMonth"},
    "relativeMonthly": {"intervalMonths", "weekIndex", "dayOfWeek"},
}
VALUES = {
    "intervalDays": range(1, 8),
    "intervalWeeks": range(1, 5),
    "intervalMonths": range(1, 7),
    "dayOfMonth": range(1, 32),
    "dayOfWeek": ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
    "weekIndex": ("First", "Second", "Third", "Fourth", "Last"),
}


def _settle(window: Json) -> Json:
    window = {
        "durationHours": 24,
        "utcOffset": "+00:00",
        "startDate": now()[:10],
        **{name: value for name, value in window.items() if value != []},
    }
    require(window["durationHours"] in range(4, 25), "durationHours must be between 4 and 24.")
    require(
        re.fullmatch(r"([01]\d|2[0-3]):[0-5]\d", str(window.get("startTime"))), "startTime must have the form HH:MM."
    )
    require(re.fullmatch(r"[-+]\d\d:\d\d", str(window["utcOffset"])), "utcOffset must have the form +HH:MM or -HH:MM.")
    dates = [
        window["startDate"],
        *(span.get(end) for span in window.get("notAllowedDates", []) for end in ("start", "end")),
    ]
    require(all(re.fullmatch(r"\d{4}-\d\d-\d\d", str(date)) for date in dates), "A date must have the form YYYY-MM-DD.")
    require(len(window.get("schedule", {})) == 1, f"The schedule needs exactly one of {', '.join(SCHEDULES)}.")
    [(kind, schedule)] = window["schedule"].items()
    require(set(schedule) == SCHEDULES.get(kind), f"The {kind} schedule has missing or unknown fields.")
    for name, value in schedule.items():
        require(value in VALUES[name], f"The value '{value}' of {name} is invalid.")
    return window


def get(cloud: Cloud, _: Request, name: str) -> Reply:
    if name not in cloud.windows:
        raise aks_error(404, "NotFound", f"Could not find the maintenance configuration {name}.")
    return Reply(200, cloud.windows[name])


def get_all(cloud: Cloud, _: Request) -> Reply:
    return Reply(200, {"value": list(cloud.windows.values())})


def put(cloud: Cloud, request: Request, name: str) -> Reply:
    cloud.require_running()
    require(name in NAMES, f"The name of a maintenance configuration must be one of {', '.join(NAMES)}.")
    properties, status = request.properties, 200 if name in cloud.windows else 201
    if name != "default" or "maintenanceWindow" in properties:
        properties["maintenanceWindow"] = _settle(properties.get("maintenanceWindow", {}))
    cloud.windows[name] = {
        "id": f"{cloud.cluster_id}/maintenanceConfigurations/{name}",
        "name": name,
        "properties": properties,
    }
    return Reply(status, cloud.windows[name])


def delete(cloud: Cloud, _: Request, name: str) -> Reply:
    cloud.require_running()
    return Reply(200 if cloud.windows.pop(name, None) else 204)
