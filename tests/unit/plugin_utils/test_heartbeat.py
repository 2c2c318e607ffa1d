"""A task that waits says so while it runs: in a terminal, and in AWX's log."""

import json
import os
import socket
import subprocess

import ansible_runner
import pytest
import yaml

from tests.support import lab

LINE = "Waiting for the API server to answer ("


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Three runs side by side, which wait for a port of ours that refuses them."""
    folder = tmp_path_factory.mktemp("heartbeat")
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        arguments = {"host": f"https://127.0.0.1:{port.getsockname()[1]}", "api_key": "token", "retry_for": 14}
        task = {"gpufleet.cluster.maintenance_info": arguments, "vars": {"gpufleet_name": "it"}}
        play = folder / "play.yml"
        play.write_text(yaml.safe_dump([{"hosts": "localhost", "gather_facts": False, "tasks": [task]}]))

        def start(**variables):
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            command = [lab.BIN / "ansible-playbook", play]
            return subprocess.Popen(command, env={**os.environ, **variables}, cwd=lab.CHECKOUT, text=True, **pipes)

        packed = {"ANSIBLE_KEEP_REMOTE_FILES": "1", "ANSIBLE_REMOTE_TEMP": str(folder / "kept")}
        started = {"forked": start(), "packed": start(**packed)}
        environment = {"PATH": f"{lab.BIN}:{os.environ['PATH']}", "ANSIBLE_CONFIG": str(lab.CHECKOUT / "ansible.cfg")}
        runner = ansible_runner.run(private_data_dir=str(folder), playbook=str(play), envvars=environment, quiet=True)
        yield {"awx": list(runner.events), **{name: process.communicate() for name, process in started.items()}}


@pytest.mark.parametrize("way", ["forked", "packed"])
def test_the_terminal_is_told_and_stdout_is_left_to_the_callback(runs, way):
    stdout, stderr = runs[way]
    assert stderr.count(LINE) == 1, stdout + stderr
    assert "of at most 14s)" in stderr
    assert LINE not in stdout


def test_awx_gets_it_as_an_event_before_the_task_ends(runs):
    events = sorted(runs["awx"], key=lambda event: event["counter"])
    told = [event["counter"] for event in events if LINE in event["stdout"]]
    (failed,) = [event["counter"] for event in events if event["event"] == "runner_on_failed"]
    assert told, json.dumps(events)
    assert told[0] < failed
