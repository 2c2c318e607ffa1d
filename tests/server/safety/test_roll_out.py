"""The budget, the halt, resuming, and nodes that are down or leave the cluster."""

import json

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError

from tests.support.simulation import maintenance
from tests.support.simulation.maintenance import outcomes


@pytest.mark.parametrize(("allowed", "most"), [("1", 1), ("2", 2), ("75%", 3)])
def test_the_window_is_the_budget_and_the_canary_goes_alone(cluster, allowed, most):
    cluster.provision(training=["n1", "n2", "n3", "n4"])
    out = []

    def work(node):
        cluster.clock.sleep(5)
        out.append(sum(map(cluster.is_cordoned, cluster.machines)))

    results = cluster.run(upgrade_max_unavailable=allowed).maintain(tasks=work, forks=4)
    assert (set(outcomes(results).values()), out[0], max(out)) == ({"done"}, 1, most)


@pytest.mark.parametrize(("started", "outcome"), [("before", "stopped"), ("after", "done")])
def test_a_failure_halts_the_runs_that_were_under_way(cluster, started, outcome):
    cluster.provision(training=["n1", "n2"])
    runs = {"before": cluster.run(upgrade_max_unavailable=2)}
    maintenance.fail(cluster, "n1")
    runs["after"] = cluster.run(upgrade_max_unavailable=2)
    assert runs[started].maintain_node("n2", reason="other")["outcome"] == outcome


def test_a_halt_gives_back_a_node_that_waits_for_its_job(cluster):
    cluster.provision(training=["n1", "n2"])
    cluster.add_pod("train", "n2")
    cluster.settings["upgrade_max_unavailable"] = 2
    cluster.clock.after(4, lambda: maintenance.fail(cluster, "n1"))
    assert cluster.run(upgrade_wait_for_jobs=60, upgrade_evict=True).maintain_node("n2")["outcome"] == "stopped"
    assert (cluster.is_cordoned("n2"), bool(cluster.pod("train"))) == (False, True)


@pytest.mark.parametrize(
    ("last", "phase", "repeats"),
    [
        ("claimed", None, True),
        ("drained", "drained", True),
        ("paused", "changing", True),
        ("verified", "changed", False),
    ],
)
def test_a_killed_run_is_resumed_from_each_phase(cluster, last, phase, repeats):
    cluster.provision(training=["n1", "n2"])
    maintenance.kill_after(cluster, "n2", last)
    assert cluster.record("n2").get("phase") == phase
    changed = []
    results = cluster.run().maintain(tasks=changed.append)
    assert list(results) == (["n2", "n1"] if phase else ["n1", "n2"])
    assert (set(outcomes(results).values()), "n2" in changed) == ({"done"}, repeats)
    assert (cluster.is_cordoned("n2"), cluster.record("n2"), maintenance.is_paused(cluster, "n2")) == (False, {}, False)


@pytest.mark.parametrize("phase", ["reverting", "failed"])
def test_a_failed_change_is_made_again(cluster, phase):
    cluster.provision(training=["n1"])
    run = maintenance.take_to(cluster, "n1", "paused")
    run.step("n1", phase, failure="it broke")
    run.kill()
    cluster.clock.sleep(31)
    assert cluster.record("n1")["phase"] == phase
    changed = []
    assert (outcomes(cluster.run().maintain(tasks=changed.append)), changed) == ({"n1": "done"}, ["n1"])


@pytest.mark.parametrize("reason", ["upgrade", "device plugin restart"])
def test_work_that_a_user_named_is_never_taken_for_ours(cluster, reason):
    cluster.provision(training=["n1"])
    maintenance.fail(cluster, "n1", reason=reason)
    failed = cluster.record("n1")
    run = cluster.run()
    plan = run.site()
    assert run.module("partition", pools=plan["pools"])["pending"] == []
    assert run.upgrade() == {}
    assert "another maintenance" in run.maintain_node("n1", builtin=True)["msg"]
    assert (cluster.record("n1"), cluster.is_cordoned("n1")) == (failed, True)
    assert outcomes(cluster.run().maintain(reason=reason)) == {"n1": "done"}


def test_a_user_does_not_resume_our_work_by_its_name(cluster):
    cluster.provision(training=["n1"])
    maintenance.fail(cluster, "n1", builtin=True)
    skipped = cluster.run().maintain(reason="upgrade")["n1"]
    assert skipped["msg"] == "it is in another maintenance (the collection's own upgrade)"
    assert outcomes(cluster.run().upgrade()) == {"n1": "done"}


