"""The report, and what its readers share."""

from __future__ import annotations

import json
import os
from collections import Counter
from datetime import datetime
from pathlib import Path

from ..._base.errors import FleetError
from ..._base.types import Json
from ..._description.description import SEVERITIES
from ..model import Findings

STATUSES = (*SEVERITIES, "skipped")


def worst(statuses: list[str]) -> str:
    return max((status for status in statuses if status != "skipped"), key=SEVERITIES.index, default="unknown")


def build(fleet: str | None, time: datetime, findings: Findings) -> Json:
    return {
        "format": 1,
        "status": worst([check.status for check in findings.checks]),
        "fleet": fleet,
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "checks": list(map(vars, findings.checks)),
        "devices": list(map(vars, findings.devices)),
    }


def dump(report: Json) -> str:
    """One check or device a line, for grep."""
    lines = {
        key: "[\n" + ",\n".join(map(json.dumps, value)) + "\n]" if isinstance(value, list) else json.dumps(value)
        for key, value in report.items()
    }
    return "{" + ",\n".join(f'"{key}": {text}' for key, text in lines.items()) + "}\n"


def save(folder: str, name: str, content: str) -> str:
    path = Path(folder, name)
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(content, encoding="utf-8", errors="replace")
        draft.replace(path)
    except OSError as error:
        raise FleetError(
            f"The report cannot be written to {path}: {error.strerror}. Set gpufleet_report_dir."
        ) from None
    return str(path)


def grouped_findings(report: Json) -> list[list[Json]]:
    """Findings with one id and one remedy. Missing permissions come first, then the worst and the most widespread."""
    groups: dict[object, list[Json]] = {}
    for check in report["checks"]:
        if check["id"] == "node.access" or (check["status"] in SEVERITIES[1:] and not check["behind"]):
            alike = (
                check["id"],
                check["status"],
                check["remedy"],
                check["waiver"],
                None if check["node"] else check["message"],
            )
            groups.setdefault(alike, []).append(check)
    rank = {status: -position for position, status in enumerate(("skipped", *SEVERITIES))}
    return sorted(
        groups.values(), key=lambda group: (group[0]["id"] != "node.access", rank[group[0]["status"]], -len(group))
    )


def counts(report: Json) -> dict[str, int]:
    found = Counter(check["status"] for check in report["checks"])
    return {status: found[status] for status in STATUSES}


def summary(report: Json, path: str) -> Json:
    """Small enough for set_stats, whatever the fleet's size."""
    findings = [
        {**{key: group[0][key] for key in ("id", "status", "node", "message", "remedy")}, "count": len(group)}
        for group in grouped_findings(report)[:10]
    ]
    return {
        "status": report["status"],
        "counts": counts(report),
        "devices": len(report["devices"]),
        "findings": findings,
        "report": path,
    }
