"""repair, with scripted GPUs."""

import contextlib
import itertools
import tarfile
from datetime import UTC, datetime

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._maintenance import cuda_probe

from tests.support.simulation import incidents, maintenance
from tests.support.simulation.incidents import is_in_service, is_quarantined, quarantine, repair, story
from tests.support.simulation.wire import Killed

DAY = 24 * 3600
STATE = "dgxc.nvidia.com/nvsentinel-state"
OPTED_OUT = {"k8saas.nvidia.com/ManagedByNVSentinel": "false"}


@pytest.fixture
def fleet(cluster, monkeypatch, tmp_path):
    return incidents.provision(cluster, monkeypatch, tmp_path)


def ended(told):
    return told["outcome"], told["action"]


def steps_taken(cluster, name="n1"):
    return cluster.machines[name].resets, cluster.machines[name].boots


def test_a_fault_that_comes_back_climbs_the_steps_and_ends_at_the_part(fleet):
    results = []
    for __ in range(4):
        fleet.raise_xid("n1")
        results.append(repair(fleet))
    assert list(map(ended, results)) == [("repaired", "reset"), ("repaired", "reboot"), *[("closed", "service")] * 2]
    assert "after a reset and a reboot. Replace this part: GPU 0 (GPU-n1-0)" in results[-1]["line"]
    assert all(tarfile.is_tarfile(told["bundle"]) for told in results)
    assert story(fleet) == ["reset", "accept", "reboot", "accept", "service"]
    assert (steps_taken(fleet), is_quarantined(fleet)) == ((1, 1), True)


def test_the_steps_start_again_after_90_days(fleet):
    fleet.raise_xid("n1")
    repair(fleet)
    fleet.clock.sleep(91 * DAY)
    fleet.raise_xid("n1")
    assert ended(repair(fleet)) == ("repaired", "reset")


def test_a_failed_remapping_closes_the_node_at_once_and_ends_no_job(fleet):
    fleet.cordon("n2")
    fleet.add_pod("train", "n1")
    fleet.raise_xid("n1", 48)
    fleet.machines["n1"].remap_failed = True
    told = repair(fleet, upgrade_evict=True)
    assert (ended(told), tarfile.is_tarfile(told["bundle"])) == (("closed", "service"), True)
    assert "move its pods off with `kubectl drain n1 --ignore-daemonsets`" in told["line"]
    assert "could not remap" in fleet.record("n1")["quarantine"]["reason"]
    assert (is_quarantined(fleet), bool(fleet.pod("train")), steps_taken(fleet)) == (True, True, (0, 0))
    again = fleet.run(only_nodes="n1")
    again.repair()
    assert (again.changed, again.writes) == (False, [])


def test_a_busy_node_is_left_alone_unless_eviction_is_asked_for(fleet):
    fleet.add_pod("train", "n1")
    fleet.add_pod("web", "n1", gpus=0, owner="ReplicaSet")
    fleet.raise_xid("n1")
    refused = fleet.run(only_nodes="n1")
    assert "busy with jobs/train. To evict jobs, add -e gpufleet_upgrade_evict=true" in refused.repair()["n1"]["line"]
    assert refused.writes == []
    told = repair(fleet, upgrade_evict=True)
    assert (ended(told), told["evicted"], bool(fleet.pod("web"))) == (("repaired", "reset"), ["jobs/train"], True)
    assert (is_in_service(fleet), maintenance.is_paused(fleet, "n1")) == (True, False)


def test_the_bundle_is_taken_before_the_step(fleet):
    fleet.raise_xid("n1")
    with tarfile.open(repair(fleet)["bundle"]) as bundle:
        summary = next(name for name in bundle.getnames() if name.endswith("summary.txt"))
        assert "XID 119" in bundle.extractfile(summary).read().decode()


def test_a_gpu_that_fell_off_the_bus_gets_a_reboot_for_which_all_pods_leave(fleet):
    fleet.add_pod("web", "n1", gpus=0, owner="ReplicaSet")
    fleet.raise_xid("n1", 79)
    told = repair(fleet)
    assert (ended(told), told["evicted"], steps_taken(fleet)) == (("repaired", "reboot"), ["jobs/web"], (0, 1))


