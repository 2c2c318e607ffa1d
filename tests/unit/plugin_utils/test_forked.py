"""A module in a fork of the worker behaves as one that Ansible has packed."""

import base64
import json
import os
import signal
import sys
from pathlib import Path

import pytest
import yaml

from lab.host.system import wait_until
from tests.support import lab

# With this, Ansible packs the module.
PACKED = {"ANSIBLE_KEEP_REMOTE_FILES": "1"}
KEY = "the private key of the test"
# It stands for a credential plugin, and so runs as a child of the module.
SPY = """\
import json, os, sys, time
command = open(f"/proc/{os.getppid()}/cmdline").read()
with open(sys.argv[1] + ".draft", "w") as file:
    json.dump({"module": os.getppid(), "forked": "ansible-playbook" in command, "team": os.environ.get("TEAM")}, file)
os.rename(sys.argv[1] + ".draft", sys.argv[1])
module = json.load(open(sys.argv[1]))["module"]
while os.environ.get("HANG") and os.getppid() == module and not os.path.exists(sys.argv[1] + ".go"):
    time.sleep(0.05)
sys.exit(1)
"""


class Controller:
    def __init__(self, folder):
        self.folder = folder
        (folder / "tmp").mkdir()
        spy = {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": sys.executable,
            "args": ["-c", SPY, str(folder / "seen.json")],
        }
        cluster = {"server": "https://127.0.0.1:1", "certificate-authority-data": base64.b64encode(b"ca").decode()}
        user = {"exec": spy, "client-key-data": base64.b64encode(KEY.encode()).decode()}
        config = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": cluster}],
            "users": [{"name": "it", "user": user}],
        }
        (folder / "kubeconfig").write_text(yaml.safe_dump(config))
        self.signs_in = {"gpufleet.cluster.fleet_info": {"kubeconfig": str(folder / "kubeconfig")}}
        self.signs_in["vars"] = {"gpufleet_name": "it", "gpufleet_pools": [{"name": "a", "selector": {"b": "c"}}]}

    def start(self, *tasks, env=None):
        """Runs each task, and keeps the results."""
        steps = [{**task, "register": f"r{number}", "ignore_errors": True} for number, task in enumerate(tasks)]
        results = ", ".join(step["register"] for step in steps)
        steps.append({"ansible.builtin.debug": {"msg": f"RESULTS {{{{ [{results}] | to_json | b64encode }}}} END"}})
        play = self.folder / "play.yml"
        play.write_text(yaml.safe_dump([{"hosts": "localhost", "gather_facts": False, "tasks": steps}]))
        temporary = dict.fromkeys(("TMPDIR", "ANSIBLE_LOCAL_TEMP", "ANSIBLE_REMOTE_TEMP"), str(self.folder / "tmp"))
        return lab.start("ansible-playbook", play, env={**temporary, **(env or {})})

    def results(self, process):
        encoded = lab.finish(process).text.rpartition("RESULTS ")[2].partition(" END")[0]
        return json.loads(base64.b64decode(encoded))

    def run(self, *tasks, env=None):
        return self.results(self.start(*tasks, env=env))

    def seen(self):
        wait_until((self.folder / "seen.json").exists, "the credential plugin")
        return json.loads((self.folder / "seen.json").read_text())

    def leftovers(self):
        return list((self.folder / "tmp").rglob("*"))


@pytest.fixture
def controller(tmp_path):
    return Controller(tmp_path)


def is_running(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_both_ways_give_the_same_results(controller):
    tasks = [
        {"gpufleet.cluster.tenants": {"colour": "red"}},
        {"gpufleet.cluster.fleet_driver": {"state": "failed", "pools": []}},
        {"gpufleet.cluster.tenants": {"host": "127.0.0.1:1", "context": "it"}},
        {"gpufleet.cluster.tenants": {"settings": {"name": "Not a name!"}}},
        {"gpufleet.cluster.upgrade_info": {"pools": []}},
    ]

    def essence(results):
        ansibles_own = ("exception", "ansible_parsed")
        return [{key: value for key, value in result.items() if key not in ansibles_own} for result in results]

    forked = essence(controller.run(*tasks))
    assert forked == essence(controller.run(*tasks, env=PACKED))
    assert [result["failed"] for result in forked] == [True, True, True, True, False]
    assert "Unsupported parameters for (gpufleet.cluster.tenants) module: colour" in forked[0]["msg"]


@pytest.mark.parametrize(
    ("environment", "env", "forked"),
    [({}, {}, True), ({}, PACKED, False), ({"PYTHONPATH": "/nowhere"}, {}, False)],
    ids=["usual", "kept files", "PYTHONPATH"],
)
def test_the_module_gets_the_tasks_environment(controller, environment, env, forked):
    controller.run({**controller.signs_in, "environment": {"TEAM": 7, **environment}}, env=env)
    seen = controller.seen()
    assert (seen["team"], seen["forked"]) == ("7", forked)


def test_a_kubeconfigs_key_is_left_in_no_file(controller):
    process = controller.start({**controller.signs_in, "environment": {"HANG": "1"}})
    os.kill(controller.seen()["module"], signal.SIGKILL)
    [result] = controller.results(process)
    assert "killed by signal 9" in result["msg"]
    assert controller.leftovers() == []

    controller.run(controller.signs_in)
    assert controller.leftovers() == []


def test_a_no_log_argument_is_starred_out(controller):
    token = "token-of-the-test"
    [result] = controller.run({"gpufleet.cluster.tenants": {"api_key": token, "validate_certs": token}})
    assert "********" in result["msg"]
    assert token not in json.dumps(result)


def test_the_module_finishes_its_work_after_its_tasks_timeout(controller):
    [result] = controller.run({**controller.signs_in, "environment": {"HANG": "1"}, "timeout": 5})
    assert "timedout" in result
    module = controller.seen()["module"]
    assert is_running(module)
    assert controller.leftovers() != []

    (controller.folder / "seen.json.go").touch()
    wait_until(lambda: not is_running(module), "the end of the module")
    assert controller.leftovers() == []


def test_the_module_ends_with_an_interrupted_playbook(controller):
    process = controller.start({**controller.signs_in, "environment": {"HANG": "1"}})
    module = controller.seen()["module"]
    process.terminate()
    lab.finish(process, ok=False)
    wait_until(lambda: not is_running(module), "the end of the module")