@pytest.mark.parametrize(
    "resume", [lambda run: run.upgrade(), lambda run: run.maintain(reason="upgrade")], ids=["ours", "named"]
)
def test_a_record_of_the_first_release_resumes(cluster, resume):
    cluster.provision(training=["n1"])
    stored = {
        "format": 1,
        "reason": "upgrade",
        "phase": "failed",
        "was_cordoned": False,
        "touched": True,
        "since": 1,
        "failure": "x",
    }
    patch = {"metadata": {"annotations": {"gpufleet/maintenance": json.dumps(stored)}}, "spec": {"unschedulable": True}}
    cluster.patch_node("n1", patch, "gpufleet")
    assert (outcomes(resume(cluster.run())), cluster.is_cordoned("n1")) == ({"n1": "done"}, False)


@pytest.mark.parametrize("when", ["before", "during the wait"])
def test_a_node_that_is_not_ready_is_skipped_and_halts_nothing(cluster, when):
    cluster.provision(training=["n1", "n2"])
    cluster.add_pod("train", "n1")
    cluster.clock.after(2, lambda: cluster.set_ready("n1", False))
    cluster.clock.sleep(2 if when == "before" else 0)
    results = cluster.run(upgrade_max_unavailable=2, upgrade_wait_for_jobs=60).roll_out(["n1", "n2"])
    assert (results["n1"]["msg"], outcomes(results)) == ("it is not Ready", {"n1": "skipped", "n2": "done"})
    assert not cluster.is_cordoned("n1")


def test_a_changed_node_that_is_not_ready_stops_the_roll_out(cluster):
    cluster.provision(training=["n1", "n2"])
    maintenance.kill_after(cluster, "n1", "paused")
    cluster.set_ready("n1", False)
    assert outcomes(cluster.run(upgrade_max_unavailable=2).maintain()) == {"n1": "failed", "n2": "stopped"}


@pytest.mark.parametrize("state", [*maintenance.STEPS, "reverting", "failed"])
def test_a_node_that_vanishes_before_a_step_is_no_failure(cluster, state):
    cluster.provision(training=["n1", "n2"])
    last = dict(zip(maintenance.STEPS[1:], maintenance.STEPS, strict=False)).get(state, "paused")
    run = cluster.run() if state == "claimed" else maintenance.take_to(cluster, "n1", last)
    cluster.remove_node("n1")
    result = run.step("n1", state)
    assert (result["outcome"], result["msg"]) == ("skipped", "it has left the cluster")
    assert run.maintain_node("n2")["outcome"] == "done"
    assert (maintenance.ledger(cluster)["slots"], maintenance.ledger(cluster)["halt"]) == ({}, None)


def _delete(cluster):
    cluster.remove_node("n1")


def _start_to_delete(cluster):
    """As Karpenter's finalizer keeps a node for a while."""
    cluster.patch_node("n1", {"metadata": {"finalizers": ["karpenter.sh/termination"]}})
    cluster.api.delete("/api/v1/nodes/n1")


def _replace(cluster):
    cluster.remove_node("n1")
    cluster.add_node("n1", "training")


@pytest.mark.parametrize("leave", [_delete, _start_to_delete, _replace])
def test_a_node_that_vanishes_under_its_tasks_is_not_rolled_back(cluster, leave):
    cluster.provision(training=["n1", "n2"])

    def work(node):
        if node == "n1":
            leave(cluster)
            raise FleetError("the connection broke")

    undone = []
    results = cluster.run().maintain(tasks=work, undo=undone.append)
    assert (outcomes(results), undone) == ({"n1": "skipped", "n2": "done"}, [])


def test_a_node_that_vanishes_in_its_reboot_is_no_failure(cluster):
    cluster.provision(training=["n1", "n2"])
    cluster.machines["n1"].comes_back = False
    cluster.clock.after(3, lambda: cluster.remove_node("n1"))
    assert outcomes(cluster.run().maintain(reboot=True)) == {"n1": "skipped", "n2": "done"}


def test_a_lost_host_keeps_the_cause_for_which_it_was_going_back(cluster):
    cluster.provision(training=["n1"])
    run = maintenance.take_to(cluster, "n1", "paused")
    run.step("n1", "reverting", failure="the flash failed")
    run.module("node_maintenance", state="finished", lost=["n1"])
    assert cluster.record("n1")["failure"].startswith(
        "the flash failed. The rollback failed too: it became unreachable"
    )
    assert not maintenance.is_paused(cluster, "n1")


@pytest.mark.parametrize(("sick", "acceptable"), [("n1", True), ("n2", False)])
def test_a_roll_out_does_not_answer_for_a_held_node(cluster, tmp_path, sick, acceptable):
    cluster.provision(training=["n1", "n2"])
    cluster.hold("n1")
    cluster.machines[sick].remap_failed = True
    waivers = [
        {"check": check, "reason": "none runs here", "until": "2999-01-01"}
        for check in ("monitoring.prometheus", "monitoring.grafana")
    ]
    run = cluster.run(report_dir=str(tmp_path), verify_probe="none", verify_settle=0, waivers=waivers)
    result = run.module("verify", excuse_held=True)
    assert (result["summary"]["status"], result["acceptable"]) == ("fail", acceptable), result["table"]
