"""The lines that end a run, under each kind of stdout callback."""

import json
import os
import subprocess

import pytest
import yaml

from tests.support import lab

# As ansible.posix.json does, it prints one document at the end.
JSON_CALLBACK = """\
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    CALLBACK_TYPE = "stdout"

    def v2_playbook_on_stats(self, stats):
        self._display.display('{"plays": []}')
"""
PLAN = [{"gpufleet.cluster.plan_report": {"state": state}} for state in ("started", "finished")]


@pytest.fixture
def run(tmp_path):
    (tmp_path / "callback_plugins").mkdir()
    (tmp_path / "callback_plugins/my_json.py").write_text(JSON_CALLBACK)

    def run(tasks, callback):
        play = {"hosts": "localhost", "gather_facts": False, "vars": {"gpufleet_report_dir": str(tmp_path)}}
        (tmp_path / "play.yml").write_text(yaml.safe_dump([{**play, "tasks": tasks}]))
        return subprocess.run(
            [lab.BIN / "ansible-playbook", "--check", tmp_path / "play.yml"],
            env={**os.environ, "ANSIBLE_STDOUT_CALLBACK": callback},
            cwd=lab.CHECKOUT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )

    return run


def test_the_output_of_a_json_callback_stays_json(run):
    finished = run(PLAN, "my_json")
    assert json.loads(finished.stdout) == {"plays": []}
    assert finished.stderr.count("nothing will change") == 1


@pytest.mark.parametrize("callback", ["default", "oneline"])
def test_a_result_comes_last_as_plain_text_though_the_run_fails(run, callback):
    show = {"gpufleet.cluster.show_result": {"lines": ["FAIL: it's \x1b[2Jbroken\n  Repair it.", "Report: here"]}}
    finished = run([show, {"ansible.builtin.fail": None}], callback)
    assert finished.returncode == 2
    assert finished.stdout.endswith("\nFAIL: it's  [2Jbroken\n  Repair it.\nReport: here\n")
