"""What verify says of an incident: the pods, the command, the quarantine and the history."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records import gpu_history
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records.versioned import write_record
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify import saved
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.checks import history_checks, judge, node_checks
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.model import Case, Gap
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.report import junit, terminal

from tests.support.evidence import evidence, judged, node, port, with_host

NO_AGENT = Gap("skipped", "no agent")
ECC = {"uncorrected_errors": 2}
LOST = {"error": "the GPU has fallen off the bus. Reboot", "uuid": None, "health": None, "processes": None}
BUSY = (["a"], ["b"])
# 2027-01-09 03:00 UTC
NIGHT = 1799463600


def command(playbook, name="n1"):
    return f"ansible-playbook gpufleet.cluster.{playbook} -e gpufleet_only_nodes={name}"


def only(report, check_id):
    (check,) = (check for check in report["checks"] if check["id"] == check_id)
    return check


def xid(code):
    return {"xids": {"00000000:01:00.0": [code]}}


@pytest.mark.parametrize(
    ("fault", "check_id", "playbook"),
    [
        ({"driver": xid(119)}, "gpu.xid", "repair"),
        ({"driver": xid(54)}, "gpu.xid", "quarantine"),
        ({"driver": xid(92)}, "gpu.xid", "diagnose"),
        ({"health": ECC}, "gpu.ecc", "repair"),
        ({"health": {"remap_failed": 1}}, "gpu.remapping", "quarantine"),
        ({"health": {"remap_pending": 1}}, "gpu.remapping", "repair"),
        ({"health": {"retired_pages": 60}}, "gpu.retired_pages", "quarantine"),
        ({"health": {"clock_events": 0x40}}, "gpu.thermal", "quarantine"),
        ({"health": {"clock_events": 0x20}}, "gpu.thermal", "diagnose"),
        ({"health": {"active_nvlinks": 10}}, "gpu.nvlink", "repair"),
        ({"health": {"pcie_width": 4}}, "gpu.pcie", "repair"),
        ({"health": {"pcie_replays": 900}}, "gpu.pcie", "diagnose"),
        ({"gpu": LOST}, "gpu.responds", "repair"),
    ],
)
def test_a_hardware_finding_names_its_pods_and_ends_with_the_command(fault, check_id, playbook):
    check = only(judged(evidence(BUSY, **fault)), check_id)
    assert check["pods"] == ["ml/b"]
    assert check["message"].endswith(". Pods on it: ml/b")
    assert check["remedy"].endswith(command(playbook))


@pytest.mark.parametrize(
    ("given", "check_id", "pods"),
    [
        (evidence(health=ECC), "gpu.ecc", []),
        (evidence(BUSY, sliced=True, health=ECC), "gpu.ecc", ["ml/a", "ml/b"]),
        (evidence((["a"], ["b", "c"]), health=ECC), "gpu.ecc", ["ml/b", "ml/c"]),
        (evidence((["a"], []), running=([], ["a"]), health=ECC), "gpu.ecc", ["ml/a"]),
        (evidence(BUSY, live=[], health=ECC), "gpu.ecc", []),
        (evidence(BUSY, gpu=LOST, scrape=Gap("fail", "down")), "gpu.responds", ["ml/b"]),
        (evidence(BUSY, sliced=True, gpu={**LOST, "mig_devices": []}), "gpu.responds", ["ml/a", "ml/b"]),
        (evidence(BUSY, driver={"pci_gpus": 3}), "gpu.count", ["ml/a", "ml/b"]),
        (with_host(evidence(BUSY), nvml={"error": "no answer", "gpus": []}), "driver.nvml", ["ml/a", "ml/b"]),
    ],
    ids=["idle", "MIG", "shared", "intruder", "ended", "lost", "lost with MIG", "whole node", "driver"],
)
def test_the_pods_are_those_that_the_fault_reaches(given, check_id, pods):
    assert only(judged(given), check_id)["pods"] == pods


def test_a_port_has_the_nodes_pods():
    given = evidence(BUSY)
    given.host["rdma"] = [port("mlx5_0", state="DOWN", physical_state="Polling", errors={"link_downed": 1})]
    check = only(judged(given), "node.rdma")
    assert check["message"].endswith("GPU pods on the node: ml/a, ml/b")
    assert check["remedy"].endswith(command("quarantine"))


@pytest.mark.parametrize(
    ("exported", "endings"),
    [
        (BUSY, ["Pods on it: ml/a", "Pods on it: ml/b"]),
        ([[], []], ["Pods that may be on it: ml/a, ml/b"] * 2),
    ],
)
def test_without_the_agent_the_exporter_tells_the_pods(exported, endings):
    given = evidence(BUSY, exported=exported, host=NO_AGENT, values={"DCGM_FI_DEV_ECC_DBE_VOL_TOTAL": 1})
    messages = [check["message"] for check in judged(given)["checks"] if check["id"] == "gpu.ecc"]
    assert [message.rpartition(". ")[2] for message in messages] == endings


def test_many_pods_make_no_long_finding():
    check = only(judged(evidence(([], [f"p{number:03}" for number in range(100)]), health=ECC)), "gpu.ecc")
    assert check["message"].endswith("ml/p002, ml/p003 and 96 more")
    assert len(check["pods"]) == 64


def test_pods_change_nothing_that_maintenance_and_the_history_see():
    assert judge.machine(evidence(BUSY, health=ECC)) == judge.machine(evidence(health=ECC))


def test_nodes_that_fail_alike_are_shown_once_with_the_pods_and_a_whole_command():
    names = [letter * 253 for letter in "xyz"]
    report = judged(*(evidence(([], [name[0]]), health=ECC, node=node(name)) for name in names))
    finding, pods, remedy = terminal.finding_lines(report)
    assert finding.startswith("FAIL gpu.ecc on 3 nodes")
    assert pods == "  Pods: ml/x"
    assert remedy.endswith(command("repair", names[0]))


def quarantined(reason="RMA 4411", cordoned=True, ready=True, **more):
    record = {"reason": "quarantine", "phase": "cordoned", "quarantine": {"reason": reason, "since": NIGHT}, **more}
    return node(cordoned=cordoned, ready=ready, annotations={"gpufleet/maintenance": write_record(record)})


def test_a_quarantined_node_is_a_dated_warning_and_its_gpu_still_fails():
    report = judged(evidence(BUSY, gpu=LOST, node=quarantined()))
    check = only(report, "node.quarantine")
    assert (report["status"], check["status"], only(report, "node.ready")["status"]) == ("warn", "warn", "pass")
    assert check["message"] == "the node has been quarantined since 2027-01-09 03:00 UTC. Reason: RMA 4411"
    assert command("repair") in check["remedy"]
    assert check["remedy"].endswith(command("accept"))
    assert only(report, "gpu.responds")["message"].endswith("ml/b (quarantined since 2027-01-09 03:00 UTC)")


def test_a_quarantined_node_is_not_told_to_be_quarantined():
    failed = {"remap_failed": True}
    assert only(judged(evidence(health=failed)), "gpu.remapping")["remedy"].endswith(command("quarantine"))
    remedy = only(judged(evidence(health=failed, node=quarantined())), "gpu.remapping")["remedy"]
    assert remedy == f"Replace the GPU. Then, to test the node, run: {command('accept')}"


def test_the_row_of_a_bad_gpu_fails_in_quarantine():
    assert [gpu["status"] for gpu in judged(evidence(health=ECC, node=quarantined()))["gpus"]] == ["pass", "fail"]


def test_a_quarantine_excuses_its_own_node_alone_also_while_it_is_off():
    off = evidence(node=quarantined(ready=False))
    assert judged(off)["status"] == "warn"
    assert judged(off, evidence(health=ECC, node=node("n2")))["status"] == "fail"


def test_a_lifted_cordon_fails_and_excuses_nothing():
    report = judged(evidence(health=ECC, node=quarantined(cordoned=False)))
    assert [only(report, name)["status"] for name in ("node.quarantine", "gpu.ecc")] == ["fail", "fail"]
    assert only(report, "node.quarantine")["remedy"].endswith(command("quarantine"))


def test_a_quarantine_tells_of_the_test_that_failed_in_it():
    report = judged(evidence(node=quarantined(None, phase="failed", failure="GPU 1 is slow")))
    assert only(report, "node.quarantine")["message"].endswith("No reason was given. Last failure: GPU 1 is slow")


@pytest.mark.parametrize(("work", "words"), [("repair", "A repair of it"), ("firmware", "Work on it (firmware)")])
def test_a_quarantine_tells_of_unfinished_work(work, words):
    record = {"reason": work, "phase": "changed", "quarantine": {"reason": None, "since": NIGHT}}
    report = judged(evidence(node=node(cordoned=True, annotations={"gpufleet/maintenance": write_record(record)})))
    assert only(report, "node.quarantine")["message"].endswith(f"No reason was given. {words} has not finished")


def test_a_reason_stays_text():
    report = judged(evidence(node=quarantined("\x1b[2J</system-out>\n&")))
    assert "\x1b" not in terminal.table(report)
    assert "Reason: [2J</system-out> &" in next(ElementTree.fromstring(junit.render(report)).iter("system-out")).text


def event(time, kind="accept", outcome="failed", name="n1", **more):
    findings = ["gpu.ecc: bad memory"] if outcome == "failed" else []
    shared = {"kind": kind, "run": str(time), "time": NIGHT + time, "node": name, "outcome": outcome}
    return {**shared, "findings": findings, "measured": [], "address": "00000000:01:00.0", **more}


def history_of(*events, key="1650000000001", uuid="GPU-1"):
    return {key: gpu_history.extended(None, {"uuid": uuid, "model": "A100", "events": list(events)})}


def with_history(history, given=None):
    given = given or evidence(BUSY)
    return judged(given, observed=history_checks.of_fleet([given], history))


PASSED = event(60, outcome="passed")
UPGRADES = [event(100 + number, "upgrade", "passed") for number in range(40)]


@pytest.mark.parametrize(
    ("history", "status"),
    [
        (history_of(event(0)), "fail"),
        (history_of(event(0, name="gone")), "fail"),
        (history_of(event(0), uuid="GPU-before-its-new-firmware"), "fail"),
        (history_of(event(0, "repair", step="service")), "fail"),
        (history_of(event(0, "repair", step="replace")), "fail"),
        (history_of(event(0), event(60, outcome="unproven")), "fail"),
        (history_of(event(-60, outcome="passed"), event(0), *UPGRADES), "fail"),
        (history_of(event(0, "repair", step="reset")), "pass"),
        (history_of(event(0, "quarantine")), "pass"),
        (history_of(event(0), PASSED), "pass"),
        (history_of(event(0), key="GPU-1") | history_of(PASSED), "pass"),
        (history_of(event(-60, outcome="passed"), event(0, "repair", step="service"), PASSED, *UPGRADES), "pass"),
        (history_of(event(0, "repair", step="service"), key="node n1", uuid=""), "fail"),
        (history_of(event(0, "repair", step="service"), key="node n1", uuid="") | history_of(PASSED), "pass"),
        (history_of(event(0, "repair", step="service"), key="node n1 another-machine", uuid=""), "pass"),
    ],
)
def test_a_rejection_stands_until_accept_has_passed(history, status):
    report = with_history(history)
    assert (report["status"], only(report, "gpu.history")["status"]) == (status, status)


@pytest.mark.parametrize("host", [{}, {"host": NO_AGENT}])
def test_a_rejected_gpu_is_named_with_where_when_and_why(host):
    report = with_history(history_of(event(0, name="old")), evidence(BUSY, **host))
    check = only(report, "gpu.history")
    said = "by accept in old at 2027-01-09 03:00 UTC, and has not passed accept since: gpu.ecc: bad memory"
    assert said in check["message"]
    assert (check["device"], check["pods"], report["gpus"][1]["status"]) == ("GPU-1", ["ml/b"], "fail")


def test_a_rejected_gpu_that_does_not_serve_fails_nothing():
    assert only(with_history(history_of(event(0)), evidence(node=quarantined())), "gpu.history")["status"] == "pass"
    assert (
        only(with_history(history_of(event(0)), evidence(node=node(cordoned=True))), "gpu.history")["status"] == "warn"
    )


def test_a_swapped_gpu_inherits_nothing_and_is_named_until_it_is_accepted():
    before = history_of(event(0, "repair", step="service"), key="OLD", uuid="GPU-old")
    report = with_history(before)
    check = only(report, "gpu.swapped")
    assert (report["status"], check["device"], report["gpus"][1]["status"]) == ("warn", "GPU-1", "warn")
    assert "swapped in for OLD" in check["message"]
    assert check["remedy"].endswith(command("accept"))
    assert with_history(before | history_of(event(60, outcome="passed", name="bench")))["status"] == "warn"
    assert with_history(before | history_of(PASSED))["status"] == "pass"


def test_no_history_gives_no_check():
    assert history_checks.of_fleet([evidence()], {}) == []


def test_saved_evidence_gives_the_same_verdict(tmp_path):
    nodes = [evidence(BUSY, health=ECC, node=quarantined()), replace(evidence(BUSY), node=node("n2"))]
    observed = history_checks.of_fleet(nodes, history_of(event(0)))
    (tmp_path / "evidence.json").write_text(saved.dump(Case("prod", nodes, observed)))
    case = saved.load(str(tmp_path / "evidence.json"))
    assert judged(*case.nodes, observed=case.observed) == judged(*nodes, observed=observed)


def test_an_unfinished_maintenance_names_the_reason_that_resumes_it():
    record = write_record({"reason": "firmware", "named": True, "phase": "changing", "touched": True})
    given = evidence(node=node(cordoned=True, annotations={"gpufleet/maintenance": record}))
    assert "maintenance_reason 'firmware'" in node_checks.readiness(given).remedy
