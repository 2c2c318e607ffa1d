"""The report, and the table that the play prints."""

from __future__ import annotations

import json
import os
from collections import Counter
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from .._common import FleetError, Json
from .._fleet.description import SEVERITIES
from .model import Findings

MOST_FINDINGS = 15


def worst(statuses: list[str]) -> str:
    return max((status for status in statuses if status != "skipped"), key=SEVERITIES.index, default="unknown")


def build(fleet: str | None, findings: Findings) -> Json:
    return {
        "format": 1,
        "status": worst([check.status for check in findings.checks]),
        "fleet": fleet,
        "time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "checks": [asdict(check) for check in findings.checks],
        "devices": [asdict(row) for row in findings.devices],
    }


def save(report: Json, folder: str) -> str:
    path = Path(folder, "verify.json")
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(json.dumps(report, indent=1) + "\n")
        draft.replace(path)
    except OSError as error:
        raise FleetError(f"The report cannot be written to {path}: {error.strerror}. Set gpufleet_report_dir.") from None
    return str(path)


def _columns(rows: list[tuple[object, ...]]) -> list[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return ["  ".join(str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def _finding(check: Json) -> str:
    place = check["node"] or check["pool"]
    return f"{check['id']}{f' on {place}' if place else ''}: {check['message']}"


def problems(report: Json) -> list[Json]:
    return sorted((check for check in report["checks"] if check["status"] in SEVERITIES[1:]), key=lambda check: -SEVERITIES.index(check["status"]))


def verdict(report: Json) -> str:
    counts = Counter(check["status"] for check in report["checks"])
    tally = ", ".join(f"{counts[status]} {status}" for status in (*SEVERITIES, "skipped") if counts[status] or status == "skipped")
    first = next((f" {_finding(check)}." for check in problems(report)), "")
    return f"{report['status'].upper()}: {tally}.{first}"


def table(report: Json) -> str:
    rows: list[tuple[object, ...]] = [("POOL", "STATUS", "NODES", "DEVICES", "ATTRIBUTION")]
    for pool in dict.fromkeys(check["pool"] for check in report["checks"] if check["pool"]):
        checks = [check for check in report["checks"] if check["pool"] == pool]
        kinds = Counter(row["attribution"] for row in report["devices"] if row["pool"] == pool)
        attribution = ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items())) or "-"
        rows.append((pool, worst([check["status"] for check in checks]), len({check["node"] for check in checks} - {None}), kinds.total(), attribution))
    lines = _columns(rows)
    found = problems(report)
    for check in found[:MOST_FINDINGS]:
        lines += [f"{check['status'].upper()} {_finding(check)}", *([f"  {check['remedy']}"] if check["remedy"] else [])]
    if len(found) > MOST_FINDINGS:
        lines.append(f"The report has {len(found) - MOST_FINDINGS} more.")
    return "\n".join(lines)


def summary(report: Json, path: str) -> Json:
    counts = Counter(check["status"] for check in report["checks"])
    return {
        "status": report["status"],
        "counts": {status: counts[status] for status in (*SEVERITIES, "skipped")},
        "devices": len(report["devices"]),
        "report": path,
    }
