"""Check mode gives each node the outcome that the run gives it."""

import pytest

from tests.support.simulation import maintenance
from tests.support.simulation.maintenance import outcomes

SLICED = {
    "gpus": [{"index": 0, "before": "disabled", "after": {"1g.10gb": 7}}],
    "strategy": {"before": "single", "after": "single"},
    "replicas": {"before": 1, "after": 1},
    "plugin_differs": False,
    "record_differs": True,
}


def _job(cluster):
    cluster.add_pod("train", "n2")


def _guarded_pod(cluster):
    cluster.add_pod("web", "n1", gpus=0)
    cluster.add_disruption_budget("guard", {"app": "web"})


def _refused_replacement(cluster):
    cluster.add_pod("web", "n1", gpus=0)
    cluster.api.patch(
        "/api/v1/namespaces/jobs",
        {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}},
        "kubectl",
    )


def _failed_under_anothers_cordon(cluster):
    cluster.cordon("n1")
    maintenance.fail(cluster, "n1")


CASES = {
    "another's cordon spends the budget": (lambda cluster: cluster.cordon("n2"), {}, "skipped done"),
    "a dead node spends it": (lambda cluster: cluster.set_ready("n2", False), {}, "skipped skipped"),
    "a resumed node frees it": (lambda cluster: maintenance.fail(cluster, "n2"), {}, "done done"),
    "a resumed node that stays cordoned does not": (_failed_under_anothers_cordon, {}, "done skipped"),
    "a job outlasts the wait": (_job, {"upgrade_wait_for_jobs": 3}, "done skipped"),
    "a job is evicted": (_job, {"upgrade_evict": True}, "done done"),
    "a disruption budget": (_guarded_pod, {}, "failed stopped"),
    "a replacement that is refused": (_refused_replacement, {}, "failed stopped"),
}


@pytest.mark.parametrize(("prepare", "settings", "expected"), CASES.values(), ids=CASES)
def test_a_roll_out_is_predicted(cluster, prepare, settings, expected):
    cluster.provision(training=["n1", "n2"])
    prepare(cluster)
    check = cluster.run(check_mode=True, **settings)
    predicted, pods = outcomes(check.maintain()), len(cluster.pods("n2"))
    assert (check.writes, pods) == ([], 3 + (prepare is _job))
    assert (
        predicted
        == outcomes(cluster.run(**settings).maintain())
        == dict(zip(("n1", "n2"), expected.split(), strict=True))
    )


def test_the_slot_of_a_live_run_is_predicted_to_come_free(cluster):
    cluster.provision(training=["n1", "n2"])
    maintenance.take_to(cluster, "n1", "paused", reason="firmware")
    assert cluster.run(check_mode=True).maintain_node("n2")["outcome"] == "done"


@pytest.mark.parametrize("check_mode", [True, False])
def test_a_layout_that_waits_for_a_job_is_no_change(cluster, check_mode):
    cluster.provision(training=["n1"])
    cluster.add_pod("train", "n1")
    cluster.settings["pools"][0]["mig"] = {"layout": {"1g.10gb": 7}}
    cluster.machines["n1"].answers["plan"] = SLICED
    run = cluster.run(check_mode)
    assert run.module("partition", pools=run.module("fleet_info")["pools"])["pending"] == ["n1"]
    assert (run.maintain_node("n1", drain="gpu")["outcome"], run.changed) == ("skipped", False)


def test_the_predicted_change_of_a_layout_has_its_diff(cluster):
    cluster.provision(training=["n1"])
    cluster.settings["pools"][0]["mig"] = {"layout": {"1g.10gb": 7}}
    cluster.machines["n1"].answers["plan"] = SLICED
    run = cluster.run(check_mode=True)
    result = run.module("partition", pools=run.module("fleet_info")["pools"], node="n1")
    assert (result["changed"], result["diff"]["after"]["n1"]["GPU 0"]) == (True, {"1g.10gb": 7})
