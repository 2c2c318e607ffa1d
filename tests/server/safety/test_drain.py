"""What counts as a job, what is evicted, and what the order and the outcome say of it."""

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.aks import gate

from tests.support.simulation import maintenance

# The pod, and the state of its node in the order.
PODS = {
    "a limit": ({}, "busy"),
    "a claim, and no process yet": ({"claim": True}, "busy"),
    "only a process": ({"gpus": 0, "process": True}, "busy"),
    "no controller": ({"gpus": 0, "owner": None}, "busy"),
    "no GPU": ({"gpus": 0}, "idle"),
}


@pytest.mark.parametrize(("pod", "state"), PODS.values(), ids=PODS)
def test_a_job_is_listed_and_is_evicted_only_on_request(cluster, pod, state):
    cluster.provision(training=["n1"])
    cluster.add_pod("train", "n1", **pod)
    is_job = state == "busy"
    assert cluster.run().module("maintenance_info")["lines"] == [f"n1: {state}; pods jobs/train"]
    assert (
        gate.Evictions(cluster.api, [cluster.node("n1")], evict=False, has_agent=True).blockers
        == ["jobs/train"] * is_job
    )

    result = cluster.run().maintain()["n1"]
    if is_job:
        advice = "Wait for jobs with gpufleet_upgrade_wait_for_jobs, or evict them with gpufleet_upgrade_evict"
        assert (result["outcome"], result["msg"]) == ("skipped", f"it is busy with jobs/train. {advice}")
        assert cluster.pod("train")
        result = cluster.run(upgrade_evict=True).maintain()["n1"]
    assert (result["outcome"], result["evicted"], cluster.pod("train")) == ("done", ["jobs/train"], None)


def test_a_claim_must_leave_for_a_change_that_spares_other_pods(cluster):
    cluster.provision(training=["n1"])
    cluster.add_pod("train", "n1", claim=True)
    cluster.add_pod("web", "n1", gpus=0)
    assert cluster.run(upgrade_evict=True).maintain(drain="gpu")["n1"]["evicted"] == ["jobs/train"]
    assert cluster.pod("web")


def test_a_process_outside_any_pod_puts_its_node_last_and_is_never_ended(cluster):
    cluster.provision(training=["n1", "n2"])
    pid = cluster.machines["n1"].start_process()["pid"]
    assert cluster.run().module("maintenance_info")["lines"] == ["n2: idle", f"n1: busy; processes python ({pid})"]
    skipped = cluster.run(upgrade_evict=True).maintain()["n1"]
    assert skipped["msg"] == f"it is busy with the process python ({pid}). Run again when it is idle"


def test_a_job_that_ends_during_the_wait_is_not_called_evicted(cluster):
    cluster.provision(training=["n1"])
    cluster.add_pod("train", "n1")
    cluster.clock.after(4, lambda: cluster.end_pod("train"))
    result = cluster.run(upgrade_wait_for_jobs=60, upgrade_evict=True).maintain()["n1"]
    assert (result["outcome"], result["evicted"]) == ("done", [])


def test_a_drain_that_fails_names_the_pods_that_it_did_evict(cluster):
    cluster.provision(training=["n1"])
    cluster.add_pod("free", "n1")
    cluster.add_pod("guarded", "n1")
    cluster.add_disruption_budget("guard", {"app": "guarded"})
    result = cluster.run(upgrade_evict=True).maintain()["n1"]
    assert "jobs/guarded (held by the disruption budget jobs/guard)" in result["msg"]
    assert (result["outcome"], result["evicted"], cluster.is_cordoned("n1")) == ("failed", ["jobs/free"], False)


def test_a_resumed_run_names_what_the_killed_one_evicted(cluster):
    cluster.provision(training=["n1"])
    cluster.add_pod("web", "n1", gpus=0)
    maintenance.kill_after(cluster, "n1", "drained")
    assert cluster.run().maintain()["n1"]["evicted"] == ["jobs/web"]


def test_the_order_says_which_nodes_it_will_leave_out(cluster):
    cluster.provision(training=["n1", "n2", "n3", "n4"])
    maintenance.fail(cluster, "n3", reason="firmware")
    cluster.hold("n1")
    cluster.set_ready("n2", False)
    assert cluster.run().module("maintenance_info")["lines"] == [
        "n4: idle",
        "n1: left out, since it has the annotation gpufleet/hold",
        "n3: left out, since it is in another maintenance (firmware)",
        "n2: left out, since it is not Ready",
    ]


def test_a_list_of_nodes_does_not_widen_the_limit(cluster):
    cluster.provision(training=["n1", "n2"])
    assert cluster.run(only_nodes="n1").module("maintenance_info", nodes=["n1", "n2"])["order"] == ["n1"]
