"""The keys of verify.json that describe the nodes and the GPUs: `nodes`, `readings` and `history`."""

import json

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.checks.check import Check
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records.versioned import write_record
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify import saved
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.checks import history_checks
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.model import Case, Gap
from ansible_collections.gpufleet.cluster.plugins.modules import verify

from tests.support import release
from tests.support.evidence import HEALTH, evidence, judged, node, with_host

NO_AGENT = Gap("skipped", "no agent")
OURS = {"plugin": "gpufleet", "mig": "gpufleet", "exporter": "gpufleet"}


def in_maintenance(**more):
    record = {"reason": "firmware", "phase": "cordoned", "touched": False, **more}
    return evidence(node=node(cordoned=True, annotations={"gpufleet/maintenance": write_record(record)}))


def history(times):
    event = {"kind": "accept", "outcome": "passed", "node": "n1", "findings": [], "measured": [{"rates": {}}]}
    return {"1650000000001": {"uuid": "GPU-1", "events": [{**event, "time": time} for time in times]}}


def from_evidence(path, folder, **settings):
    verify.work({"settings": {"verify_from_evidence": str(path), "report_dir": str(folder), **settings}}, False)
    return json.loads((folder / "verify.json").read_text())


@pytest.mark.parametrize(
    ("given", "state"),
    [
        (evidence(), []),
        (evidence(node=node(ready=False)), ["not_ready"]),
        (evidence(node=node(cordoned=True, annotations={"gpufleet/hold": ""})), ["cordoned", "held"]),
        (in_maintenance(), ["maintenance"]),
        (in_maintenance(quarantine={"reason": None, "since": 1}), ["quarantined"]),
        (in_maintenance(quarantine={"reason": None, "since": 1}, touched=True), ["quarantined", "maintenance"]),
        (in_maintenance(rejected={"devices": [], "tests": []}, failure="slow"), ["rejected"]),
        (evidence(node=node(taints=[{"key": "gpufleet/unproven", "effect": "NoSchedule"}])), ["gated"]),
        (evidence(host={**evidence().host, "gate": {"opened": None, "test": {"outcome": "pending"}}}), ["gated"]),
    ],
)
def test_a_nodes_state(given, state):
    assert judged(given)["nodes"][0]["state"] == state


@pytest.mark.parametrize(
    ("given", "layout", "replicas"),
    [
        (with_host(evidence(), kubelet={"replicas": 4}), {"whole": 2}, 4),
        (evidence(gpu={"mig_mode": "enabled"}), {"whole": 1, "empty": 1}, None),
        (evidence(gpu={"error": "It is lost. Reboot"}), {"whole": 1}, None),
        (evidence(sliced=True, host=NO_AGENT), {"1g.11gb": 2}, None),
        (evidence(host=NO_AGENT, scrape=NO_AGENT, stored=NO_AGENT), None, None),
    ],
)
def test_a_nodes_layout(given, layout, replicas):
    (row,) = judged(given)["nodes"]
    assert (row["layout"], row["replicas"]) == (layout, replicas)


def test_a_node_that_was_not_read_has_a_row_and_no_state():
    stray = Check("node.pool", "warn", "no pool selects it", node="stray")
    rows = judged(evidence(), observed=[stray])["nodes"]
    assert [(row["node"], row["status"], row["state"]) for row in rows] == [("n1", "pass", []), ("stray", "warn", None)]


def test_the_readings_are_nvmls_or_else_the_exporters_of_the_whole_gpu():
    assert judged(evidence())["readings"][0] == {"node": "n1", "uuid": "GPU-0", "source": "NVML", "values": HEALTH}
    (row,) = judged(evidence(sliced=True, host=NO_AGENT))["readings"]
    assert (row["source"], set(row["values"])) == ("exporter", {"temperature_c", "energy_j"})


def test_the_history_has_the_latest_events_and_counts_the_rest():
    (past,) = history_checks.latest_events([evidence()], history(range(7)))
    assert (past["uuid"], past["earlier"]) == ("GPU-1", 2)
    assert [event["time"] for event in past["events"]] == [f"1970-01-01T00:00:0{n}Z" for n in (6, 5, 4, 3, 2)]


def test_saved_evidence_keeps_the_owners_and_the_history_of_the_nodes_in_scope(tmp_path):
    nodes = [evidence(), evidence(node=node("n2"))]
    past = history_checks.latest_events(nodes, history([0]))
    (tmp_path / "saved.json").write_text(saved.dump(Case("prod", nodes, [], owners={"training": OURS}, history=past)))
    report = from_evidence(tmp_path / "saved.json", tmp_path, only_nodes="n2")
    assert (report["nodes"][0]["owners"], report["history"]) == (OURS, past[1:])


def test_released_evidence_gives_the_rows_and_no_history(tmp_path):
    report = from_evidence(release.GOLDEN / "stored/evidence.json", tmp_path)
    assert report["history"] is None
    assert next(row for row in report["nodes"] if row["node"] == "t4-1") == {
        "pool": "notebooks",
        "node": "t4-1",
        "status": "pass",
        "models": {"Tesla T4": 1},
        "driver": "580.105.08",
        "kernel": "7.3.0-fc-v793",
        "layout": {"whole": 1},
        "replicas": 2,
        "owners": {"plugin": "gpufleet", "exporter": "gpufleet"},
        "state": [],
    }
