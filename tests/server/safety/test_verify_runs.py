"""verify against the API server: after a killed maintenance, for one team, and against a baseline."""

import json
import re

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring import capacity_checks

from tests.support.simulation import maintenance


@pytest.fixture
def fleet(cluster, tmp_path):
    cluster.settings.update(report_dir=str(tmp_path), verify_settle=0, verify_probe="none")
    return cluster.provision(training=["n1", "n2"])


def verify(cluster, **settings):
    result = cluster.run(**settings).module("verify")
    with open(result["summary"]["report"]) as file:
        return {**result, **json.load(file)}


def findings_of(report, node):
    return [check for check in report["checks"] if check["node"] == node and check["status"] not in ("pass", "skipped")]


def test_a_killed_maintenance_is_the_one_finding_of_its_node(fleet):
    maintenance.kill_after(fleet, "n1", "paused")
    report = verify(fleet)
    bad = [check for check in report["checks"] if check["node"] == "n1" and check["status"] in ("fail", "unknown")]
    (cause,) = [check for check in bad if not check["behind"]]
    assert (cause["id"], cause["status"]) == ("node.ready", "fail")
    assert cause["message"].endswith("The maintenance has stopped the device plugin and the exporter")
    assert {"plugin.allocatable", "monitoring.exporter"} <= {check["id"] for check in bad if check["behind"]}


@pytest.mark.parametrize("is_ready", [True, False], ids=["paused", "rebooting"])
def test_a_running_maintenance_only_warns(fleet, tmp_path, is_ready):
    maintenance.take_to(fleet, "n1", "paused")
    fleet.set_ready("n1", is_ready)
    report = verify(fleet, verify_save_evidence=True)
    (cause,) = [check for check in findings_of(report, "n1") if not check["behind"]]
    assert (cause["id"], cause["remedy"]) == ("node.ready", "Run verify again when the maintenance has finished.")
    assert {check["status"] for check in findings_of(report, "n1")} == {"warn"}

    fleet.clock.sleep(31)
    again = verify(fleet, verify_from_evidence=str(tmp_path / "evidence.json"))
    assert findings_of(again, "n1") == findings_of(report, "n1")


def test_a_maintenance_that_ends_after_its_node_was_read_only_warns(fleet, monkeypatch):
    run = maintenance.take_to(fleet, "n1", "paused")

    def finish(stores):
        fleet.clock.sleep(1)
        assert [run.step("n1", state)["outcome"] for state in ("verified", "released")] == ["go", "done"]
        return []

    # It is the first thing that follows the nodes' last reading.
    monkeypatch.setattr(capacity_checks, "of_servers", finish)
    assert {check["status"] for check in findings_of(verify(fleet), "n1")} == {"warn"}


def test_a_maintenance_excuses_no_fault_of_a_node_that_it_has_not_changed_yet(fleet):
    maintenance.take_to(fleet, "n1", "drained")
    fleet.machines["n1"].remap_failed = True
    assert {check["id"]: check["status"] for check in findings_of(verify(fleet), "n1")}["gpu.remapping"] == "fail"


def test_a_rescue_gets_the_verdict_from_the_failed_task(fleet, tmp_path):
    fleet.set_ready("n1", False)
    role = {"include_role": {"name": "gpufleet.cluster.verify"}}
    keep = {"copy": {"content": "{{ ansible_failed_result.msg }}", "dest": str(tmp_path / "rescued")}}
    play = {"hosts": "localhost", "gather_facts": False, "tasks": [{"block": [role], "rescue": [keep]}, role]}
    (tmp_path / "play.yml").write_text(json.dumps([play]))
    __, output = fleet.playbook(tmp_path / "play.yml", agent="disabled")
    assert re.match(r"FAIL: \d+ pass, .* Report: ", (tmp_path / "rescued").read_text())
    assert "The fleet did not pass. The findings are at the end of this output." in output


def test_a_node_that_has_left_is_removed_only_where_the_run_looked(fleet, tmp_path):
    verify(fleet, report_dir=str(tmp_path / "old"))
    fleet.remove_node("n2")
    baseline = {"verify_baseline": str(tmp_path / "old/verify.json")}
    assert verify(fleet, only_nodes="n1", **baseline)["changes"]["nodes"] == []
    assert [(entry["change"], entry["node"]) for entry in verify(fleet, **baseline)["changes"]["nodes"]] == [
        ("removed", "n2")
    ]


def test_a_teams_run_writes_and_prints_nothing_of_another(fleet, tmp_path):
    fleet.add_pod("trainer", "n1", namespace="vision", process=True)
    theirs = fleet.add_pod("secret-job", "n1", namespace="secret-team")
    fleet.machines["n1"].start_process("secret-process", theirs["metadata"]["uid"])
    fleet.machines["n1"].remap_failed = True

    def written(output):
        return output + "".join(path.read_text() for path in tmp_path.iterdir())

    assert "secret-process" in written(json.dumps(verify(fleet, verify_save_evidence=True)))
    team = {"only_namespaces": "vision", "verify_save_evidence": True, "verify_baseline": str(tmp_path / "verify.json")}
    text = written(json.dumps(verify(fleet, **team)))
    assert ("vision/trainer" in text, "secret-" in text, theirs["metadata"]["uid"] in text) == (True, False, False)

    __, output = fleet.playbook("gpufleet.cluster.verify", "-v", agent="disabled", **team)
    assert "Since the baseline" in output
    assert "secret-" not in written(output)
