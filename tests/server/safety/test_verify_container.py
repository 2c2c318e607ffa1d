"""Which way verify takes into the device plugin's container: through the agent, or through the API server."""

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube import pod_exec
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.client import Client, pod_path
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.read import evidence
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.read.access import Access

ID = "ab" * 32
REVOKED = "Failed to initialize NVML: Unknown Error"
THEIR_PLUGIN = {
    "containers": [{"name": "main", "image": "nvcr.io/nvidia/k8s-device-plugin:v0.17.0"}],
    "volumes": [{"name": "sockets", "hostPath": {"path": "/var/lib/kubelet/device-plugins"}}],
}


@pytest.fixture
def fleet(cluster, monkeypatch):
    """Through the API server nvidia-smi fails, so the evidence shows which way it took."""
    cluster.provision(training=["n1", "n2"])
    execute = pod_exec.run

    def failing(client, pod, command, *more):
        if command[0] == "nvidia-smi":
            return pod_exec.Finished(255, REVOKED.encode(), b"")
        return execute(client, pod, command, *more)

    monkeypatch.setattr(pod_exec, "run", failing)
    return cluster


def read(cluster):
    described = description.parse(cluster.settings)
    reader = evidence.Reader(Client({"kubeconfig": str(cluster.server.kubeconfig)}), described, {}, Access())
    return reader.nodes(dict.fromkeys(["n1", "n2"], described.pools[0]))


def plugin_of(cluster):
    return next(pod for pod in cluster.pods("n1") if pod["metadata"]["name"].startswith("device-plugin"))


def set_container_id(cluster, pod, container_id):
    states = [{**state, "containerID": container_id} for state in pod["status"]["containerStatuses"]]
    cluster.api.patch(f"{pod_path(pod)}/status", {"status": {"containerStatuses": states}})


def let_agent_see_gpus_in(cluster, container):
    machine = cluster.machines["n1"]
    machine.answers["evidence"] = lambda request: {
        **machine._evidence(),
        "plugin_sees_gpus": request["plugin_container"] == container,
    }


@pytest.mark.parametrize(
    ("container_id", "working", "error"),
    [(f"containerd://{ID}", ID, None), (f"containerd://{ID}", "another", REVOKED), (f"cri-o://{ID}", ID, REVOKED)],
    ids=["it works", "it does not", "another runtime"],
)
def test_only_a_good_answer_of_the_agent_spares_the_exec_in_the_plugin(fleet, container_id, working, error):
    set_container_id(fleet, plugin_of(fleet), container_id)
    let_agent_see_gpus_in(fleet, working)
    assert read(fleet)[0].container == {"error": error}


def test_the_agent_is_not_sent_into_anothers_plugin(fleet):
    # Its name sorts before that of ours.
    theirs = fleet.add_pod("plugin", "n1", gpus=0, owner=None, namespace="apps", **THEIR_PLUGIN)
    set_container_id(fleet, theirs, f"containerd://{ID}")
    let_agent_see_gpus_in(fleet, ID)
    assert read(fleet)[0].container == {"error": REVOKED}
