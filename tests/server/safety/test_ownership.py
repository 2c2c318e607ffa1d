"""What merely carries our labels is another's, and what we made stays ours."""

import json
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.operator.settings import Settings
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube import agent, apply
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._model import owners
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.kube.objects import is_ours
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan.gpu_operator import Operator

from tests.support import admission
from tests.support.simulation.controllers import PODS, owned_by

DENY = "/apis/networking.k8s.io/v1/namespaces/team/networkpolicies/gpufleet-deny"
PLUGIN = "/apis/apps/v1/namespaces/gpufleet-system/daemonsets/device-plugin-training"
TEAM = "/api/v1/namespaces/team"
STAMP = "gpufleet/object"
LEVEL = "pod-security.kubernetes.io/enforce"


@pytest.fixture
def fleet(cluster):
    cluster.provision(training=["n1"]).run(tenants=[{"name": "team"}]).module("tenants")
    cluster.add_namespace("jobs")
    return cluster


def exported(item, **metadata):
    """As `kubectl get -o yaml` shows it, less what cannot be created."""
    kept = {
        key: value for key, value in item["metadata"].items() if key in ("name", "namespace", "labels", "annotations")
    }
    return {**item, "metadata": {**kept, **metadata}}


def as_released(cluster, path):
    """The release wrote neither the stamp nor the inventory."""
    cluster.api.patch(path, {"metadata": {"annotations": {STAMP: None}}})
    cluster.api.remove("/api/v1/namespaces/gpufleet-system/configmaps/gpufleet-objects")


def restore(cluster, path):
    backup = exported(cluster.api.get(path))
    cluster.api.remove(path)
    cluster.api.create(backup, "velero")


def clear_managers(cluster, path):
    cluster.api.patch(path, {"metadata": {"managedFields": [{}]}})


def test_a_labelled_copy_is_neither_pruned_nor_torn_down(fleet):
    original = fleet.api.get(DENY)
    copies = [
        exported(original, name="copy", namespace="jobs"),
        exported(original, name="bare", annotations={}),
        exported(original, name="with-managers", managedFields=original["metadata"]["managedFields"]),
    ]
    paths = [fleet.api.path_of(fleet.api.create(copy)) for copy in copies]
    assert fleet.run(tenants=[{"name": "team"}]).module("tenants")["pruned"] == []
    fleet.run().teardown()
    assert [bool(fleet.api.get(path)) for path in (DENY, *paths)] == [False, True, True, True]


def test_a_labelled_object_in_the_place_of_a_new_one_is_not_taken_over(fleet):
    fleet.api.create(exported(fleet.api.get(DENY), namespace="jobs"))
    with pytest.raises(FleetError, match="NetworkPolicy jobs/gpufleet-deny exists and belongs to someone else"):
        fleet.run(tenants=[{"name": "team"}, {"name": "jobs"}]).module("tenants")


def made_anew_by_hand(cluster, path):
    cluster.api.patch(path, {"metadata": {"annotations": None}})
    restore(cluster, path)


@pytest.mark.parametrize("event", [as_released, restore, clear_managers, made_anew_by_hand])
def test_our_own_object_is_still_pruned_after(fleet, event):
    event(fleet, DENY)
    assert "NetworkPolicy team/gpufleet-deny" in fleet.run(tenants=[]).module("tenants")["pruned"]


def test_an_object_with_no_proof_left_is_adopted_by_the_command_in_the_error(fleet):
    as_released(fleet, PLUGIN)
    clear_managers(fleet, PLUGIN)
    command = f"kubectl annotate --overwrite --namespace=gpufleet-system daemonset/device-plugin-training {STAMP}=adopt"
    with pytest.raises(FleetError, match=f"{command}$"):
        fleet.run().site()
    fleet.api.patch(PLUGIN, {"metadata": {"annotations": {STAMP: "adopt"}}})
    assert fleet.run().site()["pools"][0]["owners"]["plugin"] == "gpufleet"
    assert fleet.api.get(PLUGIN)["metadata"]["annotations"][STAMP] == "gpufleet-system/device-plugin-training"
    assert fleet.controllers.ended == []


