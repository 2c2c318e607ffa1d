"""The playbook maintain itself, where Ansible ends a node's turn without its `rescue`."""

import json
import os
import signal
import sys

import pytest

from lab.host.system import wait_until
from tests.support import lab
from tests.support.simulation import maintenance

UNREACHABLE = {"ansible.builtin.ping": {}, "vars": {"ansible_kubernetes_node": "nowhere"}}
DELETE_NODE = """
import sys
from kubernetes import client, config
config.load_kube_config(sys.argv[1])
client.CoreV1Api().delete_node(sys.argv[2])
"""


@pytest.fixture
def maintain(cluster, tmp_path):
    def play(*tasks, arguments=(), **settings):
        (tmp_path / "tasks.yml").write_text(json.dumps(tasks))
        variables = ("-e", f"maintenance_tasks={tmp_path}/tasks.yml")
        status, output = cluster.playbook(
            "gpufleet.cluster.maintain", *variables, *arguments, agent="disabled", **settings
        )
        print(output)
        return status, " ".join(output.split())

    return play


@pytest.fixture
def fleet(cluster):
    """No agent answers a real playbook, so the nodes have none."""

    def provision(*names):
        cluster.settings["pools"].append({"name": "training", "selector": {"rack": "training"}})
        for name in names:
            cluster.add_node(name, "training", labels={"gpufleet/pool": "training"})
        cluster.add_namespace("gpufleet-system")
        return cluster

    return provision


def assert_failed(cluster, words):
    assert (cluster.record("n1")["phase"], cluster.is_cordoned("n1")) == ("failed", True)
    assert words in cluster.record("n1")["failure"]
    assert (maintenance.is_paused(cluster, "n1"), maintenance.ledger(cluster)["halt"]["node"]) == (False, "n1")


def test_a_parser_error_leaves_its_reason(fleet, maintain, tmp_path):
    cluster = fleet("n1")
    (tmp_path / "n1.yml").write_text(json.dumps([{"no_such_module": {}}]))
    status, __ = maintain({"ansible.builtin.include_tasks": f"{tmp_path}/{{{{ inventory_hostname }}}}.yml"})
    assert status
    assert_failed(cluster, "the playbook ended during its maintenance")


def test_ctrl_c_leaves_its_reason(fleet, tmp_path):
    cluster = fleet("n1")
    begun = tmp_path / "begun"
    hang = {"ansible.builtin.shell": f"touch {begun}; sleep 60", "delegate_to": "localhost"}
    (tmp_path / "tasks.yml").write_text(json.dumps([hang]))
    settings = {**cluster.settings, "kubeconfig": str(cluster.kubeconfig), "agent": "disabled"}
    variables = {
        "maintenance_tasks": f"{tmp_path}/tasks.yml",
        **{f"gpufleet_{key}": value for key, value in settings.items()},
    }
    # A shell's background job starts with the signal ignored.
    as_in_a_terminal = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with lab.start(
        "ansible-playbook", "gpufleet.cluster.maintain", "-e", json.dumps(variables), **as_in_a_terminal
    ) as process:
        wait_until(lambda: begun.exists() or process.poll() is not None, "the tasks", 300)
        os.killpg(process.pid, signal.SIGINT)
        print(process.communicate()[0])
    assert_failed(cluster, "the playbook ended during its maintenance")


def test_a_play_of_single_steps_may_leave_a_node_drained(fleet, tmp_path):
    cluster = fleet("n1")
    steps = [{"gpufleet.cluster.node_maintenance": {"name": "n1", "state": state}} for state in ("claimed", "drained")]
    (tmp_path / "drain.yml").write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": steps}]))
    status, output = cluster.playbook(tmp_path / "drain.yml", agent="disabled")
    assert status == 0, output
    assert (cluster.is_cordoned("n1"), cluster.record("n1").get("phase"), maintenance.ledger(cluster)["halt"]) == (
        True,
        "drained",
        None,
    )


def test_the_only_host_that_is_unreachable_is_summed_up(fleet, maintain):
    cluster = fleet("n1")
    status, output = maintain(UNREACHABLE)
    assert (bool(status), "n1 failed: it is unreachable" in output) == (True, True)
    assert_failed(cluster, "unreachable")


def test_a_host_that_is_unreachable_since_it_has_vanished_is_no_failure(fleet, maintain):
    cluster = fleet("n1", "n2")
    cluster.add_pod("web", "n2", gpus=0)
    command = [sys.executable, "-c", DELETE_NODE, str(cluster.kubeconfig), "n1"]
    vanish = {"ansible.builtin.command": {"argv": command}, "delegate_to": "localhost"}
    status, output = maintain({"block": [vanish, UNREACHABLE], "when": "inventory_hostname == 'n1'"})
    assert "n1 skipped: it has left the cluster" in output
    assert "n2 done: it is back in service (evicted jobs/web)" in output
    assert status == 0


def test_check_mode_remembers_the_earlier_turns(fleet, maintain):
    cluster = fleet("n1", "n2")
    cluster.settings["agent"] = "disabled"
    maintenance.fail(cluster, "n2")
    del cluster.settings["agent"]
    cluster.add_pod("web", "n1", gpus=0)
    status, output = maintain(arguments=["--check"])
    assert (status, "n1 done: it would be in service (would evict jobs/web)" in output) == (0, True)
