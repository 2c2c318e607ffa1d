"""No node that has or had GPUs is left out of a report."""

import json

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._common import write_record
from ansible_collections.gpufleet.cluster.plugins.modules import verify

from tests.support import admission, platforms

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


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    with platforms.running(folder) as server:
        for name, (labels, capacity) in NODES.items():
            server.create({**platforms.node(name, **labels), "status": {"capacity": capacity}})
        server.create(platforms.namespace("gpufleet-system"))
        record = write_record({"name": "prod", "pools": {"old": {"selector": {"rack": "old"}, "owners": {}}}})
        metadata = {"name": "gpufleet", "namespace": "gpufleet-system"}
        server.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"fleet.json": record}})
        ours = {"app.kubernetes.io/managed-by": "gpufleet", "app.kubernetes.io/name": "device-plugin", "gpufleet/pool": "inference"}
        server.create(admission.item("Pod", admission.spec(nodeName="crashing"), "gpufleet-system", "plugin", {"labels": ours}))
        server.create(admission.item("Pod", admission.spec({admission.GPU: 1}, nodeName="left"), "default", "trainer"))

        def run(**settings):
            settings |= {"report_dir": str(folder), "verify_settle": 0, "verify_probe": "none"}
            verify.work({**server.access, "settings": settings}, False)
            return json.loads((folder / "verify.json").read_text())["checks"]

        run.evidence = str(folder / "evidence.json")
        yield run


def nodes_in(checks):
    return {check["node"] for check in checks} - {None}


def test_an_audit_has_every_node_that_has_or_had_gpus(report):
    pools = {check["node"]: check["pool"] for check in report() if check["node"]}
    assert set(pools) == WITH_GPUS
    assert [pools[name] for name in ("crashing", "joined", "instinct", "lost")] == ["inference", "old", "amd-nodes", "gpu-nodes"]


@pytest.mark.parametrize(
    ("node", "status", "pool", "message", "remedy"),
    [
        ("left", "fail", "training", "selector is rack=a: it was not verified, and default/trainer holds a GPU there", "the selector's labels"),
        ("departed", "warn", "old", "has left the description", "teardown with gpufleet_only_pools=old"),
        ("emptied", "warn", None, "its capacity of nvidia.com/gpu is 0", "describe a pool"),
    ],
)
def test_a_node_that_no_pool_selects_gets_a_finding(report, node, status, pool, message, remedy):
    checks = report(name="prod", pools=POOLS)
    assert nodes_in(checks) == WITH_GPUS
    (check,) = [check for check in checks if check["node"] == node]
    assert (check["id"], check["status"], check["pool"]) == ("node.pool", status, pool)
    assert message in check["message"]
    assert remedy in check["remedy"]


@pytest.mark.parametrize(
    ("limit", "nodes"),
    [
        ({"only_pools": "training"}, {"member", "left"}),
        ({"only_pools": "old"}, {"departed", "joined"}),
        ({"only_nodes": "member"}, {"member"}),
        ({"only_nodes": "left,emptied"}, {"left", "emptied"}),
    ],
)
def test_the_limits_hold_for_such_nodes_also_in_saved_evidence(report, limit, nodes):
    assert nodes_in(report(name="prod", pools=POOLS, **limit)) == nodes
    report(name="prod", pools=POOLS, verify_save_evidence=True)
    assert nodes_in(report(verify_from_evidence=report.evidence, **limit)) == nodes