def test_a_pod_with_our_labels_is_a_users(fleet):
    ours = {name: fleet.pod(f"{name}-training-n1")["metadata"]["labels"] for name in ("node-agent", "device-plugin")}
    fleet.add_pod("zz-bare", "n1", gpus=0, owner=None, namespace="gpufleet-system", labels=ours["node-agent"])
    fleet.add_pod("zz-copy", "n1", gpus=0, owner="DaemonSet", namespace="gpufleet-system", labels=ours["node-agent"])
    job = fleet.add_pod("trainer", "n1", labels=ours["device-plugin"])
    assert agent.running(fleet.api)["n1"]["metadata"]["name"] == "node-agent-training-n1"
    found = [pod["metadata"]["name"] for pod in fleet.api.each(PODS) if is_ours(pod)]
    assert found == ["device-plugin-training-n1", "gpu-exporter-training-n1", "node-agent-training-n1"]
    assert owners.part_of(job) is None


def test_what_a_user_applies_with_the_manifests_module_is_no_part_of_the_fleet(cluster):
    cluster.add_namespace("jobs")
    cluster.run().module(
        "manifests", scope="mine", definitions=admission.item("Pod", admission.spec({admission.GPU: 1}))
    )
    assert not is_ours(cluster.pod("case"))
    assert cluster.run().module("manifests", scope="mine", definitions=[], prune_kinds=["v1/Pod"])["pruned"] == [
        "Pod jobs/case"
    ]


def test_a_pod_with_our_labels_puts_no_node_into_a_pool(fleet, tmp_path):
    fleet.api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "cpu"}})
    labels = fleet.pod("device-plugin-training-n1")["metadata"]["labels"]
    fleet.add_pod("debug", "cpu", gpus=0, owner=None, namespace="gpufleet-system", labels=labels)
    fleet.run(report_dir=str(tmp_path), verify_settle=0, verify_probe="none").module("verify")
    assert {check["node"] for check in json.loads((tmp_path / "verify.json").read_text())["checks"]} == {None, "n1"}


@pytest.mark.parametrize("is_applied_by_us", [False, True])
def test_a_config_map_of_the_operator_is_not_ours_by_its_name(cluster, is_applied_by_us):
    cluster.add_namespace("gpu-operator")
    item = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "gpufleet-counters", "namespace": "gpu-operator"},
    }
    if is_applied_by_us:
        cluster.run().module("manifests", scope="gpufleet-operator", definitions=item)
    else:
        cluster.api.create(item)
    spec = {"dcgmExporter": {"config": {"name": "gpufleet-counters"}}}
    operator = Operator(
        {"kind": "ClusterPolicy", "metadata": {"name": "main"}, "spec": spec, "status": {"namespace": "gpu-operator"}}
    )
    described = description.parse({"name": "prod", "pools": [{"name": "gpu", "selector": {"a": "b"}}]})
    found = SimpleNamespace(fleet=described, nodes=[], operated=lambda pool: {"exporter"})
    assert ("dcgmExporter.config.name" in Settings(cluster.api, operator, found).work_out().values) is is_applied_by_us


def marks_of(cluster):
    metadata = cluster.api.get(TEAM)["metadata"]
    return {key: metadata["labels"].get(key) for key in ("cost", "same", "new", LEVEL)}, metadata.get(
        "annotations", {}
    ).get("route")


@pytest.fixture
def shared(cluster):
    metadata = {
        "name": "team",
        "labels": {"cost": "physics", "same": "1", "workload": "web", LEVEL: "baseline"},
        "annotations": {"route": "old"},
    }
    cluster.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    return cluster.provision(training=["n1"])


