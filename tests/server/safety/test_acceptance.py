"""accept, and the measurement in upgrade, with scripted GPUs."""

import json

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.acceptance import vendor_tests
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube import gpu_history
from ansible_collections.gpufleet.cluster.plugins.module_utils._maintenance import cuda_probe
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records.gpu_history import shard_of

from tests.support.simulation import maintenance
from tests.support.simulation.wire import Killed

THREE = ["n1", "n2", "n3"]
UPGRADE = {"builtin": True, "probe": True, "drain": "gpu"}


@pytest.fixture
def provision(cluster, monkeypatch, tmp_path):
    # No kubelet runs the probe's pod.
    monkeypatch.setattr(cuda_probe, "run", lambda *__: "runs CUDA")
    cluster.settings["report_dir"] = str(tmp_path)
    return lambda names: cluster.provision(training=names)


@pytest.fixture
def fleet(provision):
    return provision(THREE)


def accept(cluster, **settings):
    path = cluster.run(**settings).accept()["summary"]["report"]
    with open(path) as file:
        return json.load(file)


def outcomes(report):
    return [entry["outcome"] for entry in report["nodes"]]


def findings(report):
    bad = (check for check in report["checks"] if check["status"] not in ("pass", "skipped"))
    return [(check["node"], check["id"], check["status"], check["device"]) for check in bad]


def loads(cluster, name):
    return [action for action, __ in cluster.machines[name].asked].count("job")


def cordoned(cluster):
    return [name for name in cluster.machines if cluster.is_cordoned(name)]


def test_healthy_nodes_are_measured_once_and_given_back(fleet):
    report = accept(fleet)
    assert (report["status"], outcomes(report), cordoned(fleet)) == ("pass", ["accepted"] * 3, [])
    assert [loads(fleet, name) for name in THREE] == [1, 1, 1]
    assert [len(entry["events"]) for entry in gpu_history.read(fleet.api).values()] == [1] * 6


def test_a_node_that_fails_stays_out_and_spends_no_budget_of_the_others(fleet):
    fleet.machines["n1"].wrong_gpus = {1}
    fleet.machines["n2"].remap_failed = True
    report = accept(fleet)
    assert findings(report) == [
        ("n1", "acceptance.results", "fail", "GPU-n1-1"),
        ("n2", "gpu.remapping", "fail", "GPU-n2-0"),
    ]
    assert (outcomes(report), cordoned(fleet)) == (["rejected", "rejected", "accepted"], ["n1", "n2"])
    assert maintenance.ledger(fleet)["halt"] is None
    events = {gpu: entry["events"][-1]["outcome"] for gpu, entry in gpu_history.read(fleet.api).items()}
    assert [gpu for gpu in sorted(events) if events[gpu] == "failed"] == ["GPU-n1-1", "GPU-n2-0"]


def test_a_slow_first_node_gets_a_second_turn_once_it_has_peers(fleet):
    fleet.machines["n1"].speeds = lambda index: 0.8
    report = accept(fleet)
    assert findings(report) == [("n1", "acceptance.speed", "fail", f"GPU-n1-{index}") for index in (0, 1)]
    assert (loads(fleet, "n1"), cordoned(fleet)) == (3, ["n1"])


@pytest.mark.parametrize(
    ("event", "check"),
    [
        (lambda cluster: cluster.raise_xid("n1"), "gpu.xid"),
        (lambda cluster: cluster.set_ready("n1", False), "node.ready"),
        (lambda cluster: cluster.reboot("n1"), "node.ready"),
    ],
    ids=["an XID", "a crash", "a reboot"],
)
def test_what_the_load_brings_out_rejects_the_node(fleet, event, check):
    def usual_speed(index):
        event(fleet)
        return 1

    fleet.machines["n1"].speeds = usual_speed
    report = accept(fleet, only_nodes="n1")
    assert ([finding[1] for finding in findings(report)], cordoned(fleet)) == ([check], ["n1"])


def test_the_node_that_was_tested_longest_ago_goes_first(fleet):
    for name in ("n2", "n1"):
        accept(fleet, only_nodes=name)
        fleet.clock.sleep(10)
    assert fleet.run().module("maintenance_info", builtin=True, purpose="acceptance")["order"] == ["n3", "n2", "n1"]


def test_one_slow_run_is_not_blamed(fleet):
    fleet.machines["n3"].speeds = lambda index: 0.5 if loads(fleet, "n3") == 1 else 1
    assert (findings(accept(fleet)), loads(fleet, "n3")) == ([], 2)


