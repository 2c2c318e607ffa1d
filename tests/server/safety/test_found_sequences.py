"""Sequences in which test_sequences.py has found a fault."""

import pytest

from tests.support.simulation.machines import GPU
from tests.support.simulation.operators import Operators
from tests.support.simulation.promises import Command


def outcomes(results):
    return {node: result["outcome"] for node, result in results.items()}


def with_a_daemon_that_the_upgrade_ends(cluster):
    """Its label goes, and a web server makes the new taint wait for the node's turn."""
    cluster.provision(training=["n1"])
    pool = cluster.settings["pools"][0]
    cluster.run(pools=[{**pool, "labels": {"team": "vision"}}]).site()
    cluster.add_daemon_set("vision", {"team": "vision"})
    cluster.machines["n1"].start_process(pod_uid=cluster.pod("vision-n1")["metadata"]["uid"])
    cluster.add_pod("web", "n1", gpus=0, owner="ReplicaSet")
    return {"pools": [{**pool, "taints": [f"{GPU}=present:NoSchedule", "team=ml:NoExecute"]}], "upgrade_evict": True}


def test_check_mode_does_not_count_a_pod_that_a_label_ends_first(cluster):
    settings = with_a_daemon_that_the_upgrade_ends(cluster)
    checked = cluster.run(check_mode=True, **settings)
    assert outcomes(checked.upgrade()) == outcomes(cluster.run(**settings).upgrade()) == {"n1": "done"}
    assert dict(checked.results)["maintenance_info"]["lines"] == ["n1: idle; pods jobs/web"]


def checked_upgrade(cluster, settings):
    # No agent answers a real playbook.
    cluster.api.remove("/apis/apps/v1/namespaces/gpufleet-system/daemonsets/node-agent-training")
    cluster.settle()
    settings["pools"][0]["owners"] = {"exporter": "external"}
    status, output = cluster.playbook(
        "gpufleet.cluster.upgrade", "--check", "--skip-tags=verify", agent="disabled", **settings
    )
    assert status == 0, output
    return output


def test_the_playbook_tells_its_later_tasks_of_that_pod(cluster):
    output = checked_upgrade(cluster, with_a_daemon_that_the_upgrade_ends(cluster))
    assert "n1: idle; pods jobs/web" in output
    assert "n1 done" in output


def test_site_after_a_teardown_does_what_check_mode_said(cluster, monkeypatch, tmp_path):
    operators = Operators(cluster, monkeypatch, tmp_path)
    operators.configure(upgrade_max_unavailable=1)
    operators.play(Command("teardown"))
    operators.play(Command("site"))
    operators.check()


def with_a_daemon_that_the_upgrade_starts(cluster, gpus=1):
    """Its label comes at once, and a web server makes the new taint wait for the node's turn."""
    cluster.provision(training=["n1"])
    cluster.add_daemon_set("vision", {"team": "vision"}, gpus=gpus)
    cluster.add_pod("web", "n1", gpus=0, owner="ReplicaSet")
    taints = [f"{GPU}=present:NoSchedule", "team=ml:NoExecute"]
    pool = {**cluster.settings["pools"][0], "labels": {"team": "vision"}, "taints": taints}
    return {"pools": [pool], "upgrade_evict": True}


@pytest.mark.parametrize(("gpus", "outcome"), [(1, "skipped"), (0, "done")])
def test_check_mode_counts_a_gpu_pod_that_a_label_starts_first(cluster, gpus, outcome):
    settings = with_a_daemon_that_the_upgrade_starts(cluster, gpus)
    predicted = outcomes(cluster.run(check_mode=True, **settings).upgrade())
    assert predicted == outcomes(cluster.run(**settings).upgrade()) == {"n1": outcome}


def test_the_playbook_tells_its_later_tasks_of_the_pod_that_starts(cluster):
    output = checked_upgrade(cluster, with_a_daemon_that_the_upgrade_starts(cluster))
    assert "n1: busy; pods jobs/vision-*, jobs/web" in output
    assert "n1 skipped" in output


@pytest.mark.parametrize("check_mode", [True, False])
def test_a_taint_that_evicts_only_what_a_label_ends_needs_no_drain(cluster, check_mode):
    settings = with_a_daemon_that_the_upgrade_ends(cluster)
    cluster.end_pod("web")
    assert cluster.run(check_mode=check_mode, **settings).upgrade() == {}
    is_tainted = {"key": "team", "value": "ml", "effect": "NoExecute"} in cluster.node("n1")["spec"]["taints"]
    assert is_tainted != check_mode


def test_a_node_that_vanishes_as_it_is_told_to_reboot_is_skipped(cluster):
    cluster.provision(training=["n1", "n2"])

    def vanish(write):
        if (write.method, write.path) == ("EXEC", "n1"):
            cluster.remove_node("n1")

    cluster.wire.before_write.append(vanish)
    assert outcomes(cluster.run().maintain(reboot=True)) == {"n1": "skipped", "n2": "done"}
    assert [machine.boots for machine in cluster.machines.values()] == [0, 1]
