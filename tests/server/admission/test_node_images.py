"""Which nodes' driver and OS may be changed, with a real API server and scripted agents."""

import types

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.driver import states
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.client import NODES, Client
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan.model import PoolPlan

from lab.host import api_server
from tests.support import lab

LOADED, NEWER = "580.105.08", "595.91.07"
FLEET = types.SimpleNamespace(upgrade=types.SimpleNamespace(rollback=True))
EKS_KUBELET = "v1.33.5-eks-113cf36"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    lab.require_lab()
    with api_server.running(tmp_path_factory.mktemp("server")) as server:
        yield Client({"kubeconfig": str(server.kubeconfig)})


def node(labels=None, provider="", **info):
    status = {
        "conditions": [{"type": "Ready", "status": "True"}],
        "nodeInfo": {"osImage": "Ubuntu 24.04.3 LTS", **info},
    }
    return {
        "metadata": {"generateName": "gpu-", "labels": labels or {}},
        "spec": {"providerID": provider},
        "status": status,
    }


def state_of(client, described, version, loaded=LOADED, **owners):
    """The node's driver is from packages, as in EKS's images, so that the node itself names no owner."""
    name = client.request("POST", NODES, described)["metadata"]["name"]
    found = {"loaded": loaded, "owner": None, "refusal": None, "needs": {"driver": "another version"}}
    readings = types.SimpleNamespace(client=client, reaches=lambda _: True, ask=lambda *_: found)
    pool = PoolPlan.from_json({"nodes": [name], "owners": owners, "driver": {"version": version}})
    return states.read(readings, FLEET, [pool], upgrade_os=True)[0]


@pytest.mark.parametrize(
    ("owner", "described"),
    [
        ("AKS", node({"kubernetes.azure.com/cluster": "rg"})),
        ("AKS", node({"kubernetes.azure.com/cluster": "rg", "karpenter.sh/nodepool": "gpu"})),
        ("GKE", node({"cloud.google.com/gke-nodepool": "gpu"})),
        ("EKS", node({"eks.amazonaws.com/nodegroup": "gpu"})),
        ("EKS", node({"alpha.eksctl.io/nodegroup-name": "gpu"})),
        ("EKS", node({"eks.amazonaws.com/compute-type": "auto", "karpenter.sh/nodepool": "gpu"})),
        ("EKS", node(provider="aws:///us-east-1a/i-1", kubeletVersion=EKS_KUBELET)),
        ("Karpenter", node({"karpenter.sh/nodepool": "gpu"}, "aws:///us-east-1a/i-1", kubeletVersion=EKS_KUBELET)),
        ("OpenShift", node({"node.openshift.io/os_id": "rhcos"})),
        ("DigitalOcean", node({"doks.digitalocean.com/node-pool": "gpu"})),
        ("Gardener", node({"worker.gardener.cloud/pool": "gpu"})),
        ("Bottlerocket", node(osImage="Bottlerocket OS 1.50.0 (aws-k8s-1.33-nvidia)")),
        ("Talos", node(osImage="Talos (v1.11.5)")),
        ("Flatcar", node(osImage="Flatcar Container Linux by Kinvolk 4230.2.4 (Oklo)")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_node_of_an_image_is_only_verified(client, owner, described):
    same = state_of(client, described, LOADED)
    assert (same.refusal, same.needs, same.upgrade_os) == (None, {}, False)
    assert f"belongs to the node image of {owner}" in state_of(client, described, NEWER).refusal


@pytest.mark.parametrize(
    "described",
    [
        node(),
        node(provider="aws:///us-east-1a/i-1", kubeletVersion="v1.33.5+k3s1"),
        node(
            {"eks.amazonaws.com/compute-type": "hybrid"},
            "eks-hybrid:///us-east-1/prod/mi-1",
            kubeletVersion=EKS_KUBELET,
        ),
    ],
    ids=["own machine", "k3s on EC2", "EKS hybrid node"],
)
def test_a_machine_of_the_users_own_is_changed(client, described):
    state = state_of(client, described, NEWER)
    assert (state.refusal, list(state.needs), state.upgrade_os) == (None, ["driver"], True)


def test_an_own_image_without_a_driver_is_told_where_to_get_one(client):
    state = state_of(client, node({"karpenter.sh/nodepool": "gpu"}), LOADED, loaded=None)
    assert "Build it into the image, or have the GPU Operator install it" in state.refusal


def test_a_pool_can_claim_the_driver_of_its_own_image_and_of_no_other(client):
    karpenter = {"karpenter.sh/nodepool": "gpu"}
    state = state_of(client, node(karpenter), LOADED, loaded=None, driver="gpufleet")
    assert (state.refusal, list(state.needs), state.upgrade_os) == (None, ["driver"], True)
    for described in (
        node(karpenter, osImage="Bottlerocket OS 1.50.0"),
        node({"kubernetes.azure.com/cluster": "rg", **karpenter}),
    ):
        assert "belongs to the node image" in state_of(client, described, NEWER, driver="gpufleet").refusal
