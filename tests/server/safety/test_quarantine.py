"""quarantine, and what other runs do with a quarantined node."""

import json
import tarfile

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError

from tests.support.simulation import incidents, maintenance
from tests.support.simulation.incidents import is_in_service, is_quarantined, quarantine, story
from tests.support.simulation.wire import Killed

HOSTILE = "{{ 7*7 }} $(id) <script>\"'\n\x1b[2J ü"


@pytest.fixture
def fleet(cluster, monkeypatch, tmp_path):
    return incidents.provision(cluster, monkeypatch, tmp_path)


def taints(cluster):
    return [taint["key"] for taint in cluster.node("n1")["spec"]["taints"]]


def test_the_node_is_closed_first_whatever_the_budget_and_its_job_stays(fleet):
    fleet.cordon("n2")
    fleet.add_pod("train", "n1")
    fleet.raise_xid("n1")
    run = fleet.run(only_nodes="n1", reason="ticket 7")
    told = run.quarantine()["n1"]
    assert (run.writes[0].path, run.writes[0].body["spec"]) == ("/api/v1/nodes/n1", {"unschedulable": True})
    assert fleet.record("n1")["quarantine"] == {"reason": "ticket 7", "since": round(fleet.clock.now())}
    assert (told["jobs"], bool(fleet.pod("train")), story(fleet)) == (["jobs/train"], True, ["quarantine"])
    assert tarfile.is_tarfile(told["bundle"])


def test_check_mode_and_a_second_run_write_nothing(fleet, tmp_path):
    fleet.raise_xid("n1")
    checked = fleet.run(check_mode=True, only_nodes="n1")
    assert "n1 would be quarantined" in checked.quarantine()["n1"]["line"]
    assert (checked.changed, checked.writes, list(tmp_path.iterdir())) == (True, [], [])
    quarantine(fleet)
    again = fleet.run(only_nodes="n1")
    again.quarantine()
    assert (again.changed, again.writes) == (False, [])


def test_check_mode_knows_of_a_fault_that_came_during_the_quarantine(fleet):
    quarantine(fleet)
    fleet.raise_xid("n1")
    checked = fleet.run(check_mode=True, only_nodes="n1")
    checked.quarantine()
    assert (checked.changed, checked.writes) == (True, [])


def test_a_second_quarantine_keeps_the_time_and_closes_the_node_again(fleet):
    since = quarantine(fleet, reason="first")["since"]
    fleet.uncordon("n1")
    fleet.clock.sleep(100)
    assert quarantine(fleet)["reason"] == "first"
    assert is_quarantined(fleet)
    quarantine(fleet, reason="second")
    assert fleet.record("n1")["quarantine"] == {"reason": "second", "since": since}


def test_a_reason_that_ansible_has_cut_closes_the_node_with_a_warning(fleet):
    words = ("-e", "gpufleet_reason=too hot")
    status, output = fleet.playbook("gpufleet.cluster.quarantine", *words, only_nodes="n1", agent="disabled")
    assert (status, is_quarantined(fleet), "the reason may be incomplete" in " ".join(output.split())) == (
        0,
        True,
        True,
    )


def test_a_hostile_reason_stays_text(fleet):
    told = quarantine(fleet, reason=HOSTILE)
    assert fleet.record("n1")["quarantine"]["reason"] == told["reason"] == HOSTILE
    assert "{{ 7*7 }} $(id) <script>\"' [2J ü" in told["line"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({}, "gpufleet_only_nodes is not set"), ({"only_nodes": "n1,n9"}, "no node n9"), ({"only_nodes": ""}, "empty")],
)
def test_it_reaches_only_nodes_that_are_named_and_known(fleet, settings, message):
    for playbook in ("quarantine", "repair"):
        run = fleet.run(**settings)
        with pytest.raises(FleetError, match=message):
            getattr(run, playbook)()
        assert run.writes == []


def test_it_needs_no_description_and_no_node_that_answers(fleet):
    fleet.set_ready("n1", False)
    assert tarfile.is_tarfile(quarantine(fleet, pools=[])["bundle"])
    assert is_quarantined(fleet)


def test_eviction_takes_only_gpu_jobs_and_does_not_wait_for_a_bare_process(fleet):
    fleet.add_pod("train", "n1")
    fleet.add_pod("web", "n1", gpus=0, owner="ReplicaSet")
    process = fleet.machines["n1"].start_process()
    assert quarantine(fleet, upgrade_evict=True, check_mode=True)["evicted"] == ["jobs/train"]
    told = quarantine(fleet, upgrade_evict=True)
    assert (told["evicted"], told["jobs"]) == (["jobs/train"], [f"python ({process['pid']})"])
    assert (fleet.pod("train"), bool(fleet.pod("web"))) == (None, True)


