"""verify against the API server: after a killed maintenance, for one team, and against a baseline."""

import json

import pytest

from tests.support.simulation import maintenance


@pytest.fixture
def fleet(cluster, tmp_path):
    cluster.settings.update(report_dir=str(tmp_path), verify_settle=0, verify_probe="none")
    return cluster.provision(training=["n1", "n2"])


def verify(cluster, **settings):
    result = cluster.run(**settings).module("verify")
    with open(result["summary"]["report"]) as file:
        return {**result, **json.load(file)}


def test_a_killed_maintenance_is_the_one_finding_of_its_node(fleet):
    maintenance.kill_after(fleet, "n1", "paused")
    report = verify(fleet)
    bad = [check for check in report["checks"] if check["node"] == "n1" and check["status"] in ("fail", "unknown")]
    (cause,) = [check for check in bad if not check["behind"]]
    assert (cause["id"], cause["status"]) == ("node.ready", "fail")
    assert cause["message"].endswith("The maintenance has stopped the device plugin and the exporter")
    assert {"plugin.allocatable", "monitoring.exporter"} <= {check["id"] for check in bad if check["behind"]}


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
