"""Judges one run of `dcgmi diag`, or a run and its repeat. No I/O."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..._base.text import listed
from ..._model.checks.check import Check
from ..._model.node.gpus import Gpu
from ..._model.status import BAD, Status
from ..._verify.checks import display_card
from ..._verify.model import Evidence
from . import dcgm_output
from .dcgm_errors import CERTAIN, REMEDIES, REMEDIES_BY_CODE, SUSPECTED, Kind, kind_of
from .dcgm_output import Diagnosis, Test, Unreadable

# dcgmi's exit codes after a whole run: no error, an error, and one for which to isolate the node.
CLEAN = 0
ERROR = 226
ISOLATE = 205
NO_LOAD = (
    "Find out why DCGM's tests did not run. If DCGM does not support this GPU model, "
    "set a newer image in gpufleet_images.dcgm, or remove dcgm from acceptance.tests."
)


@dataclass(frozen=True)
class Finding:
    test: str
    # DCGM's id of the GPU.
    gpu: int | None
    kind: Kind
    text: str
    code: int | None = None

    @property
    def remedy(self) -> str:
        return REMEDIES_BY_CODE.get(self.code, REMEDIES[self.kind])

    def is_like(self, other: Finding) -> bool:
        return (self.gpu, self.kind) == (other.gpu, other.kind)


@dataclass(frozen=True)
class Run:
    diagnosis: Diagnosis
    findings: list[Finding]

    @property
    def needs_repeat(self) -> bool:
        kinds = {finding.kind for finding in self.findings}
        return not kinds.isdisjoint(SUSPECTED) and kinds.isdisjoint(CERTAIN)

    def has(self, finding: Finding) -> bool:
        return any(map(finding.is_like, self.findings))

    def has_run(self, finding: Finding) -> bool:
        """Whether the test that made the finding ran on that GPU."""
        tests = self.diagnosis.tests
        return any(test.name == finding.test and test.outcome_on(finding.gpu) != "skipped" for test in tests)


def _findings_of(test: Test) -> Iterator[Finding]:
    findings = [Finding(test.name, error.gpu, kind_of(error), error.text, error.code) for error in test.errors]
    for finding in findings:
        # Any other error of a skipped test only says why it was skipped.
        if test.outcome_on(finding.gpu) != "skipped" or finding.kind in (*CERTAIN, *SUSPECTED):
            yield finding
    # DCGM often marks all GPUs as failed for the error of one.
    if any(finding.kind != "setting" or not test.is_load for finding in findings):
        return
    explained = {finding.gpu for finding in findings}
    for result in test.results:
        if result.outcome == "failed" and explained.isdisjoint((result.gpu, None)):
            yield Finding(test.name, result.gpu, "unexplained", "It failed, and gave no reason.")


def read(exit_code: int, log: str) -> Run:
    """Raises Unreadable, also where the exit code tells of something that the results lack."""
    try:
        diagnosis = dcgm_output.read(log)
    except Unreadable as error:
        raise Unreadable(f"{error} (exit code {exit_code})") from None
    findings = [finding for test in diagnosis.tests for finding in _findings_of(test)]
    explains_exit = {
        CLEAN: True,
        ERROR: bool(findings) or any(test.errors for test in diagnosis.tests),
        ISOLATE: any(finding.kind != "setting" for finding in findings),
    }
    is_damaged = any(finding.kind in CERTAIN for finding in findings)
    if not explains_exit.get(exit_code) and not is_damaged:
        raise Unreadable(f"it ended with exit code {exit_code}, which its results do not explain")
    return Run(diagnosis, findings)


def _serial(gpu: Gpu) -> str | None:
    inventory = gpu.get("inventory")
    return inventory["serial"] if inventory else None


def _is_capped(gpu: Gpu | None) -> bool:
    inventory = gpu.get("inventory") if gpu else None
    if not inventory or not inventory["power_limit_w"] or not inventory["default_power_limit_w"]:
        return False
    return inventory["power_limit_w"] < inventory["default_power_limit_w"]


def identify(diagnosis: Diagnosis, gpus: Sequence[Gpu]) -> dict[int, Gpu]:
    """The node's GPUs by DCGM's ids. One that cannot be told for sure is left out."""
    by_serial = {}
    for dcgm_id, serial in diagnosis.serials.items():
        # The GPUs of one board can share a serial.
        matches = [gpu for gpu in gpus if _serial(gpu) == serial]
        if len(matches) == 1:
            by_serial[dcgm_id] = matches[0]
    # DCGM counts in NVML's order, so its ids are the node's indexes if it saw every GPU.
    by_index = {gpu["index"]: gpu for gpu in gpus}
    saw_all = diagnosis.gpus | set(diagnosis.serials) == set(by_index)
    if saw_all and all(gpu["index"] == dcgm_id for dcgm_id, gpu in by_serial.items()):
        return by_index
    return by_serial


def _title(dcgm_id: int | None, known: dict[int, Gpu]) -> str:
    if dcgm_id is None:
        return "the node"
    return f"GPU {known[dcgm_id]['index']}" if dcgm_id in known else f"DCGM's GPU {dcgm_id}"


def _weigh(finding: Finding, gpu: Gpu | None, runs: Sequence[Run]) -> tuple[Status, str]:
    """The finding's status, and the words that say why."""
    if finding.kind in CERTAIN:
        return "fail", ""
    if finding.kind == "setting":
        return "warn", ""
    if finding.kind == "unexplained":
        return "unknown", ""
    if finding.kind == "slow" and _is_capped(gpu):
        return "warn", ", whose power limit is lowered"
    if sum(run.has(finding) for run in runs) > 1:
        return "fail", ", twice"
    if any(run.has_run(finding) and not run.has(finding) for run in runs):
        return "warn", ", in only one of two runs"
    return "unknown", ", and was not repeated"


