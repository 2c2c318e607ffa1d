"""Azure puts a pool's new labels on its running nodes.

Azure is the lab's stand-in, and its machines are the simulation's nodes.
"""

import pytest

from lab.azure import operations
from lab.azure.server import running
from lab.azure.state import NODE_RESOURCE_GROUP
from tests.support import arm

IN_AZURE = {
    "kubernetes.azure.com/agentpool": "gpu",
    "kubernetes.azure.com/cluster": NODE_RESOURCE_GROUP,
    "gpufleet/pool": "gpu",
}


def pools(**labels):
    return [{"name": "gpu", "labels": labels, "aks": {"vm_size": "Standard_NC48ads_A100_v4", "count": 1}}]


def sent_labels(azure):
    return [request["body"]["properties"]["nodeLabels"] for request in azure.requests if request["method"] == "PUT"]


@pytest.fixture
def azure(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(operations, "LEAST_SECONDS", 0)
    with running(tmp_path / "azure") as started:
        # Nothing here carries a label from Azure to the node, so it has from the start the one that the test adds.
        cluster.add_node("n0", labels={**IN_AZURE, "team": "vision", "floor": "2"})
        cluster.settings |= {"aks": arm.sign_in(started.settings), "pools": pools(team="vision")}
        cluster.run().module("fleet_aks", step="pools")
        started.requests.clear()
        yield started


@pytest.mark.parametrize("gpus", [1, 0], ids=["a GPU pod", "another pod"])
def test_a_label_that_a_daemon_set_selects_waits_and_the_others_are_set(cluster, azure, gpus):
    cluster.add_daemon_set("server", {"team": "vision"}, gpus=gpus, tolerations=[{"operator": "Exists"}])
    run = cluster.run(pools=pools(team="speech", floor="2"))
    run.module("fleet_aks", step="pools")
    assert sent_labels(azure) == [{"team": "vision", "floor": "2", "gpufleet/pool": "gpu"}]
    assert "Pool gpu: setting its new labels and taints will stop jobs/server-n0." in run.warnings
    assert [warning for warning in run.warnings if "are Ready" in warning] == []
    assert run.module("fleet_aks", step="plan")["lines"] == ["gpu: change the label team from vision to speech"]
