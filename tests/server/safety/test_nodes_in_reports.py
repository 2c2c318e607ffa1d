"""No node that has or had GPUs is left out of a report."""

import json

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records.versioned import write_record

from tests.support.simulation import workloads

POOLS = [{"name": "training", "selector": {"rack": "a"}}, {"name": "inference", "selector": {"rack": "b"}}]
# By node: its labels, and its capacity.
NODES = {
    "member": ({"rack": "a"}, {"nvidia.com/gpu": "8"}),
    "other-member": ({"rack": "b"}, {"nvidia.com/gpu": "8"}),
    "left": ({"gpufleet/pool": "training"}, {"nvidia.com/gpu": "8"}),
    "departed": ({"gpufleet/pool": "old"}, {}),
    "joined": ({"rack": "old"}, {}),
    "crashing": ({}, {}),
    "emptied": ({}, {"nvidia.com/gpu": "0"}),
    "lost": ({"nvidia.com/gpu.present": "false"}, {}),
    "discovered": ({"feature.node.kubernetes.io/pci-10de.present": "true"}, {}),
    "on-gke": ({"cloud.google.com/gke-accelerator": "nvidia-l4"}, {}),
    "instinct": ({"amd.com/gpu.family": "AI"}, {}),
    "inferentia": ({"k8s.amazonaws.com/accelerator": "inferentia"}, {}),
    "plain": ({}, {"cpu": "8"}),
}
WITH_GPUS = set(NODES) - {"inferentia", "plain"}


@pytest.fixture
def report(cluster, tmp_path):
    for name, (labels, capacity) in NODES.items():
        cluster.api.create(
            {
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": {"name": name, "labels": labels},
                "status": {"capacity": capacity},
            }
        )
    record = write_record({"name": "prod", "pools": {"old": {"selector": {"rack": "old"}, "owners": {}}}})
    cluster.run().module(
        "manifests", scope="gpufleet.record", prune=False, definitions=workloads.record({"record": record})
    )
    ours = {
        "app.kubernetes.io/managed-by": "gpufleet",
        "app.kubernetes.io/name": "device-plugin",
        "gpufleet/pool": "inference",
    }
    cluster.add_pod(
        "device-plugin-inference", "crashing", gpus=0, owner="DaemonSet", namespace="gpufleet-system", labels=ours
    )
    cluster.add_pod("trainer", "left")

    def run(**settings):
        cluster.settings = {"report_dir": str(tmp_path), "verify_settle": 0, "verify_probe": "none"}
        cluster.run(**settings).module("verify")
        return json.loads((tmp_path / "verify.json").read_text())["checks"]

    return run


def nodes_in(checks):
    return {check["node"] for check in checks} - {None}


# Our pods are listed for each unmarked node, or all at once where those are many.
@pytest.mark.parametrize("other_nodes", [0, 16])
def test_an_audit_has_every_node_that_has_or_had_gpus(cluster, report, other_nodes):
    for number in range(other_nodes):
        cluster.api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": f"plain-{number}"}})
    pools = {check["node"]: check["pool"] for check in report() if check["node"]}
    assert set(pools) == WITH_GPUS
    assert [pools[name] for name in ("crashing", "joined", "instinct", "lost")] == [
        "inference",
        "old",
        "amd-nodes",
        "gpu-nodes",
    ]


def test_a_node_that_no_pool_selects_gets_a_finding(report):
    checks = report(name="prod", pools=POOLS)
    assert nodes_in(checks) == WITH_GPUS
    for node, status, pool, message, remedy in [
        (
            "left",
            "fail",
            "training",
            "selector is rack=a: it was not verified, and jobs/trainer holds a GPU there",
            "the selector's labels",
        ),
        ("departed", "warn", "old", "is no longer in the description", "teardown with gpufleet_only_pools=old"),
        ("emptied", "warn", None, "its capacity of nvidia.com/gpu is 0", "describe a pool"),
    ]:
        (check,) = [check for check in checks if check["node"] == node]
        assert (check["id"], check["status"], check["pool"]) == ("node.pool", status, pool)
        assert message in check["message"]
        assert remedy in check["remedy"]


def test_the_limits_hold_for_such_nodes_also_in_saved_evidence(report, tmp_path):
    report(name="prod", pools=POOLS, verify_save_evidence=True)
    for limit, nodes in [
        ({"only_pools": "training"}, {"member", "left"}),
        ({"only_pools": "old"}, {"departed", "joined"}),
        ({"only_nodes": "member"}, {"member"}),
        ({"only_nodes": "left,emptied"}, {"left", "emptied"}),
    ]:
        assert nodes_in(report(name="prod", pools=POOLS, **limit)) == nodes
        assert nodes_in(report(verify_from_evidence=str(tmp_path / "evidence.json"), **limit)) == nodes