@pytest.mark.parametrize(
    "keys", [{"labels": {"cost": "ml"}}, {"annotations": {"route": "new"}}, {"workload": "training"}]
)
def test_a_tenant_does_not_overwrite_anothers_value(shared, keys):
    with pytest.raises(
        FleetError, match=r"The namespace team has the \w+ \w+ with another owner's value.*take_over: true"
    ):
        shared.run(tenants=[{"name": "first"}, {"name": "team", **keys}]).module("tenants")
    assert shared.writes == []


TAKING = {
    "name": "team",
    "take_over": True,
    "labels": {"cost": "ml", "same": "1", "new": "1"},
    "annotations": {"route": "new"},
    "pod_security": "privileged",
}
ENDINGS = {
    "teardown": (lambda cluster: cluster.run().teardown(), "1"),
    "it leaves the list": (lambda cluster: cluster.run(tenants=[]).module("tenants"), "1"),
    "its keys go": (lambda cluster: cluster.run(tenants=[{"name": "team"}]).module("tenants"), None),
}


@pytest.mark.parametrize(("end", "added"), ENDINGS.values(), ids=ENDINGS)
def test_what_a_tenant_took_over_is_put_back(shared, end, added):
    assert [shared.run(tenants=[TAKING]).module("tenants")["changed"] for __ in range(2)] == [True, False]
    assert marks_of(shared) == ({"cost": "ml", "same": "1", "new": "1", LEVEL: "privileged"}, "new")
    # The key is ours by now, and the record keeps the first value.
    shared.run(tenants=[{**TAKING, "take_over": False, "labels": {**TAKING["labels"], "cost": "vision"}}]).module(
        "tenants"
    )
    end(shared)
    assert marks_of(shared) == ({"cost": "physics", "same": "1", "new": added, LEVEL: "baseline"}, "old")
    assert not end(shared)["changed"]


def test_a_value_that_its_owner_has_set_since_stays(shared):
    shared.run(tenants=[TAKING]).module("tenants")
    shared.api.patch(TEAM, {"metadata": {"labels": {"cost": "biology"}}})
    shared.run(tenants=[]).module("tenants")
    assert marks_of(shared)[0]["cost"] == "biology"


def test_a_label_that_the_release_set_needs_no_take_over(cluster):
    cluster.provision(training=["n1"])
    apply.send(
        cluster.api, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team", "labels": {"cost": "ml"}}}
    )
    cluster.run(tenants=[{"name": "team", "labels": {"cost": "vision"}}]).module("tenants")
    record = json.loads(cluster.api.get(TEAM)["metadata"]["annotations"]["gpufleet/marks"])
    assert record["labels"] == {"cost": {"value": "vision", "replaced": None}}


def test_the_list_before_deny_follows_owner_references(cluster):
    def create(kind, name, owner=None):
        metadata = (
            {"ownerReferences": owned_by(owner["kind"], owner["metadata"]["name"], owner["metadata"]["uid"])}
            if owner
            else {}
        )
        return cluster.api.create(admission.item(kind, admission.spec(env="all"), name=name, metadata=metadata))

    cluster.provision(training=["n1"]).add_namespace("jobs")
    create("Pod", "renamed", create("ReplicaSet", "train-5d9", create("Deployment", "train")))
    create("Pod", "nightly-1-x", create("Job", "nightly-1", create("CronJob", "nightly")))
    create("Pod", "train-llama-worker-0", {"kind": "PyTorchJob", "metadata": {"name": "train-llama", "uid": "1"}})
    create("Pod", "train-big-x", create("ReplicaSet", "train-big"))
    violators = cluster.run(check_mode=True).module("placement")["violators"]
    assert [" ".join(line.split()[:2]) for line in violators] == [
        "CronJob jobs/nightly",
        "Deployment jobs/train",
        "Pod jobs/train-big-x",
        "Pod jobs/train-llama-worker-0",
    ]
