"""Teardown hurts no job, lifts no one's cordon, and stays off the nodes that another run has."""

import json

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records.versioned import write_record

from lab.host.system import wait_until
from tests.support.simulation.machines import NO_BELONGINGS
from tests.support.simulation.wire import Killed

LEDGER = "/api/v1/namespaces/gpufleet-system/configmaps/gpufleet-maintenance"
CLAIM = "/api/v1/namespaces/jobs/persistentvolumeclaims/gpu-cache-training"
VOLUME = "/api/v1/persistentvolumes/gpufleet-cache.training.jobs"
MOUNT = [{"name": "cache", "persistentVolumeClaim": {"claimName": "gpu-cache-training"}}]
EVERYTHING = {"cache": "/mnt/cache", "holds": ["libcuda1"], "settings": ["/etc/containerd/config.toml"], "layout": True}
SHARING = "nvidia.com/device-plugin.config"
LATER = json.dumps({"format": 2})


def equip(cluster, name, **things):
    """Gives a node things of ours, which its agent removes when it is asked to. Returns what is left."""
    has = {**NO_BELONGINGS, **(things or EVERYTHING)}

    def remove(*keys):
        has.update({key: NO_BELONGINGS[key] for key in keys})
        return {}

    def job(request):
        if request["work"] == "cache":
            return remove("cache")
        return remove("holds", "settings") if request["idle"] else remove("holds")

    cluster.machines[name].answers |= {
        "belongings": lambda __: has,
        "job": job,
        "put back": lambda __: remove("layout"),
    }
    return lambda: {key for key in EVERYTHING if has[key]}


def slots(cluster):
    stored = cluster.api.get(LEDGER)
    return json.loads(stored["data"]["ledger.json"])["slots"] if stored else {}


def our_traces(cluster, name):
    node = cluster.node(name)
    keys = [*node["metadata"]["labels"], *node["metadata"].get("annotations", {})]
    return [key for key in keys if key.startswith(("gpufleet/", "karpenter.sh/", "cluster-autoscaler."))] + list(
        node["spec"].get("taints") or []
    )


@pytest.fixture
def fleet(cluster):
    return cluster.provision(training=["n1"])


@pytest.mark.parametrize(
    ("prepare", "confirm", "left", "why"),
    [
        (lambda fleet: None, "training", set(), ""),
        (lambda fleet: None, "", {"cache", "layout"}, "with training in gpufleet_teardown_confirm"),
        (lambda fleet: fleet.add_pod("job", "n1"), "training", {"settings", "layout"}, "a pod holds a GPU"),
        (lambda fleet: fleet.add_pod("job", "n1", claim=True), "training", {"settings", "layout"}, "a pod holds a GPU"),
        (lambda fleet: fleet.hold("n1"), "training", {"settings", "layout"}, "the annotation gpufleet/hold"),
        (lambda fleet: fleet.set_ready("n1", False), "training", set(EVERYTHING), "the node or its agent is down"),
    ],
    ids=["idle", "not named", "job", "job with a claim", "on hold", "down"],
)
def test_a_node_loses_what_check_mode_says_and_a_second_run_writes_nothing(fleet, prepare, confirm, left, why):
    has = equip(fleet, "n1")
    prepare(fleet)
    predicted = fleet.run(check_mode=True, teardown_confirm=confirm).teardown()
    assert fleet.writes == []
    done = fleet.run(teardown_confirm=confirm).teardown()
    assert (has(), done["removed"], done["kept"]) == (left, predicted["removed"], predicted["kept"])
    assert why in " ".join(done["kept"])
    assert (fleet.is_cordoned("n1"), slots(fleet), "job" in dict(fleet.controllers.ended)) == (False, {}, False)
    assert bool(fleet.api.get("/api/v1/namespaces/gpufleet-system")) == bool(left)
    again = fleet.run(teardown_confirm=confirm)
    assert (again.teardown()["changed"], again.writes) == (False, [])


def test_a_node_that_joined_after_the_last_run_and_is_down_is_not_forgotten(fleet):
    fleet.add_node("n2", "training")
    has = equip(fleet, "n2")
    fleet.set_ready("n2", False)
    assert "on n2, since the node or its agent is down" in " ".join(
        fleet.run(teardown_confirm="training").teardown()["kept"]
    )
    fleet.set_ready("n2", True)
    assert (fleet.run(teardown_confirm="training").teardown()["kept"], has()) == ([], set())


