"""What verify says of a quarantine and of the history, which the real `accept` has written."""

import json

import pytest
import yaml
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube import apply, pod_exec
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._maintenance import cuda_probe, inspection
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records import gpu_history
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records.ledger_record import CONFIG_MAPS
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records.versioned import write_record

from lab.host.system import wait_until
from tests.support import lab

# The scripted agents answer any account.
EXEC_THROUGH_THE_SERVER = pod_exec.run
OF_HISTORY = ("gpu.history", "gpu.swapped")


@pytest.fixture
def fleet(cluster, monkeypatch, tmp_path):
    # No kubelet runs the probe's pod.
    monkeypatch.setattr(cuda_probe, "run", lambda *__: "runs CUDA")
    cluster.settings.update(report_dir=str(tmp_path), verify_settle=0, verify_probe="none")
    return cluster.provision(training=["n1", "n2"])


@pytest.fixture
def forced(fleet):
    """The second GPU of n1 was rejected, and its node is back in service."""
    fleet.machines["n1"].wrong_gpus = {1}
    fleet.run().accept()
    assert of_history(fleet) == [("gpu.history", "pass", None)]
    fleet.run().step("n1", "released", force=True)
    return fleet


def verify(cluster, settings=None, **arguments):
    with open(cluster.run(**settings or {}).module("verify", **arguments)["summary"]["report"]) as file:
        return json.load(file)["checks"]


def of_history(cluster, settings=None, **arguments):
    checks = verify(cluster, settings, **arguments)
    return [(check["id"], check["status"], check["device"]) for check in checks if check["id"] in OF_HISTORY]


def quarantine(cluster, name, reason):
    record = {"reason": "quarantine", "phase": "cordoned", "since": 1, "was_cordoned": True, "touched": True}
    cluster.cordon(name)
    noted = write_record({**record, "quarantine": {"reason": reason, "since": 1}})
    cluster.annotate(name, {"gpufleet/maintenance": noted})


def account(cluster, folder, may_read_history):
    """A kubeconfig of the auditor, with today's role or with one from before it had the history."""
    for item in yaml.safe_load((lab.CHECKOUT / "extensions/auditor.yml").read_text())["items"]:
        if item["kind"] == "ClusterRole" and not may_read_history:
            item["rules"] = [rule for rule in item["rules"] if rule.get("resourceNames") != gpu_history.SHARD_NAMES]
        apply.send(cluster.api, item)
    path = "/api/v1/namespaces/default/serviceaccounts/gpufleet-auditor/token"
    config = json.loads(cluster.kubeconfig.read_text())
    config["users"][0]["user"]["token"] = cluster.api.request("POST", path, {"spec": {}})["status"]["token"]
    (folder / "kubeconfig").write_text(json.dumps(config))

    def may(**request):
        review = {"spec": {"user": "system:serviceaccount:default:gpufleet-auditor", "resourceAttributes": request}}
        answer = cluster.api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
        return answer["status"]["allowed"]

    shard = {"verb": "get", "resource": "configmaps", "name": gpu_history.SHARD_NAMES[0]}
    wait_until(lambda: may(verb="list", resource="nodes") and may(**shard) == may_read_history, "the role")
    return str(folder / "kubeconfig")


def test_a_cluster_with_no_history_has_no_such_check(fleet):
    assert of_history(fleet) == []


def test_a_rejected_gpu_that_was_forced_back_is_named_until_it_passes(forced, tmp_path):
    named = [("gpu.history", "fail", "GPU-n1-1")]
    assert of_history(forced, {"verify_save_evidence": True}) == named
    forced.machines["n1"].wrong_gpus = set()
    forced.run().accept()
    assert of_history(forced) == [("gpu.history", "pass", None)]
    assert of_history(forced, {"verify_from_evidence": str(tmp_path / "evidence.json")}) == named


def test_the_report_has_the_recorded_owners_and_each_gpus_history(forced, tmp_path):
    verify(forced)
    report = json.loads((tmp_path / "verify.json").read_text())
    outcomes = {past["uuid"]: past["events"][0]["outcome"] for past in report["history"]}
    assert (outcomes["GPU-n1-1"], outcomes["GPU-n2-1"]) == ("failed", "passed")
    assert report["nodes"][0]["owners"] == dict.fromkeys(("plugin", "mig", "exporter"), "gpufleet")


def test_gpus_that_trade_nodes_keep_their_own_histories(forced, monkeypatch):
    monkeypatch.setattr(forced.machines["n1"], "_uuid", ["GPU-n1-0", "GPU-n2-1"].__getitem__)
    monkeypatch.setattr(forced.machines["n2"], "_uuid", ["GPU-n2-0", "GPU-n1-1"].__getitem__)
    assert of_history(forced) == [
        ("gpu.swapped", "warn", "GPU-n2-1"),
        ("gpu.history", "fail", "GPU-n1-1"),
        ("gpu.swapped", "warn", "GPU-n1-1"),
    ]


def test_a_damaged_history_is_unknown(forced):
    path = f"{CONFIG_MAPS}/{gpu_history.shard_of('GPU-n1-1')}"
    forced.api.request("PATCH", path, {"binaryData": {gpu_history.KEY: "AAAA"}}, kind="application/merge-patch+json")
    assert of_history(forced) == [("gpu.history", "unknown", None)]


@pytest.mark.parametrize(
    ("may_read_history", "found"),
    [(True, ("gpu.history", "fail", "GPU-n1-1")), (False, ("gpu.history", "skipped", None))],
)
def test_the_auditor_reads_the_history_and_an_older_role_passes_nothing(forced, tmp_path, may_read_history, found):
    assert of_history(forced, kubeconfig=account(forced, tmp_path, may_read_history)) == [found]


def test_the_auditors_role_is_a_remedy_only_for_a_permission_that_it_has(fleet, tmp_path, monkeypatch):
    monkeypatch.setattr(pod_exec, "run", EXEC_THROUGH_THE_SERVER)
    checks = verify(fleet, kubeconfig=account(fleet, tmp_path, may_read_history=False))
    remedies = {check["message"]: check["remedy"] for check in checks if check["id"] == "node.access"}
    [of_exec] = [remedy for message, remedy in remedies.items() if "pods/exec, so NVML" in message]
    assert "is root on the node" in of_exec
    [sent_to_the_role] = [message for message, remedy in remedies.items() if "extensions/auditor.yml" in remedy]
    assert "gpufleet-history" in sent_to_the_role


def test_a_quarantine_excuses_nothing_in_the_checks_that_give_a_node_back(fleet):
    fleet.machines["n1"].remap_failed = True
    quarantine(fleet, "n1", "RMA 4411")
    assert [check["status"] for check in verify(fleet) if check["id"] == "gpu.remapping"] == ["warn", "pass"]
    problems = inspection.await_fitness(
        fleet.api, description.parse(fleet.settings), fleet.node("n1"), 1, False
    ).problems
    assert [(check.id, check.status) for check in problems] == [("gpu.remapping", "fail")]


def test_a_reason_is_no_template(fleet, tmp_path):
    reason = "{{ 6 * 7 }} {% raw %} </script>"
    quarantine(fleet, "n1", reason)
    __, output = fleet.playbook("gpufleet.cluster.verify", agent="disabled", only_nodes="n1", verify_fail_on="warn")
    assert f"Reason: {reason}" in output
    assert reason.replace("<", "\\u003c") in (tmp_path / "verify.html").read_text()