def test_a_refused_reset_goes_on_to_a_reboot(fleet):
    fleet.machines["n1"].refuses_reset = "the hypervisor forbids it"
    fleet.add_pod("web", "n1", gpus=0, owner="ReplicaSet")
    fleet.raise_xid("n1")
    told = repair(fleet)
    assert (ended(told), told["evicted"], fleet.pod("web")) == (("repaired", "reboot"), ["jobs/web"], None)
    assert "The reset failed: " in told["line"]
    assert "the hypervisor forbids it" in told["line"]


def test_that_reboot_ends_no_pod_that_nothing_would_make_again(fleet):
    fleet.machines["n1"].refuses_reset = "the hypervisor forbids it"
    fleet.add_pod("shell", "n1", gpus=0, owner=None)
    fleet.raise_xid("n1")
    assert ended(repair(fleet)) == ("skipped", "skip")
    assert (is_quarantined(fleet), bool(fleet.pod("shell")), steps_taken(fleet)) == (True, True, (0, 0))
    assert (maintenance.is_paused(fleet, "n1"), maintenance.ledger(fleet)["slots"]) == (False, {})
    assert ended(repair(fleet, upgrade_evict=True)) == ("repaired", "reboot")


def test_a_gpu_that_fails_the_test_stays_out_and_takes_one_step_a_run(fleet):
    fleet.machines["n1"].wrong_gpus = {1}
    fleet.run(only_nodes="n1").accept()
    results = [ended(repair(fleet)) for __ in range(3)]
    assert results == [("rejected", "reset"), ("rejected", "reboot"), ("closed", "service")]
    assert (story(fleet, "GPU-n1-1")[-1], is_quarantined(fleet)) == ("service", True)
    assert maintenance.ledger(fleet)["halt"] is None
    fleet.machines["n1"].wrong_gpus = set()
    fleet.run(only_nodes="n1").accept()
    assert is_in_service(fleet)


def test_a_step_whose_test_could_not_run_is_not_followed_by_the_next(fleet):
    machine = fleet.machines["n1"]
    machine.wrong_gpus = {1}
    fleet.run(only_nodes="n1").accept()
    machine.answers["job"] = lambda request: {"failure": "there is no libcuda"} if request["work"] == "load" else {}
    assert (ended(repair(fleet)), is_quarantined(fleet)) == (("failed", "reset"), True)
    machine.answers, machine.wrong_gpus = {}, set()
    assert (ended(repair(fleet)), machine.boots) == (("repaired", "test"), 0)


def test_a_fault_that_follows_an_untested_step_gets_the_next(fleet):
    machine = fleet.machines["n1"]
    fleet.raise_xid("n1")
    job = machine._job
    machine.answers["job"] = lambda request: {"failure": "no libcuda"} if request["work"] == "load" else job(request)
    assert ended(repair(fleet)) == ("failed", "reset")
    machine.answers = {}
    fleet.raise_xid("n1")
    assert (ended(repair(fleet)), steps_taken(fleet)) == (("repaired", "reboot"), (1, 1))


def test_with_no_description_the_test_has_the_image_of_the_last_site(fleet, monkeypatch):
    images = []
    monkeypatch.setattr(cuda_probe, "run", lambda client, described, evidence: images.append(described.images["load"]))
    fleet.run(images={"load": "mirror.example/python:3"}).site()
    quarantine(fleet)
    repair(fleet, pools=[])
    quarantine(fleet)
    fleet.run(only_nodes="n1", pools=[]).accept()
    assert (images, is_in_service(fleet)) == (["mirror.example/python:3"] * 2, True)


def test_a_node_that_runs_no_cuda_in_a_pod_climbs_the_steps_too(fleet, monkeypatch):
    def probe(*__):
        raise FleetError("CUDA does not start.")

    monkeypatch.setattr(cuda_probe, "run", probe)
    fleet.run(only_nodes="n1").accept()
    assert [ended(repair(fleet)) for __ in range(2)] == [("rejected", "reboot"), ("closed", "service")]


def test_a_reboot_that_was_refused_is_not_counted(fleet, monkeypatch):
    def refuse(name):
        raise FleetError(f"{name} refused to reboot.")

    fleet.raise_xid("n1", 79)
    with monkeypatch.context() as patched:
        patched.setattr(fleet, "reboot", refuse)
        assert repair(fleet)["outcome"] == "failed"
    fleet.run(only_nodes="n1").accept()
    assert ended(repair(fleet)) == ("repaired", "reboot")


def test_a_remapping_that_waits_is_routine(fleet):
    machine, results = fleet.machines["n1"], []
    fleet.raise_xid("n1", 79)
    for __ in range(3):
        results.append(ended(repair(fleet)))
        fleet.clock.sleep(60)
        machine.remap_pending = True
    assert results == [("repaired", "reboot"), ("repaired", "reset"), ("repaired", "reset")]


