"""The ordinary course of each playbook, which the other tests here depart from."""

import pytest

from tests.support.simulation.wire import Killed


def outcomes(results):
    return {node: result["outcome"] for node, result in results.items()}


def test_a_second_site_changes_nothing(cluster):
    cluster.provision(training=["n1", "n2"])
    again = cluster.run()
    again.site()
    assert (again.changed, again.writes) == (False, [])
    assert cluster.node("n1")["status"]["allocatable"]["nvidia.com/gpu"] == "2"


def test_idle_nodes_are_rebooted_and_a_busy_one_is_skipped(cluster):
    cluster.provision(training=["n1", "n2", "n3"])
    cluster.add_pod("train", "n2")
    assert outcomes(cluster.run().maintain(reboot=True, forks=2)) == {"n1": "done", "n2": "skipped", "n3": "done"}
    assert [machine.boots for machine in cluster.machines.values()] == [1, 0, 1]


def test_a_disruption_budget_stops_an_eviction(cluster):
    cluster.provision(training=["n1"])
    cluster.add_pod("train", "n1")
    cluster.add_disruption_budget("guard", {"app": "train"})
    assert "held by the disruption budget jobs/guard" in cluster.run(upgrade_evict=True).maintain()["n1"]["msg"]


def test_a_change_that_breaks_a_gpu_leaves_the_node_cordoned(cluster):
    cluster.provision(training=["n1", "n2"])
    assert outcomes(cluster.run().maintain(tasks=cluster.raise_xid)) == {"n1": "failed", "n2": "stopped"}
    assert cluster.is_cordoned("n1")
    assert "gpu.xid" in cluster.record("n1")["failure"]


def test_a_killed_run_writes_no_more_and_is_resumed(cluster):
    cluster.provision(training=["n1"])
    killed = cluster.run(kill_at=4)
    with pytest.raises(Killed):
        killed.maintain()
    assert len(killed.writes) == 3
    assert outcomes(cluster.run().maintain()) == {"n1": "done"}


def test_two_runs_share_the_work(cluster):
    cluster.provision(training=["n1", "n2"])
    cluster.clock.together(
        *(lambda run=run: run.maintain(reboot=True) for run in (cluster.run(), cluster.run())), turns=[0, 1] * 20
    )
    assert [machine.boots for machine in cluster.machines.values()] == [1, 1]


def test_a_new_plugin_replaces_the_old_one(cluster):
    cluster.provision(training=["n1", "n2"])
    cluster.run(images={"device_plugin": "example.com/plugin:2"}).site()
    assert cluster.pod("device-plugin-training-n2")["spec"]["containers"][0]["image"] == "example.com/plugin:2"


def test_teardown_leaves_nothing(cluster):
    cluster.provision(training=["n1"])
    cluster.run().teardown()
    assert (cluster.pods(), cluster.api.get("/api/v1/namespaces/gpufleet-system")) == ([], None)


def test_remembered_replies_change_no_write(cluster, monkeypatch):
    cluster.provision(training=["n1"])
    start = cluster.server.store.snapshot()

    def writes():
        cluster.writes.clear()
        cluster.add_pod("train", "n1")
        cluster.run(upgrade_evict=True).maintain()
        cluster.run(images={"device_plugin": "example.com/plugin:2"}).site()
        return list(map(repr, cluster.writes))

    revisions = dict(cluster.controllers.revisions)
    asking = writes()
    cluster.server.store.restore(start)
    cluster.controllers.revisions = revisions
    cluster.wire.reuse_replies(monkeypatch)
    assert "POST /api/v1/namespaces/jobs/pods/train/eviction" in asking
    assert writes() == asking