def test_a_lone_node_has_no_verdict_until_it_has_a_history(provision):
    fleet = provision(["n1"])
    first = accept(fleet)
    assert [check["status"] for check in first["checks"] if check["id"] == "acceptance.speed"] == ["skipped"]
    assert "speed" in [entry["test"] for entry in first["not_run"]]
    fleet.machines["n1"].speeds = lambda index: 0.9
    second = accept(fleet)
    assert "10% under the 50,000 GFLOPS of its earlier results" in second["nodes"][0]["message"]


def test_the_history_outlives_the_node(fleet):
    accept(fleet)
    fleet.remove_node("n1")
    accept(fleet)
    history = gpu_history.read(fleet.api)
    assert (len(history["GPU-n1-0"]["events"]), len(history["GPU-n2-0"]["events"])) == (1, 2)


@pytest.mark.parametrize(
    "answer",
    [
        {"failure": "the work on the node ended with no result"},
        {"devices": [], "errors": ["CUDA's library cannot be loaded"]},
        {"devices": [{"uuid": "n2-0", "name": "A100", "rates": {}, "checked": 0, "wrong": {}, "error": None}]},
    ],
    ids=["no result", "no CUDA", "nothing checked"],
)
def test_a_load_that_cannot_run_is_unknown_and_leaves_the_node_as_found(fleet, answer):
    fleet.machines["n2"].answers["job"] = {"errors": [], **answer}
    report = accept(fleet)
    assert (findings(report), report["status"]) == ([("n2", "acceptance.results", "unknown", None)], "unknown")
    assert (outcomes(report), cordoned(fleet)) == (["accepted", "unproven", "accepted"], [])
    assert ["n2"] in [entry["nodes"] for entry in report["not_run"] if entry["test"] == "load"]


def test_tests_that_are_all_skipped_accept_nothing(fleet):
    fleet.settings["pools"][0]["acceptance"] = {"tests": ["nccl"]}
    fleet.machines["n1"].gpus = 1
    report = accept(fleet, only_nodes="n1")
    assert (outcomes(report), findings(report)) == (["unproven"], [("n1", "acceptance.node", "unknown", None)])


def test_a_busy_node_is_never_loaded(fleet):
    fleet.add_pod("trainer", "n1")
    fleet.machines["n2"].start_process()
    report = accept(fleet)
    assert (outcomes(report), report["status"]) == (["skipped", "skipped", "accepted"], "warn")
    assert ([loads(fleet, name) for name in THREE], bool(fleet.pod("trainer"))) == ([0, 0, 1], True)


def test_a_busy_node_is_waited_for_on_request(fleet):
    fleet.add_pod("trainer", "n1")
    fleet.clock.after(30, lambda: fleet.end_pod("trainer"))
    assert outcomes(accept(fleet, upgrade_wait_for_jobs="5m")) == ["accepted"] * 3


def test_anothers_cordon_outlasts_a_pass(fleet):
    fleet.cordon("n1")
    assert (outcomes(accept(fleet, only_nodes="n1")), cordoned(fleet)) == (["accepted"], ["n1"])


def test_check_mode_loads_nothing_and_writes_nothing(fleet):
    run = fleet.run(check_mode=True)
    run.accept()
    assert (run.writes, run.changed) == ([], True)
    assert [turn["msg"] for turn in run.turns.values()] == ["it would be tested"] * 3


@pytest.fixture
def rejected(fleet):
    fleet.machines["n1"].wrong_gpus = {0}
    accept(fleet, only_nodes="n1")
    fleet.machines["n1"].wrong_gpus = set()
    return fleet


def test_only_a_pass_or_force_opens_a_rejected_node(rejected):
    with pytest.raises(FleetError, match="not returned to service: it failed acceptance"):
        rejected.run().step("n1", "released")
    assert rejected.run().maintain(["n1"], reason="acceptance")["n1"]["msg"].startswith("it failed acceptance")
    rejected.run().site()
    rejected.run().upgrade()
    assert cordoned(rejected) == ["n1"]
    assert (outcomes(accept(rejected, only_nodes="n1")), cordoned(rejected)) == (["accepted"], [])
    assert rejected.record("n1") == {}


@pytest.fixture
def vendor_tests_pass(monkeypatch):
    def run(client, fleet, evidence):
        return vendor_tests.VendorResults([evidence.check("acceptance.dcgm", "pass", "no fault")], [])

    monkeypatch.setattr(vendor_tests, "run", run)


