"""What stands between `upgrade` and Azure's own drain.

Azure is the lab's stand-in, and its machines are the simulation's nodes.
"""

import json

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError

from lab.azure import operations
from lab.azure.server import running
from lab.azure.state import NODE_RESOURCE_GROUP, Datacenter
from tests.support import arm

POOL = {
    "name": "gpu",
    "aks": {"vm_size": "Standard_NC48ads_A100_v4", "count": 2, "node_image": "latest", "max_unavailable": 1},
}
OTHER_POOL = {"name": "metal", "selector": {"rack": "metal"}}
NAMES = ["n0", "n1"]
LEDGER = "/api/v1/namespaces/gpufleet-system/configmaps/gpufleet-maintenance"


class Machines(Datacenter):
    """A reimage changes a node's image label, and nothing else."""

    def __init__(self, cluster):
        self.cluster = cluster
        # At each of Azure's drains: the nodes that were cordoned, and the pool's taints.
        self.drains = []
        self.after_reimage = lambda name: None

    def start(self, pool, machines):
        for machine in machines:
            name, image = f"n{machine.index}", {"kubernetes.azure.com/node-image-version": machine.image.version}
            if self.cluster.node(name):
                self.cluster.label(name, image)
                self.after_reimage(name)
                continue
            azure = {"kubernetes.azure.com/agentpool": pool.name, "kubernetes.azure.com/cluster": NODE_RESOURCE_GROUP}
            self.cluster.add_node(name, labels={**azure, **image, "gpufleet/pool": "gpu"})

    def drain(self, pool, machine, operation):
        self.drains.append((cordoned(self.cluster), pool.properties.get("nodeTaints") or []))


