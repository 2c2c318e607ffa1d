"""A hardware fault from before a change is not blamed on it, and the node is never declared healthy."""

import pytest

from tests.support import evidence

UPGRADE = {"reason": "upgrade", "builtin": True}
BEFORE = "also happened before the change"


@pytest.fixture
def fleet(cluster):
    return cluster.provision(training=["n1"])


def fail_remapping(fleet):
    fleet.machines["n1"].remap_failed = True


def give_health(fleet, gpu=0, **readings):
    fleet.machines["n1"].health[gpu] = readings


INCURABLE = {
    "gpu.remapping": fail_remapping,
    "gpu.retired_pages": lambda fleet: give_health(fleet, retired_pages=61),
    "gpu.thermal": lambda fleet: give_health(fleet, clock_events=0x40),
}
CURABLE = {
    "gpu.ecc": {"uncorrected_errors": 2},
    "gpu.nvlink": {"active_nvlinks": evidence.HEALTH["active_nvlinks"] - 1},
}


@pytest.mark.parametrize(("check", "cause"), INCURABLE.items(), ids=INCURABLE)
def test_an_upgrade_and_its_plan_skip_a_node_that_needs_service(fleet, check, cause):
    fleet.add_pod("train", "n1")
    cause(fleet)
    for check_mode in (True, False):
        turn = fleet.run(check_mode, upgrade_evict=True).maintain_node("n1", **UPGRADE)
        assert (turn["outcome"], check in turn["msg"], "quarantine" in turn["msg"]) == ("skipped", True, True)
    assert (bool(fleet.pod("train")), fleet.is_cordoned("n1")) == (True, False)


def test_a_gpu_that_fails_during_the_wait_for_jobs_costs_no_job(fleet):
    fleet.add_pod("train", "n1")
    fleet.clock.after(4, lambda: fail_remapping(fleet))
    turn = fleet.run(upgrade_evict=True, upgrade_wait_for_jobs=10).maintain_node("n1", **UPGRADE)
    assert (turn["outcome"], bool(fleet.pod("train")), fleet.is_cordoned("n1")) == ("skipped", True, False)


@pytest.mark.parametrize(("check", "readings"), CURABLE.items(), ids=CURABLE)
def test_a_fault_that_outlasts_the_change_keeps_the_node_out_and_undoes_nothing(fleet, check, readings):
    give_health(fleet, **readings)
    undone = []
    turn = fleet.run(rollout_timeout=5).maintain_node("n1", undo=undone.append, **UPGRADE)
    assert (turn["outcome"], undone, fleet.is_cordoned("n1")) == ("failed", [], True)
    assert (check in turn["msg"], BEFORE in turn["msg"]) == (True, True)
    cured = fleet.run().maintain_node("n1", tasks=lambda node: give_health(fleet), **UPGRADE)
    assert (cured["outcome"], fleet.is_cordoned("n1")) == ("done", False)


def test_a_new_fault_beside_an_earlier_one_counts_against_the_change_on_each_try(fleet):
    give_health(fleet, 0, uncorrected_errors=2)
    undone = []
    for __ in range(2):
        turn = fleet.run().maintain_node(
            "n1", tasks=lambda node: give_health(fleet, 1, uncorrected_errors=1), undo=undone.append, **UPGRADE
        )
        assert "GPU 1 has had" in turn["msg"]
    assert undone == ["n1", "n1"]


def test_a_users_tasks_run_on_a_failed_gpu_and_nobody_waits_for_it_to_recover(fleet):
    fail_remapping(fleet)
    changed, undone = [], []
    turn = fleet.run(rollout_timeout=600).maintain_node("n1", tasks=changed.append, undo=undone.append)
    assert (turn["outcome"], changed, undone, fleet.is_cordoned("n1")) == ("failed", ["n1"], [], True)
    # A wait to its end would take hundreds.
    assert [action for action, __ in fleet.machines["n1"].asked].count("evidence") < 5


def test_worn_memory_is_not_blamed_on_the_change_that_revealed_it(fleet):
    undone = []
    turn = fleet.run().maintain_node("n1", tasks=lambda node: fail_remapping(fleet), undo=undone.append, **UPGRADE)
    assert (turn["outcome"], undone, BEFORE in turn["msg"], fleet.is_cordoned("n1")) == ("failed", [], False, True)