def test_a_node_is_changed_under_a_cordon_and_a_slot(fleet):
    equip(fleet, "n1")
    seen = []
    fleet.wire.before_write.append(
        lambda write: write.method == "EXEC" and seen.append((fleet.is_cordoned("n1"), list(slots(fleet))))
    )
    fleet.run(teardown_confirm="training").teardown()
    assert seen == [(True, ["n1"])] * 3
    assert (fleet.is_cordoned("n1"), our_traces(fleet, "n1")) == (False, [])


def test_a_job_that_lands_just_before_the_cordon_keeps_its_layout(fleet):
    has = equip(fleet, "n1")

    def land(write):
        is_cordon = write.path.endswith("/nodes/n1") and write.body.get("spec", {}).get("unschedulable")
        if (is_cordon or write.method == "EXEC") and not fleet.pod("late"):
            fleet.add_pod("late", "n1", claim=True)

    fleet.wire.before_write.append(land)
    fleet.run(teardown_confirm="training").teardown()
    assert (has(), fleet.is_cordoned("n1")) == ({"settings", "layout"}, False)


def cordon_again_after_a_dead_run(fleet):
    dead = fleet.run()
    dead.step("n1", "claimed")
    dead.step("n1", "drained")
    dead.kill()
    fleet.clock.sleep(40)
    fleet.uncordon("n1")
    fleet.cordon("n1")


def fail_a_maintenance(fleet):
    def fail(node):
        raise FleetError("the firmware did not take")

    run = fleet.run()
    run.maintain(["n1"], tasks=fail)
    run.end()


@pytest.mark.parametrize(
    "prepare", [lambda fleet: fleet.cordon("n1"), cordon_again_after_a_dead_run, fail_a_maintenance]
)
def test_anothers_cordon_stays_and_so_does_a_failed_nodes(fleet, prepare):
    has = equip(fleet, "n1")
    prepare(fleet)
    fleet.run(teardown_confirm="training").teardown()
    assert (has(), fleet.is_cordoned("n1"), our_traces(fleet, "n1")) == (set(), True, [])


@pytest.mark.parametrize("confirm", ["training", ""])
def test_the_next_run_lifts_the_cordon_of_one_that_was_killed(fleet, confirm):
    has = equip(fleet, "n1", layout=True)
    run = fleet.run(teardown_confirm="training")
    fleet.wire.before_write.append(lambda write: write.method == "EXEC" and write.run is run and run.kill())
    with pytest.raises(Killed):
        run.teardown()
    assert fleet.is_cordoned("n1")
    fleet.run(teardown_confirm=confirm).teardown()
    assert (has(), fleet.is_cordoned("n1"), our_traces(fleet, "n1")) == (set() if confirm else {"layout"}, False, [])


@pytest.mark.parametrize("is_anothers", [False, True])
def test_a_cordon_that_the_release_noted_for_the_operator_is_lifted_only_if_it_is_ours(fleet, is_anothers):
    fleet.cordon("n1", "kubectl-cordon" if is_anothers else "gpufleet")
    fleet.annotate("n1", {"gpufleet/operator": write_record({"cordoned": True})})
    fleet.run().teardown()
    assert (fleet.is_cordoned("n1"), our_traces(fleet, "n1")) == (is_anothers, [])


