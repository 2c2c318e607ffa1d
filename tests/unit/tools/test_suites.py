import subprocess
import sys

import pytest

from tests.support import lab
from tools import suites

SAMPLE = """
import pytest

@pytest.mark.parametrize("case", [1, 2])
def test_a(case): pass
def test_b(): pass
@pytest.mark.every_commit
def test_c(): pass
def test_d(): pass
"""


def commands(*selections):
    return {command for selection in selections for job in suites.jobs(selection) for command in job.commands}


@pytest.fixture
def passed(tmp_path):
    (tmp_path / "test_sample.py").write_text(SAMPLE)

    def run(*options):
        command = [sys.executable, "-m", "pytest", "-p", "tests.support.turns", "-rp", tmp_path, *options]
        lines = subprocess.run(
            command, cwd=lab.CHECKOUT, capture_output=True, text=True, check=True
        ).stdout.splitlines()
        return [line.partition("::test_")[2] for line in lines if line.startswith("PASSED")]

    return run


@pytest.mark.parametrize("selections", [suites.turns(0), [suites.EVERYTHING]], ids=["turns", "all"])
def test_no_suite_and_no_scenario_is_left_out(selections):
    words = {word for command in commands(*selections) for word in command.split()}
    words |= set((lab.CHECKOUT / "Makefile").read_text().split())
    files = {path.relative_to(lab.CHECKOUT) for path in lab.CHECKOUT.glob("tests/**/test_*.py")}
    left_out = {file for file in files if not any(str(folder) in words for folder in file.parents[:-2])}
    scenarios = {path.parent.name for path in lab.CHECKOUT.glob("extensions/molecule/*/molecule.yml")}
    assert (left_out, scenarios - words) == (set(), set())


def test_every_scenario_with_slow_steps_has_a_turn():
    files = lab.CHECKOUT.glob("extensions/molecule/*/tests/*.py")
    assert {path.parents[1].name for path in files if "mark.slow" in path.read_text()} == set(
        suites.SCENARIOS_WITH_SLOW_STEPS
    )


def test_the_shares_make_the_whole_and_each_has_the_tests_of_every_commit(passed):
    assert [passed(f"--share={share}/2") for share in (1, 2)] == [["a[1]", "a[2]", "b", "c"], ["c", "d"]]


def test_the_end_of_a_turn_never_drops_a_test_of_every_commit(passed):
    assert passed("--stop-at=1") == ["c"]


def test_under_ci_a_lab_that_cannot_start_is_a_failure(monkeypatch):
    monkeypatch.setenv("CI", "true")
    monkeypatch.setenv("PATH", "")
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as raised:
        lab.require_lab()
    assert raised.type is pytest.fail.Exception


def test_a_failed_command_is_reported_and_the_rest_still_run(tmp_path, monkeypatch):
    monkeypatch.setattr(suites.layout, "HOME", tmp_path)
    results = suites.run([suites.Job("first", ["false", "true"]), suites.Job("second", ["true"])])
    assert [result.passed for result in results] == [False, True, True]
