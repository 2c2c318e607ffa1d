"""Runs the test suites side by side: CI's selection, or with --all every test.

The two labs mostly wait, so the safety suite runs beside them, at a lower priority.
"""

import argparse
import os
import queue
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from lab.host import layout, preflight

CHECKOUT = layout.SOURCE.parent
LABS = 2
# CI has 55 minutes, and the longest test takes about seven.
TURN_ENDS_AFTER_SECONDS = 45 * 60
SCENARIOS = ("aks", "drivers", "dra", "accept", "incident", "operator", "amd", "platforms")
SCENARIOS_WITH_SLOW_STEPS = ("accept", "incident", "dra", "drivers", "operator", "amd")
CLUSTER = "default/cluster"
# The other slow suites of tests/e2e, and the number of turns that each is split into.
# One whose tests build on each other is one turn.
SHARES = {
    CLUSTER: 24,
    "drivers": 8,
    "aks": 1,
    "dra": 1,
    "incident": 1,
    "default/awx": 1,
    "default/teardown": 1,
    "manual": 1,
    "shards": 1,
    "dnf": 1,
    "qemu": 1,
}


@dataclass(frozen=True)
class Job:
    """Commands that run one after the other, and share one boot of a lab."""

    name: str
    commands: list[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    # Whether it waits for one of the two labs.
    needs_lab: bool = True


@dataclass(frozen=True)
class Selection:
    """The slow tests of one run: scenarios that keep their slow steps, and pytest's options for each suite."""

    scenarios: tuple[str, ...] = ()
    suites: Mapping[str, str] = field(default_factory=dict)
    package: bool = False


@dataclass(frozen=True)
class Result:
    command: str
    passed: bool
    seconds: float

    def __str__(self) -> str:
        return f"{'passed' if self.passed else 'FAILED'} {self.seconds:5.0f} s  {self.command}"


EVERYTHING = Selection(SCENARIOS_WITH_SLOW_STEPS, dict.fromkeys(SHARES, ""), package=True)


def turns(stop_at: float) -> list[Selection]:
    found = [Selection(scenarios=(name,)) for name in SCENARIOS_WITH_SLOW_STEPS]
    for suite, shares in SHARES.items():
        found += [
            Selection(suites={suite: f"--share={share}/{shares} --stop-at={stop_at:.0f}"})
            for share in range(1, shares + 1)
        ]
    return [*found, Selection(package=True)]


def _scenario(name: str, slow: Selection) -> Job:
    # The variable reaches the steps that a scenario runs with pytest.
    environment = {} if name in slow.scenarios else {"PYTEST_ADDOPTS": "-m 'not slow'"}
    return Job(name, [f"pytest tests/e2e/scenarios -k {name}"], environment)


def _on_default_lab(slow: Selection) -> list[Job]:
    keep = {"GPUFLEET_KEEP_LAB": "1"}
    cluster = f"pytest tests/e2e/{CLUSTER} {slow.suites.get(CLUSTER, '-m every_commit')}"
    mig = "pytest tests/e2e/scenarios -k mig"
    if CLUSTER in slow.suites:
        # The slow cluster tests leave Prometheus's volume and changed nodes behind.
        return [Job("default", ["make test", cluster], keep), Job("mig", [mig])]
    return [Job("default", ["make test", cluster, mig], keep)]


def jobs(slow: Selection) -> list[Job]:
    """The longest come first, so that both labs end at about the same time."""
    scenarios = sorted(SCENARIOS, key=lambda name: name not in slow.scenarios)
    return [
        *_on_default_lab(slow),
        Job("takeover", ["pytest tests/e2e/takeover"]),
        # It needs no lab either, but behind the safety suite it would run last, alone.
        Job("servers", ["make test-servers"]),
        *(_scenario(name, slow) for name in scenarios),
        *(
            Job(f"tests/e2e/{suite}", [f"pytest tests/e2e/{suite} {options}"])
            for suite, options in slow.suites.items()
            if suite != CLUSTER
        ),
        Job("safety", ["nice make test-safety"], needs_lab=False),
        Job("manual", ["nice make manual"], needs_lab=False),
        *([Job("package", ["nice make package"], needs_lab=False)] if slow.package else []),
    ]


def _passes(command: str, environment: Mapping[str, str], log: IO[str]) -> bool:
    done = subprocess.run(
        shlex.split(command),
        cwd=CHECKOUT,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        check=False,
    )
    return done.returncode == 0


def _run_command(command: str, environment: Mapping[str, str]) -> Result:
    """Its output is printed in one piece, so that the two labs' lines do not mix."""
    started = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        result = Result(command, _passes(command, environment, log), time.monotonic() - started)
        log.seek(0)
        print(f"==> {result}\n{log.read()}", flush=True)
    return result


def _run_on_lab(job: Job, free_labs: queue.SimpleQueue[Path]) -> list[Result]:
    lab = free_labs.get()
    environment = {
        **os.environ,
        "GPUFLEET_LAB_DIR": str(lab),
        "GPUFLEET_LAB_CACHE": str(layout.CACHE),
        **job.environment,
    }
    _passes("lab/ctl down", environment, sys.stderr)
    try:
        return [_run_command(command, environment) for command in job.commands]
    finally:
        _passes("lab/ctl down", environment, sys.stderr)
        free_labs.put(lab)


def _run_without_lab(job: Job) -> list[Result]:
    return [_run_command(command, {**os.environ, **job.environment}) for command in job.commands]


def run(selected: list[Job]) -> list[Result]:
    free_labs: queue.SimpleQueue[Path] = queue.SimpleQueue()
    for number in range(1, LABS + 1):
        free_labs.put(layout.HOME / str(number))
    with ThreadPoolExecutor(LABS) as labs, ThreadPoolExecutor(1) as beside:
        started = [
            labs.submit(_run_on_lab, job, free_labs) if job.needs_lab else beside.submit(_run_without_lab, job)
            for job in selected
        ]
    return [result for job in started for result in job.result()]


def _commits_turn() -> int:
    """From the hash of its tree, so that a commit keeps its turn when it is reworded or moved."""
    return int(subprocess.check_output(["git", "rev-parse", "HEAD^{tree}"], cwd=CHECKOUT, text=True), 16)


def _selection(everything: bool, turn: int | None) -> Selection:
    if everything:
        return EVERYTHING
    choices = turns(time.time() + TURN_ENDS_AFTER_SECONDS)
    number = (_commits_turn() if turn is None else turn) % len(choices)
    print(f"The slow tests of this run are turn {number} of {len(choices)}: {choices[number]}", flush=True)
    return choices[number]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="every slow test, and not one turn")
    parser.add_argument("--turn", type=int, help="this turn, and not the commit's")
    parser.add_argument("names", nargs="*", metavar="JOB", help="only these jobs")
    arguments = parser.parse_args()
    available = {job.name: job for job in jobs(_selection(arguments.all, arguments.turn))}
    if unknown := set(arguments.names) - set(available):
        parser.error(f"there is no job {min(unknown)}. Choose from: {', '.join(available)}")
    try:
        preflight.prepare()
    except layout.LabError as error:
        sys.exit(str(error))
    results = run([available[name] for name in arguments.names or available])
    print(*results, sep="\n")
    sys.exit(0 if all(result.passed for result in results) else 1)


if __name__ == "__main__":
    main()