@pytest.fixture
def operated(fleet):
    """With a GPU Operator, whose plugin has a configuration of ours on n1, and on a node that has left its pool."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": "nvidia.com", "scope": "Cluster", "names": {"kind": "ClusterPolicy", "plural": "clusterpolicies"}}
    spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "clusterpolicies.nvidia.com"},
        "spec": spec,
    }
    fleet.api.create(definition)
    wait_until(lambda: fleet.api.resource("nvidia.com/v1", "ClusterPolicy"), "the definition")
    fleet.api.create({"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": {"name": "main"}, "spec": {}})
    fleet.add_node("left")
    for name in ("n1", "left"):
        fleet.label(name, {SHARING: "ours"})
        fleet.annotate(name, {"gpufleet/operator": write_record({"replaced": {SHARING: "theirs"}})})
    yield fleet
    fleet.api.delete(fleet.api.path_of(definition))
    wait_until(lambda: not fleet.api.get("/apis/nvidia.com/v1"), "the definition to go")


@pytest.mark.parametrize(
    ("prepare", "sharing", "cordoned"),
    [
        (lambda fleet: None, "theirs", False),
        (lambda fleet: fleet.cordon("n1"), "theirs", True),
        (lambda fleet: fleet.add_pod("job", "n1", claim=True), "ours", False),
        (lambda fleet: fleet.hold("n1"), "ours", False),
    ],
    ids=["idle", "another's cordon", "job with a claim", "on hold"],
)
def test_the_operators_labels_go_back_under_the_same_cordon_and_slot(operated, prepare, sharing, cordoned):
    prepare(operated)
    seen = {}

    def watch(write):
        name = write.path.rpartition("/")[2]
        if write.method == "PATCH" and SHARING in write.body.get("metadata", {}).get("labels", {}):
            seen[name] = (operated.is_cordoned(name), name in slots(operated))

    operated.wire.before_write.append(watch)
    operated.run().teardown()
    found = {
        name: (operated.node(name)["metadata"]["labels"][SHARING], operated.is_cordoned(name))
        for name in ("n1", "left")
    }
    assert found == {"n1": (sharing, cordoned), "left": ("theirs", False)}
    assert set(seen.values()) == {(True, True)}


@pytest.mark.parametrize("when", ["before", "while teardown plans"])
def test_a_node_that_a_live_run_has_is_refused_before_any_write(fleet, when):
    def claim(__=None):
        fleet.run().step("n1", "claimed")
        return NO_BELONGINGS

    if when == "before":
        claim()
    else:
        fleet.machines["n1"].answers["belongings"] = claim
    run = fleet.run()
    with pytest.raises(FleetError, match="A run is maintaining n1"):
        run.teardown()
    assert run.writes == []


def test_one_pool_goes_while_another_is_maintained(fleet):
    fleet.provision(inference=["n2"])
    fleet.run().step("n2", "claimed")
    fleet.run(only_pools="training").teardown()
    assert (our_traces(fleet, "n1"), list(slots(fleet)), bool(fleet.pod("device-plugin-inference-n2"))) == (
        [],
        ["n2"],
        True,
    )


def test_labels_stay_for_a_daemon_set_that_selects_them_by_affinity(fleet):
    def affinity(kind, **term):
        return {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{kind: [term]}]}}
        }

    fleet.add_daemon_set("server", {}, affinity=affinity("matchExpressions", key="gpufleet/pool", operator="Exists"))
    # As the real controller makes it: with the node's name in place of the template's affinity.
    made = fleet.pod("server-n1")
    fleet.api.remove("/api/v1/namespaces/jobs/pods/server-n1")
    metadata = {key: made["metadata"][key] for key in ("name", "namespace", "labels", "ownerReferences")}
    spec = {**made["spec"], "affinity": affinity("matchFields", key="metadata.name", operator="In", values=["n1"])}
    fleet.api.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    kept = fleet.run().teardown()["kept"]
    assert ("jobs/server-n1 would be stopped" in " ".join(kept), bool(fleet.pod("server-n1"))) == (True, True)


def add_claim(fleet, path="/mnt/cache"):
    """As the role nvme_cache makes it."""
    fleet.add_namespace("jobs")
    labels, shared = {"gpufleet/pool": "training"}, {"accessModes": ["ReadWriteMany"]}
    terms = [{"matchExpressions": [{"key": "rack", "operator": "In", "values": ["training"]}]}]
    names = {
        "claim": {"namespace": "jobs", "name": "gpu-cache-training"},
        "volume": {"name": "gpufleet-cache.training.jobs"},
    }
    volume = {
        "capacity": {"storage": "1Gi"},
        "claimRef": names["claim"],
        "hostPath": {"path": f"{path}/namespaces/jobs"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": terms}},
    }
    claim = {"volumeName": names["volume"]["name"], "resources": {"requests": {"storage": "1Gi"}}}
    items = [
        {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {**names["volume"], "labels": labels},
            "spec": volume | shared,
        },
        {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {**names["claim"], "labels": labels},
            "spec": claim | shared,
        },
    ]
    fleet.run().module("manifests", scope="gpufleet.nvme-cache", definitions=items, prune=False)


def deleted(fleet):
    return [write.path for write in fleet.writes if write.method == "DELETE" and write.path in (CLAIM, VOLUME)]


def test_the_claim_of_a_renamed_pool_stays_until_its_pod_has_ended(fleet):
    has = equip(fleet, "n1", cache="/mnt/cache")
    add_claim(fleet)
    fleet.add_pod("job", "n1", volumes=MOUNT)
    fleet.settings["pools"][0]["name"] = "renamed"
    fleet.run(only_pools="training").teardown()
    fleet.run().site()
    for __ in range(2):
        kept = fleet.run(only_pools="training").teardown()["kept"]
        assert deleted(fleet) == []
    assert (
        "Kept the PersistentVolumeClaim jobs/gpu-cache-training, since jobs/job uses it. To remove it, run teardown"
        " again after that." in kept
    )
    predicted = fleet.run(only_pools="training", check_mode=True).teardown()
    assert predicted["kept"] == kept
    assert [warning.replace("Will keep", "Kept") for warning in predicted["warnings"] if "Will keep" in warning] == kept
    fleet.run(only_pools="renamed", teardown_confirm="renamed").teardown()
    assert has() == {"cache"}
    fleet.end_pod("job")
    assert (fleet.run(only_pools="training").teardown()["kept"], deleted(fleet)) == ([], [CLAIM, VOLUME])


@pytest.mark.parametrize(
    ("node", "phase", "stays"), [("n1", "Running", True), (None, "Pending", True), ("n1", "Succeeded", False)]
)
def test_only_an_unfinished_pod_keeps_a_claim(fleet, node, phase, stays):
    add_claim(fleet)
    fleet.add_pod("copy", node, gpus=0, volumes=MOUNT)
    fleet.api.patch("/api/v1/namespaces/jobs/pods/copy/status", {"status": {"phase": phase}})
    fleet.run(teardown_confirm="training").teardown()
    assert deleted(fleet) == ([] if stays else [CLAIM, VOLUME])


@pytest.mark.parametrize("case", ["the pod starts after the plan", "the claim is no longer ours"])
def test_site_deletes_no_volume_under_a_pod(fleet, case):
    add_claim(fleet, "/mnt/old")
    fleet.settings["pools"][0]["cache"] = {"path": "/mnt/cache", "namespaces": ["jobs"]}

    no_change = {"changed": False, "mounted": True, "disks": [], "formatted": [], "erased": [], "refused": {}}

    def start_pod(__=None):
        fleet.add_pod("job", "n1", volumes=MOUNT)
        return no_change

    if case == "the pod starts after the plan":
        fleet.machines["n1"].answers["cache plan"] = start_pod
    else:
        fleet.machines["n1"].answers["cache plan"] = no_change
        fleet.api.patch(CLAIM, {"metadata": {"labels": None, "annotations": None}})
        start_pod()
    run = fleet.run()
    with pytest.raises(FleetError, match="jobs/job uses it"):
        run.module("fleet_cache", pools=run.module("fleet_info")["pools"])
    assert deleted(fleet) == []


def later_ledger(fleet):
    metadata = {"name": "gpufleet-maintenance", "namespace": "gpufleet-system"}
    fleet.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"ledger.json": LATER}})


def later_cache(fleet):
    item = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "nvme-cache-training", "namespace": "gpufleet-system"},
    }
    fleet.run().module(
        "manifests", scope="gpufleet.nvme-cache", definitions=[{**item, "data": {"cache.json": LATER}}], prune=False
    )


def later_namespace(fleet):
    fleet.api.patch("/api/v1/namespaces/gpufleet-system", {"metadata": {"annotations": {"gpufleet/replaced": LATER}}})


@pytest.mark.parametrize(
    "store",
    [
        "marks",
        "setup",
        "maintenance",
        "driver",
        "previous-image",
        "operator",
        later_ledger,
        later_cache,
        later_namespace,
    ],
)
def test_a_later_format_is_refused_before_the_first_write(fleet, store):
    if callable(store):
        store(fleet)
    else:
        fleet.annotate("n1", {f"gpufleet/{store}": LATER})
    fleet.settings["pools"][0]["labels"] = {"team": "vision"}
    for playbook in ("teardown", "site", "upgrade"):
        run = fleet.run()
        with pytest.raises(FleetError, match="has format 2, which this release cannot read"):
            getattr(run, playbook)()
        assert run.writes == []


def test_so_is_one_on_a_nodes_disk_and_a_damaged_record(fleet):
    fleet.machines["n1"].answers["belongings"] = {
        "failure": "/var/lib/gpufleet/cache.json has format 2",
        "later_format": True,
    }
    with pytest.raises(FleetError, match=r"On n1, /var/lib/gpufleet/cache\.json has format 2"):
        fleet.run().teardown()
    fleet.machines["n1"].answers.clear()
    fleet.annotate("n1", {"gpufleet/marks": "{"})
    with pytest.raises(FleetError, match="gpufleet/marks of node n1 is damaged"):
        fleet.run().teardown()
    assert fleet.writes == []
