"""Whose a cordon is, what it protects a node from, and what giving the node back leaves."""

import json

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.operator import driver
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records import maintenance_record
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records.operator_record import RECORD
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan import gpu_operator

AUTOSCALER = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
KARPENTER = "karpenter.sh/do-not-disrupt"
AKS_REASON = "kubernetes.azure.com/azure-cluster-autoscaler-scale-down-disabled-reason"
PAUSED = "gpufleet/paused"


def write(cluster, patch_for):
    """To the node as a list has it, which is how the AKS gate and teardown come by theirs."""
    (node,) = cluster.api.each("/api/v1/nodes")
    cluster.api.update_node(node, patch_for)


def we_cordon(cluster):
    write(cluster, lambda node: maintenance_record.cordon(node, "firmware"))


def the_release_cordons(cluster):
    stored = {
        "format": 1,
        "reason": "firmware",
        "phase": "cordoned",
        "touched": False,
        "since": 0,
        "was_cordoned": cluster.is_cordoned("n1"),
    }
    write(
        cluster,
        lambda __: {
            "metadata": {"annotations": {"gpufleet/maintenance": json.dumps(stored)}},
            "spec": {"unschedulable": True},
        },
    )


def they_cordon(cluster):
    cluster.cordon("n1")


def they_uncordon(cluster):
    cluster.uncordon("n1")


def they_apply_a_cordon(cluster):
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}, "spec": {"unschedulable": True}}
    cluster.api.request(
        "PATCH", "/api/v1/nodes/n1", node, kind="application/apply-patch+yaml", fieldManager="repair-operator"
    )


def managers_are_erased(cluster):
    cluster.patch_node("n1", {"metadata": {"managedFields": [{}]}})


def a_teardown_leaves_our_cordon(cluster):
    write(cluster, lambda __: {"spec": {"unschedulable": True}})


HISTORIES = [
    ([we_cordon], False),
    ([we_cordon, we_cordon], False),
    ([they_cordon, we_cordon], True),
    ([we_cordon, they_uncordon], False),
    ([we_cordon, they_uncordon, we_cordon], False),
    ([we_cordon, they_uncordon, they_cordon], True),
    ([we_cordon, they_uncordon, they_cordon, we_cordon], True),
    ([we_cordon, they_uncordon, they_cordon, we_cordon, they_uncordon, we_cordon], False),
    ([they_cordon, we_cordon, they_uncordon], False),
    ([they_cordon, we_cordon, they_uncordon, we_cordon], False),
    ([we_cordon, they_apply_a_cordon], True),
    ([we_cordon, managers_are_erased], False),
    ([they_cordon, we_cordon, managers_are_erased], True),
    ([a_teardown_leaves_our_cordon, we_cordon], True),
    ([the_release_cordons], False),
    ([the_release_cordons, we_cordon], False),
    ([they_cordon, the_release_cordons, we_cordon], True),
    ([they_cordon, the_release_cordons, they_uncordon, we_cordon], False),
    ([the_release_cordons, they_uncordon, they_cordon], True),
]


@pytest.mark.parametrize(
    ("history", "stays"), HISTORIES, ids=["-".join(step.__name__ for step in history) for history, __ in HISTORIES]
)
def test_only_our_own_cordon_is_lifted(cluster, history, stays):
    cluster.add_node("n1")
    for step in history:
        step(cluster)
    write(cluster, maintenance_record.lift)
    assert (cluster.is_cordoned("n1"), cluster.node("n1")["metadata"].get("annotations", {})) == (stays, {})


def test_a_resumed_run_leaves_the_cordon_that_someone_set_for_a_repair(cluster):
    cluster.provision(training=["n1"])
    dead = cluster.run()
    dead.step("n1", "claimed", reason="firmware")
    dead.step("n1", "drained", reason="firmware")
    dead.kill()
    cluster.uncordon("n1")
    cluster.cordon("n1")
    assert cluster.run().maintain(reason="firmware")["n1"]["outcome"] == "done"
    assert (cluster.is_cordoned("n1"), cluster.record("n1")) == (True, {})


