"""Replacing an AKS machine. Azure is the lab's stand-in, and its machines are the simulation's nodes."""

import contextlib
import copy
import itertools
import os
import threading

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.repair import replacement
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.client import Client
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._maintenance.budget import Run
from ansible_collections.gpufleet.cluster.plugins.module_utils._maintenance.turn import Turn
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.work import Work

from lab.azure import pools
from lab.azure.state import Pool
from tests.support import arm
from tests.support.simulation import azure as simulated
from tests.support.simulation.wire import Killed, current_run

SIZE = "Standard_NC48ads_A100_v4"
POOL = {"name": "gpu", "labels": {"team": "vision"}, "aks": {"vm_size": SIZE, "count": 3, "tags": {"cost": "ml"}}}


@pytest.fixture
def azure(cluster, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AZURE_")]:
        monkeypatch.delenv(name)
    with simulated.attached(cluster, tmp_path / "azure", monkeypatch) as started:
        cluster.settings |= {"pools": [POOL], "upgrade_max_unavailable": 9}
        cluster.run().module("fleet_aks", step="pools")
        cluster.run().site()
        started.pool = started.cloud.pools["gpu"]
        started.names = lambda: [machine.name for machine in started.pool.machines]
        started.requests.clear()
        yield started


class Repair:
    """One run's calls for one node."""

    def __init__(self, cluster, name, kill_at=None, **settings):
        self.cluster, self.name, self.run = cluster, name, cluster.run(kill_at=kill_at, **settings)
        self.client = Client({"kubeconfig": str(cluster.kubeconfig)})
        self.fleet = description.parse({key: value for key, value in self.run.settings.items() if value is not None})

    def _call(self, function, *arguments):
        token = current_run.set(self.run)
        try:
            return function(*arguments)
        finally:
            current_run.reset(token)

    def check(self):
        self._call(replacement.check, self.client, self.fleet, self.cluster.node(self.name))

    def begin(self):
        assert self.run.step(self.name, "claimed", reason="repair", timeout=60)["outcome"] == "go"
        assert self.run.step(self.name, "drained", reason="repair")["outcome"] == "go"
        turn = Turn(self.client, Run(**self.run.identity), self.name, self.fleet, Work("repair"), "all", 6, False)
        self._call(replacement.begin, turn, self.cluster.node(self.name))
        return self

    def finish(self):
        return self._call(replacement.finish, self.client, self.fleet, self.name, 20)


def delete_only(cluster, azure, name):
    """Leaves a replacement whose machine is gone, as a lack of quota does."""
    repair = Repair(cluster, name).begin()
    azure.control("quota", "cores", "0")
    with pytest.raises(FleetError, match=f"The machine {name} is gone.* more quota.* Running repair again resumes"):
        repair.finish()
    azure.control("quota", "cores", "4000")
    repair.run.end()


def methods(azure):
    return [request["method"] for request in azure.writes() if request["status"] < 300]


@pytest.mark.parametrize("scale", [{}, {"enableAutoScaling": True, "minCount": 3, "maxCount": 3}])
def test_only_that_machine_is_replaced_and_the_pool_is_as_before(cluster, azure, scale):
    azure.pool.properties |= {"labFutureSetting": "kept", **scale}
    azure.control("publish-image")
    before, (first, old, last) = copy.deepcopy(azure.pool.properties), azure.names()
    cluster.add_pod("train", last)
    new = Repair(cluster, old).begin().finish()
    assert (azure.names(), azure.machines.deleted, azure.machines.drained) == ([first, last, new], [old], [])
    assert (azure.pool.properties, methods(azure)) == (before, ["POST", "PUT"])
    assert "if-match" in azure.writes()[-1]["headers"]

    again = Repair(cluster, old)
    assert (again.finish(), again.run.writes, len(azure.writes())) == (new, [], 2)
    assert not replacement.cancel(cluster.api, old)
    assert replacement.pending(cluster.api)[old]["new_node"] == new
    replacement.forget(cluster.api, old)
    assert replacement.pending(cluster.api) == {}


def make_vm_pool(cluster, azure):
    profile = {"scale": {"manual": [{"size": SIZE, "count": 3}]}}
    for machine in azure.pool.machines:
        azure.machines.destroy(machine)
    sent = {"type": "VirtualMachines", "virtualMachinesProfile": profile, "nodeLabels": {"gpufleet/pool": "gpu"}}
    properties = pools.pool_rules.settle(pools.vm_pools.taken(sent))
    azure.pool = azure.cloud.pools["gpu"] = Pool("gpu", properties, azure.pool.image)
    azure.machines.start(azure.pool, [azure.pool.new_machine() for __ in range(3)])


@pytest.mark.parametrize("prepare", [lambda *__: None, make_vm_pool], ids=["scale set", "names come back"])
def test_a_run_that_is_killed_at_any_write_is_resumed(cluster, azure, prepare):
    prepare(cluster, azure)
    for write in itertools.count(1):
        old, *others = azure.names()
        azure.machines.deleted.clear()
        first = Repair(cluster, old).begin()
        first.run.kill_at = first.run._writes + write
        with contextlib.suppress(Killed):
            first.finish()
        first.run.end()
        cluster.clock.sleep(31)
        new = Repair(cluster, old).finish()
        assert (azure.names(), azure.pool.count, azure.machines.deleted) == ([*others, new], 3, [old]), write
        replacement.forget(cluster.api, old)
        if not first.run.was_killed:
            break
    assert write > 8


def test_a_deletion_that_is_under_way_is_waited_for(cluster, azure):
    old = azure.names()[0]
    repair, asked = Repair(cluster, old).begin(), threading.Event()
    repair.run.kill_at = repair.run._writes + 2
    with pytest.raises(Killed):
        repair.finish()

    def delete(operation):
        asked.wait()
        azure.machines.destroy(azure.pool.machines.pop(0))

    azure.pool.properties["count"] = 2
    pools.begin(azure.cloud, azure.pool, "DeletingMachines", delete)
    resumed = Repair(cluster, old)
    resumed.check()
    asked.set()
    assert (resumed.finish(), methods(azure), azure.pool.count) == (azure.names()[2], ["PUT"], 3)


TURNS = {
    "in step": [0, 1] * 20,
    "one ahead": [0, 0, 0, *[0, 1] * 20],
    "between scaling and claiming": [0] * 6 + [1] * 20,
    "before its scaling": [0] * 5 + [1] * 20,
    "one after the other": [],
}


@pytest.mark.parametrize("turns", TURNS.values(), ids=TURNS)
def test_two_replacements_in_one_pool_each_get_a_node(cluster, azure, turns):
    *old, kept = azure.names()

    def finish(repair):
        new = repair.finish()
        replacement.forget(cluster.api, repair.name)
        return new

    first, second = (Repair(cluster, name).begin() for name in old)
    new = cluster.clock.together(lambda: finish(first), lambda: finish(second), turns=turns)
    assert (azure.names(), azure.pool.count, azure.machines.drained) == ([kept, *sorted(new)], 3, [])


def test_a_replacement_makes_up_for_one_that_was_cut_off(cluster, azure):
    first, second, kept = azure.names()
    delete_only(cluster, azure, first)
    new = [Repair(cluster, second).begin().finish()]
    replacement.forget(cluster.api, second)
    assert azure.pool.count == 3
    new.append(Repair(cluster, first).finish())
    assert azure.names() == [kept, *sorted(new)]


def test_no_capacity_is_resumed_and_no_other_machine_is_deleted_meanwhile(cluster, azure):
    old, other, __ = azure.names()
    azure.machines.has_capacity = False
    waiting = Repair(cluster, other).begin()
    with pytest.raises(FleetError, match=f"The machine {old} is gone.* no capacity.* Running repair again resumes"):
        Repair(cluster, old).begin().finish()
    for step in (waiting.check, waiting.finish):
        with pytest.raises(FleetError, match="Pool gpu: it is Failed"):
            step()
    azure.machines.has_capacity = True
    assert Repair(cluster, old).finish() == azure.names()[2]
    assert (azure.pool.count, azure.pool.state, azure.machines.deleted) == (3, "Succeeded", [old])


def test_a_deletion_that_failed_is_tried_again_and_the_count_comes_back(cluster, azure):
    old = azure.names()[0]
    repair = Repair(cluster, old).begin()
    azure.control("fail-next", "InternalOperationError")
    with pytest.raises(FleetError, match="the operation ended as Failed"):
        repair.finish()
    assert not replacement.cancel(cluster.api, old)
    repair.begin()
    assert (repair.finish(), azure.pool.count) == (azure.names()[2], 3)


def test_a_pool_that_grew_meanwhile_is_not_scaled(cluster, azure):
    old = azure.names()[0]
    delete_only(cluster, azure, old)
    azure.control("scale", "gpu", "4")
    assert Repair(cluster, old).finish() in azure.names()[2:]
    assert (azure.pool.count, methods(azure)) == (4, ["POST"])


def test_a_node_that_joined_before_the_deletion_is_not_the_new_one(cluster, azure):
    repair = Repair(cluster, azure.names()[0]).begin()
    azure.control("scale", "gpu", "4")
    assert (repair.finish(), azure.pool.count) == (azure.names()[3], 4)


SHRINKINGS = {
    "scaled down to 1": lambda azure: azure.control("scale", "gpu", "1"),
    "no more than 2": lambda azure: azure.pool.properties.update(enableAutoScaling=True, minCount=0, maxCount=2),
    "has been deleted": lambda azure: arm.run("aks_node_pool", azure.settings, name="gpu", **DELETION),
}
DELETION = {"state": "absent", "confirm": "gpu", "may_disrupt": True}


@pytest.mark.parametrize(("words", "shrink"), SHRINKINGS.items(), ids=SHRINKINGS)
def test_a_pool_that_someone_made_smaller_gets_no_machine(cluster, azure, words, shrink):
    old = azure.names()[0]
    delete_only(cluster, azure, old)
    shrink(azure)
    with pytest.raises(replacement.NoNewNode, match=f"{old} is gone, and no new one is added: .*{words}"):
        Repair(cluster, old).finish()
    assert ("PUT" in methods(azure), replacement.pending(cluster.api)) == (False, {})


def test_an_upgrade_that_failed_meanwhile_is_not_taken_up(cluster, azure):
    old = azure.names()[0]
    delete_only(cluster, azure, old)
    azure.control("publish-image")
    azure.pool.image, azure.pool.state = azure.cloud.images[-1], "Failed"
    with pytest.raises(FleetError, match="A retry may drain nodes"):
        Repair(cluster, old).finish()
    assert (methods(azure), azure.machines.drained) == (["POST"], [])


def test_a_new_node_counts_only_once_it_is_ready(cluster, azure):
    old = azure.names()[0]
    delete_only(cluster, azure, old)
    azure.control("scale", "gpu", "3")
    new = azure.names()[2]
    cluster.set_ready(new, False)
    with pytest.raises(FleetError, match="no new Ready node after 20 s"):
        Repair(cluster, old).finish()
    cluster.clock.after(7, lambda: cluster.set_ready(new, True))
    assert Repair(cluster, old).finish() == new
    cluster.remove_node(new)
    with pytest.raises(replacement.NoNewNode, match="has left the cluster too"):
        Repair(cluster, old).finish()


def test_a_node_that_was_uncordoned_is_not_deleted_and_its_note_can_go(cluster, azure):
    old = azure.names()[0]
    repair = Repair(cluster, old).begin()
    repair.run.kill_at = repair.run._writes + 2
    with pytest.raises(Killed):
        repair.finish()
    cluster.uncordon(old)
    assert not replacement.cancel(cluster.api, old)
    with pytest.raises(FleetError, match="is no longer cordoned by this repair"):
        Repair(cluster, old).finish()
    assert (azure.writes(), replacement.cancel(cluster.api, old), replacement.pending(cluster.api)) == ([], True, {})


def test_a_machine_that_was_reimaged_meanwhile_is_not_deleted(cluster, azure):
    old = azure.names()[0]
    repair = Repair(cluster, old).begin()
    cluster.remove_node(old)
    azure.machines.start(azure.pool, azure.pool.machines[:1])
    assert (repair.finish(), azure.writes()) == (old, [])


def test_the_note_outlasts_other_runs(cluster, azure):
    old, other, __ = azure.names()
    delete_only(cluster, azure, old)
    before = replacement.pending(cluster.api)
    assert cluster.run().maintain_node(other, reason="firmware")["outcome"] == "done"
    assert replacement.pending(cluster.api) == before != {}


def another_cluster(cluster, azure):
    azure.cloud.cluster["properties"]["nodeResourceGroup"] = "MC_other"


REFUSALS = {
    "is not the AKS cluster lab": another_cluster,
    "Check the subscription": lambda cluster, azure: cluster.settings["aks"].update(cluster="other"),
    "No Azure sign-in method is set": lambda cluster, azure: cluster.settings["aks"].pop("client_secret"),
    "is Updating in Azure": lambda cluster, azure: setattr(azure.pool, "state", "Updating"),
    "it is Failed in Azure": lambda cluster, azure: setattr(azure.pool, "state", "Failed"),
    "has no machine": lambda cluster, azure: azure.pool.machines.pop(0),
    "mode Deallocate": lambda cluster, azure: azure.pool.properties.update(scaleDownMode="Deallocate"),
    "manage: false": lambda cluster, azure: cluster.settings.update(pools=[{"name": "gpu", "aks": {"manage": False}}]),
    "not in an AKS node pool": lambda cluster, azure: cluster.label(azure.names()[0], {"karpenter.sh/nodepool": "gpu"}),
}


@pytest.mark.parametrize(("words", "obstacle"), REFUSALS.items(), ids=REFUSALS)
def test_what_is_refused_before_any_write(cluster, azure, words, obstacle):
    old = azure.names()[0]
    Repair(cluster, old).check()
    obstacle(cluster, azure)
    repair = Repair(cluster, old)
    with pytest.raises(FleetError, match=words):
        repair.check()
    assert (repair.run.writes, azure.writes()) == ([], [])


def test_with_no_description_the_cluster_is_found_from_the_node(cluster, azure, monkeypatch):
    old, settings = azure.names()[0], azure.settings
    with pytest.raises(FleetError, match=r"No Azure sign-in method is set.* in gpufleet_aks"):
        Repair(cluster, old, aks=None, pools=[]).check()
    environment = {
        "AZURE_CLOUD_ENVIRONMENT": settings["endpoint"],
        "AZURE_AUTHORITY_HOST": settings["authority"],
        "AZURE_TENANT_ID": settings["tenant_id"],
        "AZURE_CLIENT_ID": settings["client_id"],
        "AZURE_CLIENT_SECRET": settings["client_secret"],
        "REQUESTS_CA_BUNDLE": settings["ca_cert"],
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    delete_only(cluster, azure, old)
    assert Repair(cluster, old, aks=None, pools=[]).finish() == azure.names()[2]
    another_cluster(cluster, azure)
    with pytest.raises(FleetError, match="No AKS cluster that this identity may read"):
        Repair(cluster, azure.names()[0], aks=None, pools=[]).check()
