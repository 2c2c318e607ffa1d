"""The plan of one playbook in check mode: its start, what each task predicts, and its files."""

from __future__ import annotations

import atexit
import json
import os
from pathlib import Path

from ansible.utils.display import Display

from ..module_utils._base import reports
from ..module_utils._base.errors import FleetError
from ..module_utils._base.types import ModuleResult
from ..module_utils._runs.plan_report import document, screen
from ..module_utils._runs.plan_report.document import Heading
from . import _plan_page, _run_notes, _screen

REPORT, PAGE = "plan.json", "plan.html"


def _journal() -> Path:
    """It exists from a plan's start to its end. The first line has the heading, and each other a task's record."""
    return _run_notes.path("plan", None)


def is_open() -> bool:
    return _journal().exists()


def remove_files(folder: str) -> None:
    for path in (Path(folder, REPORT), Path(folder, PAGE)):
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise reports.unwritable(path, error) from None


def start(heading: Heading, folder: str) -> None:
    """The last plan goes first, so that a run that is killed leaves none."""
    remove_files(folder)
    _journal().write_text(json.dumps({"heading": heading, "folder": folder}) + "\n")


def note(task: str, result: ModuleResult) -> None:
    record = document.record_of(task, result)
    if not is_open() or not (record["predictions"] or record["warnings"]):
        return
    # One unbuffered write, since the tasks of several nodes append at the same time.
    with _journal().open("ab", buffering=0) as journal:
        journal.write(f"{json.dumps(record)}\n".encode())


def finish(has_ended: bool) -> screen.Summary:
    """Writes the files, and leaves the screen for the run's end."""
    opening, *records = map(json.loads, _journal().read_text().splitlines())
    _journal().unlink()
    plan = document.build(opening["heading"], records, has_ended)
    page = reports.save(opening["folder"], PAGE, _plan_page.render(plan))
    report = reports.save_pieces(opening["folder"], REPORT, reports.pieces(plan))
    summary = screen.summary(plan, report, page)
    _screen.show_last(summary["lines"])
    return summary


def _finish_failed_run(owner: int) -> None:
    if os.getpid() != owner or not is_open():
        return
    try:
        finish(has_ended=False)
    except FleetError as error:
        Display().warning(str(error))


def finish_at_exit() -> None:
    """No task runs after a failure, so the playbook's process itself ends a plan that is still open.

    What is registered last runs first: this, then the printing, and then Ansible's removal of the notes.
    """
    _screen.print_at_exit()
    atexit.register(_finish_failed_run, os.getpid())
