"""Reading gpufleet_verify_baseline: the verify.json of an earlier run, also of an earlier release."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from types import NoneType
from typing import cast

from ..._base import user_files
from ..._base.errors import FleetError
from ..._base.reports import printable
from ..._description.description import Fleet
from ..._model.checks.check import released_namespace
from ..._model.records.versioned import FORMAT
from ..._model.status import STATUSES
from ..report import report
from ..report.document import Report
from . import snapshot
from .snapshot import Snapshot

VARIABLE = "gpufleet_verify_baseline"
FIX = "Give the path of the verify.json of an earlier run, or leave the variable out."

# By key, the types that its value may have. `list` stands for a list of texts.
Shape = Mapping[str, tuple[type, ...]]
TEXT, MAYBE_TEXT = (str,), (str, NoneType)
HEAD: Shape = {"status": TEXT, "fleet": MAYBE_TEXT, "time": TEXT}
SCOPE: Shape = {**dict.fromkeys(("pools", "nodes", "namespaces"), (list, NoneType)), "other_nodes": (list,)}
ROWS: dict[str, Shape] = {
    "checks": {
        **dict.fromkeys(("id", "status", "message"), TEXT),
        **dict.fromkeys(("pool", "node", "device", "behind"), MAYBE_TEXT),
        "also": (list,),
    },
    "devices": {"node": TEXT, "gpu": TEXT, "uuid": MAYBE_TEXT, "parent": MAYBE_TEXT},
    "gpus": {
        **dict.fromkeys(("uuid", "serial", "model", "vbios", "driver", "ecc_mode"), MAYBE_TEXT),
        "node": TEXT,
        "index": (int, NoneType),
        "power_limit_w": (int, float, NoneType),
    },
}
# Release 0.1.0 does not have these keys of a check.
SUBJECT: Shape = dict.fromkeys(("namespace", "object"), MAYBE_TEXT)


class WrongShape(ValueError):
    """Its text says what is wrong with the file."""


def _check_shape(entry: object, shape: Shape, where: str) -> None:
    if not isinstance(entry, dict):
        raise WrongShape(f"{where} is not a map")
    for key, types in shape.items():
        if key not in entry:
            raise WrongShape(f"{where} has no key {key}")
        value = entry[key]
        is_list_of_others = isinstance(value, list) and not all(isinstance(item, str) for item in value)
        if not isinstance(value, types) or is_list_of_others or (key == "status" and value not in STATUSES):
            raise WrongShape(f"{where} has a wrong value for {key}")


def _in_utc(text: str) -> str:
    """A tool that has rewritten the file may have changed the time's zone."""
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).strftime(report.TIME)
    except (ValueError, OverflowError):
        raise WrongShape("it has a wrong value for time") from None


def _checked(document: object) -> Report:
    if not isinstance(document, dict) or not isinstance(document.get("format"), int):
        raise WrongShape("it has no whole number under the key format")
    if document["format"] != FORMAT:
        raise WrongShape(f"it has format {document['format']}, which needs a later gpufleet.cluster")
    _check_shape(document, HEAD, "it")
    if "scope" in document:
        _check_shape(document["scope"], SCOPE, "its scope")
    for key, shape in ROWS.items():
        # Release 0.1.0 has no inventory.
        rows = document.get(key, [] if key == "gpus" else None)
        if not isinstance(rows, list):
            raise WrongShape(f"it has no list of {key}")
        for index, row in enumerate(rows):
            _check_shape(row, shape, f"{key}[{index}]")
    for index, check in enumerate(document["checks"]):
        check.setdefault("namespace", released_namespace(check["id"], check["message"]))
        check.setdefault("object", None)
        _check_shape(check, SUBJECT, f"checks[{index}]")
    return cast(Report, {**document, "time": _in_utc(document["time"])})


def _document(path: str) -> Report:
    try:
        content = user_files.read(path, f"{VARIABLE}: the file", user_files.BASELINE)
    except FleetError as error:
        raise FleetError(f"{error} {FIX}") from None
    try:
        return _checked(json.loads(content))
    except WrongShape as error:
        cause = str(error)
    except json.JSONDecodeError as error:
        cause = f"its JSON breaks at line {error.lineno}, column {error.colno}"
    except (ValueError, RecursionError):
        cause = "it is not JSON"
    raise FleetError(f"{VARIABLE}: the file {path} cannot be read as a verify.json: {cause}. {FIX}")


def read(fleet: Fleet) -> Snapshot | None:
    """None where the run has no baseline."""
    path = fleet.verification.baseline
    if not path:
        return None
    document = _document(path)
    if fleet.name and document["fleet"] not in (None, fleet.name):
        theirs = printable(document["fleet"] or "", 60)
        raise FleetError(f"{VARIABLE}: the file {path} is of the fleet {theirs}, and this is {fleet.name}. {FIX}")
    return snapshot.of_report(document)