@pytest.mark.usefixtures("vendor_tests_pass")
def test_a_rejected_node_must_pass_the_test_that_it_failed(rejected):
    rejected.settings["pools"][0]["acceptance"] = {"tests": ["dcgm"]}
    rejected.machines["n1"].remap_failed = True
    assert outcomes(accept(rejected, only_nodes="n1")) == ["rejected"]
    rejected.machines["n1"].remap_failed = False
    report = accept(rejected)
    assert (outcomes(report), cordoned(rejected)) == (["unproven", "accepted", "accepted"], ["n1"])
    assert report["nodes"][0]["message"] == "the node failed the test load, which has not run since. It stays cordoned"


@pytest.mark.usefixtures("vendor_tests_pass")
def test_the_first_level_of_dcgm_is_no_load(fleet):
    fleet.settings["pools"][0]["acceptance"] = {"tests": ["dcgm"], "dcgm_level": 1}
    assert outcomes(accept(fleet, only_nodes="n1")) == ["unproven"]


def test_a_maintenance_says_that_a_rejected_node_has_spent_its_budget(rejected):
    assert (
        "used up by n1. Repair or quarantine the nodes that failed acceptance, or raise"
        in rejected.run().maintain(["n2"])["n2"]["msg"]
    )


def test_a_rejected_node_is_repaired_under_a_cordon_of_the_users_own(rejected):
    rejected.uncordon("n1")
    rejected.cordon("n1")
    rejected.run().step("n1", "released", force=True)
    assert maintenance.outcomes(rejected.run().maintain(["n1"])) == {"n1": "done"}
    assert (outcomes(accept(rejected, only_nodes="n1")), cordoned(rejected)) == (["accepted"], ["n1"])


def test_of_two_gpus_the_one_that_is_far_behind_warns(provision):
    fleet = provision(["n1"])
    fleet.machines["n1"].speeds = lambda index: 0.7 if index else 1
    assert (findings(accept(fleet)), cordoned(fleet)) == ([("n1", "acceptance.speed", "warn", "GPU-n1-1")], [])


def test_verify_says_why_a_node_was_rejected(rejected, tmp_path):
    rejected.run(verify_probe="none", verify_settle=0).module("verify")
    report = json.loads((tmp_path / "verify.json").read_text())
    (check,) = (check for check in report["checks"] if (check["id"], check["status"]) == ("node.ready", "fail"))
    assert check["message"] == "it failed acceptance: GPU 0 gave wrong results: 1 in arithmetic"
    assert [gpu["uuid"] for gpu in report["gpus"] if gpu["status"] == "fail"] == ["GPU-n1-0"]
    assert check["remedy"].endswith("gpufleet.cluster.accept -e gpufleet_only_nodes=n1")


@pytest.mark.parametrize(
    "hinder",
    [
        lambda cluster: cluster.machines["n1"].start_process(),
        lambda cluster: cluster.set_ready("n1", False),
        lambda cluster: cluster.machines["n1"].answers.update(job={"failure": "no CUDA"}),
    ],
    ids=["busy", "not Ready", "no load"],
)
def test_a_rejected_node_that_cannot_be_tested_stays_out_and_stops_nothing(rejected, hinder):
    hinder(rejected)
    report = accept(rejected)
    assert (outcomes(report)[1:], cordoned(rejected)) == (["accepted"] * 2, ["n1"])
    assert rejected.record("n1")["rejected"]


def test_a_waiver_lets_a_slow_gpu_serve(fleet):
    fleet.machines["n3"].speeds = lambda index: 0.8 if index else 1
    waiver = {"check": "acceptance.speed", "node": "n3", "reason": "on order", "until": "2099-01-01"}
    report = accept(fleet, waivers=[waiver])
    assert (findings(report), cordoned(fleet)) == ([("n3", "acceptance.speed", "warn", "GPU-n3-1")], [])


def test_a_test_that_fails_everywhere_stops_before_the_fleet_is_out(provision):
    names = [f"n{number}" for number in range(1, 8)]
    fleet = provision(names)
    for name in names:
        fleet.machines[name].wrong_gpus = {0}
    report = accept(fleet)
    assert (outcomes(report), cordoned(fleet)) == (["rejected"] * 5 + ["skipped"] * 2, names[:5])
    assert "5 nodes have failed acceptance" in report["nodes"][-1]["message"]


def test_a_run_that_is_killed_before_any_write_never_frees_a_bad_node_that_it_has_loaded(provision):
    fleet = provision(["n1"])
    fleet.machines["n1"].wrong_gpus = {0}
    for write in range(1, 100):
        try:
            fleet.run(kill_at=write).accept()
            break
        except Killed:
            fleet.clock.sleep(31)
        assert fleet.is_cordoned("n1") or not loads(fleet, "n1")
    assert (write > 5, fleet.record("n1")["rejected"]["devices"]) == (True, ["GPU-n1-0"])


