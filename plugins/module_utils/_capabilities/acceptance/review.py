"""Judging speed again, once every node has been measured. No I/O.

The first nodes of a fleet's first run had few peers, or none.
"""

from __future__ import annotations

from dataclasses import replace
from datetime import date
from typing import NamedTuple

from ..._description.user_checks import Waiver
from ..._model.acceptance.speed import Yardstick
from ..._model.checks.check import Check
from ..._model.records.gpu_history import History
from ..._verify.checks.waivers import apply_waivers
from . import findings
from .examination import Examination
from .findings import Rated


class Reviewed(NamedTuple):
    examination: Examination
    checks: list[Check]
    rated: list[Rated]
    # Whether it passed in its turn, and looks slow now.
    is_suspect: bool = False


def _as_in_its_turn(found: Examination) -> Reviewed:
    rated = [Rated(*pair) for pair in zip(found["samples"], found["ratings"], strict=True)]
    return Reviewed(found, [Check(**entry) for entry in found["checks"]], rated)


def _suspicion(check: Check) -> Check:
    if check.status != "fail":
        return check
    return replace(
        check, status="warn", message=f"{check.message}. It was not measured again, so this does not fail it"
    )


def of_run(
    examinations: list[Examination], history: History, run: str, waivers: list[Waiver], today: date
) -> list[Reviewed]:
    yardstick = Yardstick(history, [sample for found in examinations for sample in found["samples"]], run)

    def review(found: Examination) -> Reviewed:
        earlier = _as_in_its_turn(found)
        if found["outcome"] != "accepted":
            return earlier
        rated = findings.rate(yardstick, found["samples"], found["tolerance"])
        speed = apply_waivers(findings.of_speed(rated, found["tolerance"]), waivers, today)
        others = [check for check in earlier.checks if check.id != "acceptance.speed"]
        is_suspect = any(check.status == "fail" for check in speed)
        return Reviewed(found, [*others, *map(_suspicion, speed)], rated, is_suspect)

    return list(map(review, examinations))
