"""A node goes back into service only after its checks."""

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._maintenance import cuda_probe

from tests.support.simulation import maintenance

FAULTS = {
    "gpu.xid": lambda cluster: cluster.raise_xid("n1"),
    "remap": lambda cluster: setattr(cluster.machines["n1"], "remap_failed", True),
    "gpufleet/hold": lambda cluster: cluster.hold("n1"),
    "node.ready": lambda cluster: cluster.set_ready("n1", False),
}
OUT = {
    "failed": lambda cluster: maintenance.fail(cluster, "n1"),
    "paused": lambda cluster: maintenance.kill_after(cluster, "n1", "paused"),
}


@pytest.fixture
def fleet(cluster):
    return cluster.provision(training=["n1"])


def readings(cluster):
    return [action for action, __ in cluster.machines["n1"].asked].count("evidence")


@pytest.mark.parametrize("take_out", OUT.values(), ids=OUT)
def test_a_healthy_node_is_given_back_by_hand(fleet, take_out):
    take_out(fleet)
    assert fleet.run().step("n1", "released")["msg"] == "it is back in service"
    assert (fleet.is_cordoned("n1"), fleet.record("n1"), maintenance.is_paused(fleet, "n1")) == (False, {}, False)
    assert (fleet.run().step("n1", "released")["changed"], maintenance.ledger(fleet)["slots"]) == (False, {})


@pytest.mark.parametrize(("finding", "cause"), FAULTS.items(), ids=FAULTS)
def test_a_sick_or_held_node_is_refused_with_its_plugin_still_off_unless_forced(fleet, finding, cause):
    maintenance.kill_after(fleet, "n1", "paused")
    cause(fleet)
    for check_mode in (True, False):
        run = fleet.run(check_mode, rollout_timeout=1)
        with pytest.raises(FleetError, match=f"n1 was not returned to service: .*{finding}.*force=true"):
            run.step("n1", "released")
        assert run.writes == []
    assert finding in fleet.run().step("n1", "released", force=True)["warnings"][0]
    assert not fleet.is_cordoned("n1")


def test_a_refusal_has_every_finding_also_an_xid_that_the_plugin_forgot(fleet):
    for finding in ("gpu.xid", "remap"):
        FAULTS[finding](fleet)
    maintenance.fail(fleet, "n1")
    fleet.hold("n1")
    assert fleet.node("n1")["status"]["allocatable"]["nvidia.com/gpu"] == "2"
    with pytest.raises(FleetError) as refusal:
        fleet.run().step("n1", "released")
    assert [word for word in ("gpufleet/hold", "XID 119", "remap") if word not in str(refusal.value)] == []
    assert len(refusal.value.returned()["findings"]) == 3


def test_a_node_whose_plugin_does_not_come_back_stays_cordoned(fleet):
    maintenance.kill_after(fleet, "n1", "paused")
    fleet.machines["n1"].plugin_crashes = True
    with pytest.raises(FleetError, match=r"not returned to service: plugin\.allocatable"):
        fleet.run().step("n1", "released")
    assert (fleet.is_cordoned("n1"), maintenance.ledger(fleet)["slots"]) == (True, {})


def test_an_unfinished_driver_must_run_cuda(fleet, monkeypatch):
    def broken(*arguments):
        raise FleetError("CUDA does not run on n1.")

    maintenance.fail(fleet, "n1", probe=True)
    monkeypatch.setattr(cuda_probe, "run", broken)
    with pytest.raises(FleetError, match="not returned to service: CUDA does not run"):
        fleet.run().step("n1", "released")


def test_a_node_that_was_rolled_back_to_a_driver_that_works_is_given_back(fleet):
    maintenance.fail(fleet, "n1")
    fleet.settings["pools"][0]["driver"] = {"version": "570"}
    assert fleet.run().step("n1", "released")["outcome"] == "done"


def test_a_run_checks_a_node_once(fleet):
    run = maintenance.take_to(fleet, "n1", "verified")
    before = readings(fleet)
    assert (run.step("n1", "released")["outcome"], readings(fleet)) == ("done", before)


@pytest.mark.parametrize("whose", ["its own, which skipped the checks", "a later one"])
def test_no_run_relies_on_checks_that_it_has_not_made(fleet, whose):
    if whose == "a later one":
        maintenance.kill_after(fleet, "n1", "verified")
        run = fleet.run()
    else:
        run = maintenance.take_to(fleet, "n1", "paused")
    fleet.machines["n1"].remap_failed = True
    with pytest.raises(FleetError, match="not returned to service"):
        run.step("n1", "released")


def test_a_hold_during_the_change_keeps_the_node_out_and_fails_nothing(fleet):
    assert maintenance.outcomes(fleet.run().maintain(tasks=fleet.hold)) == {"n1": "skipped"}
    assert (fleet.is_cordoned("n1"), maintenance.ledger(fleet)["halt"], maintenance.ledger(fleet)["slots"]) == (
        True,
        None,
        {},
    )


def test_another_revision_does_not_excuse_the_xid_that_failed_the_node(fleet):
    assert maintenance.outcomes(fleet.run().maintain(tasks=fleet.raise_xid, revision="1")) == {"n1": "failed"}
    assert "gpu.xid" in fleet.run().maintain(revision="2")["n1"]["msg"]
    assert fleet.is_cordoned("n1")


def test_a_narrow_link_fails_a_change_only_if_it_came_with_it(fleet):
    def narrow(node):
        fleet.machines[node].pcie_width = 8

    narrow("n1")
    run = fleet.run()
    assert maintenance.outcomes(run.maintain()) == {"n1": "done"}
    assert ["x8" in warning for warning in run.warnings] == [True]
    fleet.machines["n1"].pcie_width = 16
    assert "does not pass gpu.pcie" in fleet.run().maintain(tasks=narrow)["n1"]["msg"]


def test_force_takes_no_node_from_a_live_run(fleet):
    maintenance.take_to(fleet, "n1", "paused")
    with pytest.raises(FleetError, match="Another run is working on n1"):
        fleet.run().step("n1", "released", force=True)


def test_a_mistyped_name_is_an_error(fleet):
    with pytest.raises(FleetError, match="no node n9"):
        fleet.run().step("n9", "released")