def annotations(cluster):
    present = cluster.node("n1")["metadata"].get("annotations", {})
    return {key: present[key] for key in (AUTOSCALER, KARPENTER) if key in present}


@pytest.mark.parametrize(
    ("before", "meanwhile", "after"),
    [
        ({}, {}, {}),
        ({AUTOSCALER: "true"}, {}, {AUTOSCALER: "true"}),
        ({AUTOSCALER: "false", KARPENTER: ""}, {}, {AUTOSCALER: "false", KARPENTER: ""}),
        ({}, {KARPENTER: "false"}, {KARPENTER: "false"}),
        ({KARPENTER: "true"}, {KARPENTER: None}, {}),
        ({KARPENTER: "false"}, {KARPENTER: None}, {}),
        ({}, {AUTOSCALER: "true", AKS_REASON: "upgrade"}, {AUTOSCALER: "true"}),
    ],
)
@pytest.mark.parametrize("resumed", [False, True])
def test_autoscalers_leave_a_cordoned_node_and_others_values_come_back(cluster, before, meanwhile, after, resumed):
    cluster.add_node("n1")
    cluster.annotate("n1", before)
    we_cordon(cluster)
    assert annotations(cluster) == {AUTOSCALER: "true", KARPENTER: "true"}
    cluster.annotate("n1", meanwhile)
    if resumed:
        we_cordon(cluster)
        assert annotations(cluster) == {AUTOSCALER: "true", KARPENTER: "true"}
    write(cluster, maintenance_record.lift)
    assert annotations(cluster) == after


def test_a_cordon_of_the_release_is_protected_when_it_is_resumed(cluster):
    cluster.add_node("n1")
    the_release_cordons(cluster)
    we_cordon(cluster)
    assert annotations(cluster) == {AUTOSCALER: "true", KARPENTER: "true"}
    assert maintenance_record.cordon(cluster.node("n1"), "firmware") is None


@pytest.mark.parametrize(
    ("value", "manager"), [(None, "gpufleet"), ("no-driver", "gpufleet"), ("true", "kubectl-label")]
)
@pytest.mark.parametrize(
    "end",
    [maintenance_record.lift, lambda node: maintenance_record.advance(node, paused=False)],
    ids=["given back", "resumed"],
)
def test_only_our_own_pause_is_removed(cluster, value, manager, end):
    cluster.add_node("n1")
    cluster.patch_node("n1", {"metadata": {"labels": {PAUSED: value}}}, manager)
    we_cordon(cluster)
    write(cluster, lambda node: maintenance_record.advance(node, paused=True))
    assert cluster.node("n1")["metadata"]["labels"][PAUSED] == (value or "true")
    write(cluster, end)
    assert cluster.node("n1")["metadata"]["labels"].get(PAUSED) == value


def test_the_plugin_starts_on_a_node_whose_maintenance_installed_its_driver(cluster):
    cluster.provision(training=["n1"])
    cluster.patch_node("n1", {"metadata": {"labels": {PAUSED: "no-driver"}}}, "gpufleet")
    assert cluster.run().maintain()["n1"]["outcome"] == "done"
    assert PAUSED not in cluster.node("n1")["metadata"]["labels"]
    assert cluster.pod("device-plugin-training-n1")


@pytest.mark.parametrize(
    "history", [[they_uncordon], [they_uncordon, they_cordon]], ids=["uncordoned", "cordoned again"]
)
def test_the_operator_is_not_let_go_on_a_node_where_a_job_may_have_landed(cluster, history):
    cluster.add_node("n1", labels={gpu_operator.SKIP: "true"})
    cluster.annotate("n1", {RECORD: '{"format": 1, "held": true}'})
    we_cordon(cluster)
    write(cluster, lambda node: maintenance_record.advance(node, phase="changing"))
    for step in history:
        step(cluster)
    operator = gpu_operator.Operator({"kind": "ClusterPolicy", "metadata": {"name": "policy"}, "spec": {}})
    with pytest.raises(FleetError, match="Someone has uncordoned n1"):
        driver.upgrade(cluster.api, operator, "n1", seconds=1)
    assert gpu_operator.SKIP in cluster.node("n1")["metadata"]["labels"]