@pytest.fixture
def azure(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(operations, "LEAST_SECONDS", 0)
    with running(tmp_path / "azure") as started:
        started.machines = started.cloud.datacenter = Machines(cluster)
        cluster.add_node("m1", "metal", labels={"kubernetes.azure.com/cluster": NODE_RESOURCE_GROUP})
        cluster.settings |= {"aks": arm.sign_in(started.settings), "pools": [POOL, OTHER_POOL]}
        cluster.run().module("fleet_aks", step="pools")
        cluster.run().site()
        started.control("publish-image")
        started.requests.clear()
        yield started


def cordoned(cluster):
    return [name for name in NAMES if cluster.node(name) and cluster.is_cordoned(name)]


def writes(azure):
    return [request["method"] for request in azure.requests if request["method"] != "GET"]


def upgrade(run):
    return run.module("fleet_aks", step="upgrade", pool="gpu", started=run.identity["started"])["upgrade"]


def fail_a_node(cluster):
    run = cluster.run(upgrade_max_unavailable=9)
    run.step("m1", "claimed")
    run.step("m1", "failed", failure="the firmware is bad")


def maintain(cluster, name):
    run = cluster.run()
    run.step(name, "claimed", reason="node image")
    run.step(name, "drained", reason="node image")
    return run


def lose_an_agent(cluster):
    path = "/api/v1/namespaces/gpufleet-system/pods/node-agent-gpu-n1/status"
    cluster.api.patch(path, {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}, "kubelet")


OBSTACLES = {
    "a job": (lambda cluster: cluster.add_pod("train", "n1"), "skipped: Azure would evict jobs/train"),
    "a job with a claim": (
        lambda cluster: cluster.add_pod("train", "n1", claim=True),
        "skipped: Azure would evict jobs/train",
    ),
    "a job that asks for no GPU": (
        lambda cluster: cluster.add_pod("train", "n1", gpus=0, process=True),
        "skipped: Azure would evict jobs/train",
    ),
    "an agent that is down": (lose_an_agent, "skipped: Azure would evict"),
    "a hold": (lambda cluster: cluster.hold("n1"), "skipped: n1 is on hold"),
    "a cordon": (lambda cluster: cluster.cordon("n1"), "skipped: someone has cordoned n1"),
    "a failure in another run": (fail_a_node, "stopped: the roll-out stopped, since m1 failed"),
}


@pytest.mark.parametrize(("obstacle", "line"), OBSTACLES.values(), ids=OBSTACLES)
def test_azure_is_not_asked_and_check_mode_agrees(cluster, azure, obstacle, line):
    check, run = cluster.run(check_mode=True), cluster.run()
    obstacle(cluster)
    before = cordoned(cluster)
    result = upgrade(run)
    assert result["line"].startswith(f"gpu {line}")
    assert (upgrade(check), check.writes) == (result, [])
    assert (writes(azure), cordoned(cluster), run.changed) == ([], before, False)


def test_a_users_maintenance_of_the_same_name_keeps_its_cordon(cluster, azure):
    maintain(cluster, "n1").kill()
    cluster.clock.sleep(31)
    assert upgrade(cluster.run())["line"] == "gpu skipped: n1 is in maintenance"
    assert (writes(azure), cordoned(cluster)) == ([], ["n1"])


def cordon_anew(cluster):
    cluster.uncordon("n0")
    cluster.cordon("n0")


INTERRUPTIONS = {
    "a failure in another run": (fail_a_node, "stopped: the roll-out stopped, since m1 failed", []),
    "a hold": (lambda cluster: cluster.hold("n0"), "skipped: n0 is on hold", []),
    "a cordon in place of ours": (cordon_anew, "skipped: someone has cordoned n0", ["n0"]),
}


@pytest.mark.parametrize(("event", "line", "stay_cordoned"), INTERRUPTIONS.values(), ids=INTERRUPTIONS)
def test_what_ends_the_wait_for_a_job(cluster, azure, event, line, stay_cordoned):
    cluster.add_pod("train", "n1")
    cluster.clock.after(7, lambda: event(cluster))
    cluster.clock.after(12, lambda: cluster.end_pod("train"))
    assert upgrade(cluster.run(upgrade_wait_for_jobs="1m"))["line"].startswith(f"gpu {line}")
    assert (writes(azure), cordoned(cluster), bool(cluster.pod("train"))) == ([], stay_cordoned, True)


@pytest.mark.parametrize(("evict", "closed"), [(False, True), (True, False)])
def test_the_pool_is_closed_while_azure_drains_unless_its_pods_may_move(cluster, azure, evict, closed):
    cluster.add_pod("train", "n1")
    cluster.clock.after(7, lambda: cluster.end_pod("train"))
    assert upgrade(cluster.run(upgrade_wait_for_jobs="1m", upgrade_evict=evict))["outcome"] == "done"
    nodes, taints = azure.machines.drains[0]
    assert (nodes, "gpufleet/upgrading=true:NoSchedule" in taints) == (NAMES if closed else [], closed)
    assert (cordoned(cluster), json.loads(cluster.api.get(LEDGER)["data"]["ledger.json"])["slots"]) == ([], {})


def test_the_pool_waits_for_the_slot_of_another_run(cluster, azure):
    other = maintain(cluster, "m1")
    assert upgrade(cluster.run())["line"] == "gpu skipped: the maintenance budget of 1 is used up by m1"
    assert writes(azure) == []
    cluster.clock.after(5, lambda: other.step("m1", "released", reason="node image"))
    assert upgrade(cluster.run(upgrade_evict=True))["outcome"] == "done"


def test_a_run_that_lost_its_slot_neither_asks_azure_nor_lifts_the_cordons(cluster, azure):
    cluster.add_pod("train", "n1")

    def take_over():
        ledger = {
            "format": 1,
            "slots": {"the pool gpu": {"run": "theirs", "expires": cluster.clock.now() + 30}},
            "done": {},
            "halt": None,
        }
        cluster.api.patch(LEDGER, {"data": {"ledger.json": json.dumps(ledger)}})
        cluster.end_pod("train")

    cluster.clock.after(7, take_over)
    with pytest.raises(FleetError, match="Another run has taken over the pool gpu"):
        upgrade(cluster.run(upgrade_wait_for_jobs="1m"))
    assert (writes(azure), cordoned(cluster)) == ([], NAMES)
    assert json.loads(cluster.api.get(LEDGER)["data"]["ledger.json"])["halt"] is None


def test_a_failure_in_azure_stops_other_runs_and_not_the_retry(cluster, azure):
    other = cluster.run()
    azure.control("fail-next", "NodesNotReady")
    with pytest.raises(FleetError, match="the operation ended as Failed"):
        upgrade(cluster.run(upgrade_evict=True))
    assert other.step("m1", "claimed")["msg"] == "the roll-out stopped, since the pool gpu failed"
    assert upgrade(cluster.run(upgrade_evict=True))["outcome"] == "done"


@pytest.mark.parametrize(("vanishes", "outcome", "others"), [(False, "failed", "stopped"), (True, "done", "go")])
def test_a_new_node_that_is_sick_stops_other_runs_unless_it_vanishes(cluster, azure, vanishes, outcome, others):
    other = cluster.run()
    azure.machines.after_reimage = lambda name: name == "n1" and cluster.raise_xid(name)
    if vanishes:
        cluster.clock.after(3, lambda: cluster.remove_node("n1"))
    assert upgrade(cluster.run(upgrade_evict=True))["outcome"] == outcome
    assert other.step("m1", "claimed")["outcome"] == others