def test_a_job_that_hangs_in_the_driver_does_not_keep_the_reboot_away(fleet):
    fleet.add_pod("train", "n1", process=True)
    fleet.controllers.stuck.add("train")
    fleet.raise_xid("n1")
    assert (repair(fleet, upgrade_evict=True)["outcome"], is_quarantined(fleet)) == ("failed", True)
    assert ended(repair(fleet, upgrade_evict=True, upgrade_drain_timeout="3m")) == ("repaired", "reboot")


def test_a_healthy_node_is_not_touched_and_a_quarantined_one_is_only_tested(fleet):
    run = fleet.run(only_nodes="n1", pools=[])
    assert (ended(run.repair()["n1"]), run.changed, run.writes) == (("healthy", "none"), False, [])
    quarantine(fleet)
    assert (ended(repair(fleet, pools=[])), steps_taken(fleet)) == (("repaired", "test"), (0, 0))
    assert is_in_service(fleet)


def test_a_node_that_was_not_read_is_not_called_healthy(fleet):
    fleet.machines["n1"].answers["evidence"] = {"failure": "the disk is full"}
    told = repair(fleet)
    assert (told["outcome"], "its GPUs were not read" in told["line"]) == ("skipped", True)


def test_a_waived_finding_is_no_fault(fleet):
    fleet.machines["n1"].pcie_width = 8
    waiver = {"check": "gpu.pcie", "reason": "a narrow riser", "until": "2999-01-01"}
    assert ended(repair(fleet, waivers=[waiver])) == ("healthy", "none")


@pytest.mark.parametrize(
    ("code", "remap_failed", "words"),
    [(119, False, "It would be reset"), (79, False, "It would be rebooted"), (119, True, "would be quarantined")],
)
def test_check_mode_says_what_it_would_do(fleet, tmp_path, code, remap_failed, words):
    fleet.raise_xid("n1", code)
    fleet.machines["n1"].remap_failed = remap_failed
    run = fleet.run(check_mode=True, only_nodes="n1")
    predicted = run.repair()["n1"]
    assert (words in predicted["line"], run.changed, run.writes, list(tmp_path.iterdir())) == (True, True, [], [])
    assert ended(repair(fleet)) == ended(predicted)


def test_it_keeps_to_the_budget_which_a_quarantined_node_does_not_need(fleet):
    fleet.cordon("n2")
    fleet.raise_xid("n1")
    assert "the maintenance budget of 1 is used up by n2" in repair(fleet)["line"]
    quarantine(fleet)
    assert ended(repair(fleet)) == ("repaired", "reset")


@pytest.mark.parametrize("together", [True, False])
def test_it_stops_when_many_nodes_fail_alike(fleet, together):
    for name in ("n1", "n2", "n3"):
        fleet.raise_xid(name)
    if not together:
        assert [repair(fleet, name)["outcome"] for name in ("n1", "n2")] == ["repaired"] * 2
    run = fleet.run(only_nodes="n1,n2,n3" if together else "n3")
    assert "3 nodes have had XID 119 within a day (n1, n2, n3)" in run.repair()["n3"]["line"]
    assert run.writes == []
    assert repair(fleet, "n3", repair_max_alike=3)["outcome"] == "repaired"


def test_other_faults_and_those_of_yesterday_are_not_alike(fleet):
    for name, code in (("n1", 119), ("n2", 119), ("n3", 95)):
        fleet.raise_xid(name, code)
    assert {told["outcome"] for told in fleet.run(only_nodes="n1,n2,n3").repair().values()} == {"repaired"}
    fleet.clock.sleep(DAY)
    fleet.raise_xid("n3", 119)
    assert repair(fleet, "n3")["outcome"] == "repaired"