def test_a_disruption_budget_holds_and_the_error_says_that_the_node_is_closed(fleet):
    fleet.add_pod("train", "n1", labels={"guarded": "true"})
    fleet.add_disruption_budget("guard", {"guarded": "true"})
    with pytest.raises(FleetError, match=r"disruption budget jobs/guard.*n1 is quarantined since .*Bundle: "):
        quarantine(fleet, upgrade_evict=True)
    assert (is_quarantined(fleet), bool(fleet.pod("train"))) == (True, True)


def test_a_hold_keeps_the_jobs_and_not_the_node_open(fleet):
    fleet.add_pod("train", "n1")
    fleet.hold("n1")
    run = fleet.run(only_nodes="n1", upgrade_evict=True)
    run.quarantine()
    assert (is_quarantined(fleet), bool(fleet.pod("train"))) == (True, True)
    assert run.warnings == ["Nothing is evicted from n1, since it has the annotation gpufleet/hold."]


def test_a_report_folder_that_cannot_be_written_does_not_keep_the_node_open(fleet, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FleetError, match=r"gpufleet_report_dir.*n1 is quarantined"):
        quarantine(fleet, report_dir=str(tmp_path / "file/reports"))
    assert is_quarantined(fleet)


def test_roll_outs_go_round_it(fleet):
    quarantine(fleet)
    results = fleet.run().maintain()
    assert maintenance.outcomes(results) == {"n1": "skipped", "n2": "done", "n3": "done"}
    assert "it is quarantined" in results["n1"]["msg"]
    plugin = fleet.pod("device-plugin-training-n1")["metadata"]["uid"]
    fleet.run(images={"device_plugin": "example.com/plugin:2"}).site()
    assert fleet.pod("device-plugin-training-n1")["metadata"]["uid"] == plugin
    assert fleet.pod("device-plugin-training-n2")["spec"]["containers"][0]["image"] == "example.com/plugin:2"
    assert is_quarantined(fleet)


def test_work_that_a_user_calls_quarantine_does_not_open_it(fleet):
    quarantine(fleet)
    assert fleet.run().maintain(["n1"], reason="quarantine")["n1"]["outcome"] == "skipped"
    assert is_quarantined(fleet)


def test_teardown_leaves_it_cordoned(fleet):
    quarantine(fleet, reason="ticket 7")
    run = fleet.run()
    run.teardown()
    assert fleet.is_cordoned("n1")
    assert "n1 stays cordoned, since it is quarantined: ticket 7. Uncordon it once it is repaired." in run.warnings


def test_a_release_must_be_forced(fleet):
    quarantine(fleet)
    for check_mode in (True, False):
        with pytest.raises(FleetError, match="it is quarantined"):
            fleet.run(check_mode=check_mode).step("n1", "released")
    assert "despite this: it is quarantined" in fleet.run().step("n1", "released", force=True)["warnings"][0]
    assert is_in_service(fleet)


def test_only_an_accept_that_passes_opens_it(fleet):
    fleet.raise_xid("n1")
    quarantine(fleet, reason="ticket 7")
    fleet.run(only_nodes="n1").accept()
    assert (is_quarantined(fleet), fleet.record("n1")["quarantine"]["reason"]) == (True, "ticket 7")
    fleet.reboot("n1")
    fleet.clock.sleep(3)
    fleet.run(only_nodes="n1").accept()
    assert is_in_service(fleet)
    assert "karpenter.sh/do-not-disrupt" not in fleet.node("n1")["metadata"]["annotations"]


def test_accept_does_not_advise_the_quarantine_that_the_node_is_in(fleet):
    fleet.machines["n1"].remap_failed = True
    assert "gpufleet.cluster.quarantine" in fleet.run(only_nodes="n1").accept()["table"]
    quarantine(fleet)
    table = fleet.run(only_nodes="n1").accept()["table"]
    assert ("gpufleet.cluster.quarantine" in table, "gpufleet.cluster.accept" in table) == (False, True)