def _distinct(runs: Sequence[Run]) -> list[Finding]:
    """The first finding of each kind and remedy on each GPU, and each different setting."""
    found: dict[tuple[int | None, Kind, str], Finding] = {}
    for finding in (finding for run in runs for finding in run.findings):
        detail = finding.text if finding.kind == "setting" else finding.remedy
        found.setdefault((finding.gpu, finding.kind, detail), finding)
    return list(found.values())


def _passed(runs: Sequence[Run]) -> list[Test]:
    return [test for run in runs for test in run.diagnosis.tests if test.outcome_on(None) == "passed"]


def _loaded(runs: Sequence[Run]) -> set[int]:
    """DCGM's ids of the GPUs that passed a test under load."""
    results = (result for run in runs for test in run.diagnosis.tests if test.is_load for result in test.results)
    return {result.gpu for result in results if result.outcome == "passed" and result.gpu is not None}


def _coverage(evidence: Evidence, runs: Sequence[Run], has_warnings: bool) -> Iterator[Check]:
    """What a run without a fault has proved."""
    level = evidence.pool.acceptance["dcgm_level"]
    count = len(display_card.left_out(evidence.gpus or []))
    loaded = len(_loaded(runs))
    names = listed(dict.fromkeys(test.name for test in _passed(runs) if test.is_load), 12)
    if level > 1 and loaded < count:
        message = f"Only {loaded} of {count} GPUs passed a test of dcgmi diag under load, so the others are untested."
        yield evidence.check("acceptance.dcgm", "unknown", message, NO_LOAD)
    elif level > 1:
        yield evidence.check("acceptance.dcgm", "pass", f"dcgmi diag found no fault at level {level}. Passed: {names}.")
    elif _passed(runs):
        yield evidence.check(
            "acceptance.dcgm", "pass", "dcgmi diag found no fault at level 1, which does not test under load."
        )
    elif not has_warnings:
        yield evidence.check("acceptance.dcgm", "unknown", "dcgmi diag skipped every test.", NO_LOAD)


def judge(evidence: Evidence, runs: Sequence[Run]) -> list[Check]:
    known = identify(runs[0].diagnosis, evidence.gpus or [])
    checks = []
    for finding in _distinct(runs):
        gpu = None if finding.gpu is None else known.get(finding.gpu)
        status, why = _weigh(finding, gpu, runs)
        message = (
            f"DCGM's test {finding.test} reported a problem with {_title(finding.gpu, known)}{why}: {finding.text}"
        )
        checks.append(evidence.check("acceptance.dcgm", status, message, finding.remedy, gpu and gpu["uuid"]))
    if any(check.status in BAD for check in checks):
        return checks
    return [*checks, *_coverage(evidence, runs, has_warnings=bool(checks))]


def skipped_tests(evidence: Evidence, run: Run) -> Iterator[tuple[str, str]]:
    """Each test that DCGM skipped on any GPU, and why."""
    known = identify(run.diagnosis, evidence.gpus or [])
    for test in run.diagnosis.tests:
        skipped = [result for result in test.results if result.outcome == "skipped"]
        if test.results and not skipped:
            continue
        reason = "DCGM skipped it"
        if len(skipped) < len(test.results):
            reason += f" on {listed(_title(result.gpu, known) for result in skipped)}"
        said = [error.text for error in test.errors if test.outcome_on(error.gpu) == "skipped"]
        said += [result.info for result in skipped if result.info]
        yield f"dcgm {test.name}", f"{reason}: {said[0].rstrip('.')}" if said else reason