def _condition(cluster, kind, status):
    time = datetime.fromtimestamp(cluster.clock.now(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    conditions = [{"type": "Ready", "status": "True"}, {"type": kind, "status": status, "lastTransitionTime": time}]
    cluster.api.patch("/api/v1/nodes/n1/status", {"status": {"conditions": conditions}}, "monitor")


def _taint(cluster, key):
    taints = [*cluster.node("n1")["spec"]["taints"], {"key": key, "effect": "NoSchedule"}]
    cluster.patch_node("n1", {"spec": {"taints": taints}})


@pytest.mark.parametrize(
    ("event", "words"),
    [
        (lambda cluster: cluster.annotate("n1", {"quarantineHealthEvent": "[{}]"}), "NVSentinel is handling it"),
        (lambda cluster: cluster.label("n1", {STATE: "draining", **OPTED_OUT}), "(draining)"),
        (lambda cluster: _taint(cluster, "remediator.kubernetes.azure.com/unschedulable"), "AKS is repairing it"),
        (lambda cluster: _taint(cluster, "karpenter.sh/disrupted"), "Karpenter is removing it"),
        (lambda cluster: _condition(cluster, "VMEventScheduled", "True"), "Azure has scheduled"),
        (lambda cluster: _condition(cluster, "AcceleratedHardwareReady", "False"), "EKS has seen the fault"),
        (lambda cluster: cluster.hold("n1"), "gpufleet/hold"),
        (lambda cluster: cluster.set_ready("n1", False), "not Ready"),
    ],
)
def test_it_stands_back(fleet, event, words):
    fleet.raise_xid("n1")
    event(fleet)
    run = fleet.run(only_nodes="n1")
    told = run.repair()["n1"]
    assert (told["outcome"], words in told["line"], run.writes) == ("skipped", True, [])


@pytest.mark.parametrize("labels", [{STATE: "remediation-failed"}, {STATE: "drain-succeeded", **OPTED_OUT}])
def test_it_acts_where_the_others_have_let_go(fleet, labels):
    fleet.raise_xid("n1")
    fleet.annotate("n1", {"quarantineHealthEvent": "[{}]"})
    fleet.label("n1", labels)
    _taint(fleet, "aws-node-termination-handler/rebalance-recommendation")
    _condition(fleet, "AcceleratedHardwareReady", "False")
    fleet.clock.sleep(31 * 60)
    assert ended(repair(fleet)) == ("repaired", "reset")


def test_it_stands_back_from_one_that_began_during_the_drain(fleet):
    def nvsentinel(write):
        if write.path.endswith("/eviction"):
            fleet.annotate("n1", {"quarantineHealthEvent": "[{}]"})

    fleet.add_pod("train", "n1")
    fleet.raise_xid("n1")
    fleet.wire.after_write.append(nvsentinel)
    assert (repair(fleet, upgrade_evict=True)["outcome"], steps_taken(fleet)) == ("skipped", (0, 0))


def test_a_failed_maintenance_is_taken_over_only_from_quarantine(fleet):
    maintenance.fail(fleet, "n1")
    fleet.raise_xid("n1")
    assert "Quarantine it first" in repair(fleet)["line"]
    quarantine(fleet)
    assert (ended(repair(fleet)), is_in_service(fleet)) == (("repaired", "reset"), True)


def test_a_node_that_does_not_come_back_stops_the_run_and_is_only_tested_later(fleet):
    fleet.machines["n1"].comes_back = False
    for name in ("n1", "n2"):
        fleet.raise_xid(name, 79)
    results = fleet.run(only_nodes="n1,n2").repair()
    assert [told["outcome"] for told in results.values()] == ["failed", "skipped"]
    assert (steps_taken(fleet, "n2"), is_quarantined(fleet)) == ((0, 0), True)
    assert "not Ready" in repair(fleet)["line"]
    fleet.set_ready("n1", True)
    assert (ended(repair(fleet)), steps_taken(fleet)) == (("repaired", "test"), (0, 1))


@pytest.mark.parametrize(("code", "step", "taken"), [(119, "reset", (1, 0)), (79, "reboot", (0, 1))])
def test_a_kill_at_any_write_costs_no_step_and_no_attempt(fleet, code, step, taken):
    for at_write in itertools.count(1):
        fleet.machines["n1"].resets = 0
        boots = fleet.machines["n1"].boots
        fleet.clock.sleep(91 * DAY)
        fleet.raise_xid("n1", code)
        killed = fleet.run(only_nodes="n1", kill_at=at_write)
        with contextlib.suppress(Killed):
            killed.repair()
        if not killed.was_killed:
            break
        assert repair(fleet)["outcome"] in ("repaired", "healthy"), at_write
        assert (fleet.machines["n1"].resets, fleet.machines["n1"].boots - boots) == taken, at_write
        assert (is_in_service(fleet), maintenance.is_paused(fleet, "n1")) == (True, False), at_write
        assert [event for event in story(fleet)[-3:] if event != "accept"][-1] == step, at_write
    assert at_write > 10