def test_accept_says_that_a_busy_node_stays_quarantined_and_how_to_empty_it(fleet):
    for number in range(4):
        fleet.add_pod(f"a-training-job-with-a-long-generated-name-{number}", "n1")
    assert "quarantined" not in fleet.run(only_nodes="n1").accept()["table"]
    quarantine(fleet)
    table = fleet.run(only_nodes="n1").accept()["table"]
    assert "the node was not tested, and stays quarantined: it is busy with jobs/a-training" in table
    assert "evict them with gpufleet_upgrade_evict. To test it later" in table


@pytest.mark.parametrize("evict", [False, True])
def test_accept_does_not_blame_jobs_while_the_agent_starts(fleet, evict):
    quarantine(fleet)
    fleet.api.remove("/apis/apps/v1/namespaces/gpufleet-system/daemonsets/node-agent-training")
    fleet.end_pod("node-agent-training-n1")
    table = fleet.run(only_nodes="n1", upgrade_evict=evict).accept()["table"]
    assert "the node was not tested, and stays quarantined: its node agent is down" in table
    assert ("gpufleet_upgrade_evict" in table, is_quarantined(fleet)) == (False, True)


def test_a_test_that_cannot_run_does_not_open_it(fleet):
    quarantine(fleet)
    fleet.machines["n1"].answers["job"] = {"failure": "there is no libcuda"}
    run = fleet.run(only_nodes="n1")
    run.accept()
    assert (run.turns["n1"]["outcome"], is_quarantined(fleet)) == ("unproven", True)


def test_a_quarantine_that_comes_during_a_test_outlasts_it(fleet):
    def usual_speed(index):
        quarantine(fleet)
        return 1

    fleet.machines["n1"].speeds = usual_speed
    run = fleet.run(only_nodes="n1")
    run.accept()
    assert (run.turns["n1"]["msg"], is_quarantined(fleet)) == ("it stays quarantined", True)


def test_a_change_that_is_under_way_ends_and_leaves_the_node_closed(fleet):
    result = fleet.run().maintain_node("n1", tasks=lambda node: quarantine(fleet, node), reboot=True)
    assert (result["outcome"], result["msg"]) == ("done", "it stays quarantined")
    assert (is_quarantined(fleet), maintenance.is_paused(fleet, "n1")) == (True, False)


def test_a_change_that_has_not_begun_does_not(fleet):
    run = maintenance.take_to(fleet, "n1", "drained")
    quarantine(fleet)
    assert run.step("n1", "drained")["outcome"] == "skipped"
    assert (is_quarantined(fleet), fleet.record("n1")["reason"]) == (True, "quarantine")


def test_it_does_not_hide_from_a_change_that_the_cordon_was_lifted(fleet):
    run = maintenance.take_to(fleet, "n1", "drained")
    fleet.uncordon("n1")
    fleet.add_pod("train", "n1")
    quarantine(fleet)
    with pytest.raises(FleetError, match="pods may have landed"):
        run.step("n1", "paused")


def test_anothers_cordon_stays_theirs(fleet):
    fleet.cordon("n1")
    quarantine(fleet)
    fleet.run(only_nodes="n1").accept()
    assert (fleet.is_cordoned("n1"), fleet.record("n1"), taints(fleet)) == (True, {}, ["nvidia.com/gpu"])


def test_it_stays_closed_when_another_lifts_their_cordon(fleet, tmp_path):
    fleet.cordon("n1")
    quarantine(fleet)
    fleet.uncordon("n1")
    assert taints(fleet) == ["nvidia.com/gpu", "gpufleet/quarantined"]
    fleet.run(check_mode=True, verify_settle=0).module("verify")
    checks = json.loads((tmp_path / "verify.json").read_text())["checks"]
    assert [check["status"] for check in checks if check["id"] == "node.quarantine"] == ["warn"]
    fleet.run(only_nodes="n1").accept()
    assert (is_in_service(fleet), taints(fleet)) == (True, ["nvidia.com/gpu"])


def test_a_node_that_vanishes_does_not_keep_the_others_from_their_bundles(fleet):
    fleet.wire.before_write.append(lambda write: fleet.node("n1") and fleet.remove_node("n1"))
    run = fleet.run(only_nodes="n1,n2")
    assert [name for name, told in run.quarantine().items() if told["bundle"]] == ["n2"]
    assert run.warnings == ["n1 has left the cluster."]


def test_a_killed_run_is_completed_by_the_next(fleet):
    fleet.raise_xid("n1")
    with pytest.raises(Killed):
        quarantine(fleet, kill_at=2)
    assert (is_quarantined(fleet), story(fleet)) == (True, [])
    quarantine(fleet)
    assert story(fleet) == ["quarantine"]