def test_an_interrupt_keeps_the_cordon_while_the_load_may_run(fleet):
    fleet.machines["n1"].answers["job"] = Killed()
    run = fleet.run(only_nodes="n1")
    with pytest.raises(Killed):
        run.accept()
    run.step("n1", "failed", builtin=True, purpose="acceptance")
    assert cordoned(fleet) == ["n1"]
    del fleet.machines["n1"].answers["job"]
    fleet.machines["n1"].start_process("load")
    assert (outcomes(accept(fleet, only_nodes="n1")), cordoned(fleet)) == (["accepted"], [])


def test_a_lifted_cordon_voids_the_result(fleet):
    def disturbed(index):
        fleet.uncordon("n1")
        return 0.5

    fleet.machines["n1"].speeds = disturbed
    assert (outcomes(accept(fleet, only_nodes="n1")), gpu_history.read(fleet.api)) == (["unproven"], {})


def upgrade(cluster, change, **settings):
    undone = []

    def tasks(node):
        change(cluster.machines[node])

    results = cluster.run(**settings).roll_out(THREE, tasks=tasks, undo=undone.append, **UPGRADE)
    return results, undone


def slow_down(factor):
    return lambda machine: setattr(machine, "speeds", lambda index: factor)


def test_a_change_that_slows_the_canary_is_undone_and_goes_no_further(fleet):
    results, undone = upgrade(fleet, slow_down(0.8))
    assert (list(maintenance.outcomes(results).values()), undone) == (["failed", "stopped", "stopped"], ["n1"])
    assert "slower, in two runs: arithmetic by 20%, from 50,000 GFLOPS to 40,000 GFLOPS" in results["n1"]["msg"]


def test_a_second_try_is_held_against_the_speed_before_the_first(fleet):
    upgrade(fleet, slow_down(0.8))
    results, __ = upgrade(fleet, slow_down(0.8))
    assert "slower" in results["n1"]["msg"]


@pytest.mark.parametrize(("factor", "settings"), [(0.95, {}), (0.8, {"upgrade_measure": False})])
def test_a_loss_within_the_tolerance_or_unmeasured_passes(fleet, factor, settings):
    results, undone = upgrade(fleet, slow_down(factor), **settings)
    assert (set(maintenance.outcomes(results).values()), undone) == ({"done"}, [])


def test_slower_copies_after_a_change_only_warn(fleet):
    def copying_at(rate):
        def answer(request):
            rates = {"arithmetic": 1, "memory": 1, "host_to_device": rate}
            device = {"name": "A100", "rates": rates, "checked": 1, "wrong": {}, "error": None}
            return {"devices": [{**device, "uuid": f"n1-{index}"} for index in (0, 1)], "errors": []}

        return lambda node: fleet.machines[node].answers.update(job=answer)

    copying_at(50)("n1")
    run = fleet.run()
    assert run.maintain_node("n1", tasks=copying_at(25), **UPGRADE)["outcome"] == "done"
    assert run.warnings == [
        "The change of n1 may have slowed its copies from the host by 50%, from 50 GB/s to 25 GB/s."
    ]


def test_one_slow_run_after_a_change_is_not_blamed(fleet):
    def change(machine):
        machine.speeds = lambda index: 0.5 if loads(fleet, machine.name) == 3 else 1

    assert upgrade(fleet, change)[1] == []
    assert loads(fleet, "n1") == 4


@pytest.mark.parametrize(("wrong_before", "undone"), [(set(), ["n1"]), ({0}, [])])
def test_wrong_results_keep_the_node_out_and_blame_the_change_only_if_they_are_new(fleet, wrong_before, undone):
    fleet.machines["n1"].wrong_gpus = wrong_before
    assert upgrade(fleet, lambda machine: setattr(machine, "wrong_gpus", {0}))[1] == undone
    assert cordoned(fleet) == ["n1"]


def test_a_history_that_cannot_be_read_stops_accept_before_any_write_and_undoes_no_change(fleet):
    metadata = {"name": shard_of("GPU-n1-0"), "namespace": "gpufleet-system", "labels": gpu_history.LABELS}
    fleet.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    run = fleet.run()
    with pytest.raises(FleetError, match="is damaged"):
        run.accept()
    results, undone = upgrade(fleet, slow_down(1))
    assert (run.writes, results["n1"]["outcome"], undone) == ([], "done", [])


def test_a_load_that_cannot_run_after_a_change_passes_nothing_and_undoes_nothing(fleet):
    results, undone = upgrade(fleet, lambda machine: machine.answers.update(job={"failure": "no room"}))
    assert ("was not measured after its change: no room" in results["n1"]["msg"], undone) == (True, [])
    assert cordoned(fleet) == ["n1"]
