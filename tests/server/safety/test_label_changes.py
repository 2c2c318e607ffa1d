"""A DaemonSet deletes its pod from a node that it no longer selects.

So a label can end a job, as a NoExecute taint can.
"""

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.kube import impact

from tests.support.simulation.controllers import owned_by

VISION = {"team": "vision"}


def pools(**training):
    return [{"name": "training", "selector": {"rack": "training"}, **training}]


def labels(cluster, node="n1"):
    return cluster.node(node)["metadata"]["labels"]


def marks_of(run):
    return [result for name, result in run.results if name == "node_pool"]


def said_by_upgrade(cluster, **settings):
    run = cluster.run(**settings)
    run.upgrade()
    return [line for name, result in run.results if name == "fleet_marks" for line in result["lines"]]


@pytest.fixture
def served(cluster):
    """A GPU DaemonSet selects the pool's label. The second node has no pod of it."""
    cluster.settings["pools"] = pools(labels=VISION)
    cluster.add_node("n1", "training", labels={"serves": "yes"})
    cluster.add_node("n2", "training")
    cluster.run().site()
    cluster.add_daemon_set("server", {**VISION, "serves": "yes"})
    return cluster


@pytest.mark.parametrize("wanted", [{"team": "speech", "floor": "2"}, {"floor": "2"}], ids=["changed", "removed"])
def test_a_label_waits_for_an_upgrade_that_may_evict(served, wanted):
    served.add_pod("trainer", "n1", nodeSelector=VISION)
    served.settings["pools"] = pools(labels=wanted)
    run = served.run()
    run.site()
    assert served.controllers.ended == []
    assert [(labels(served, node).get("team"), labels(served, node)["floor"]) for node in ("n1", "n2")] == [
        ("vision", "2"),
        (wanted.get("team"), "2"),
    ]
    (result,) = marks_of(run)
    assert (result["deferred_labels"], result["stranded_pods"]) == (
        {"n1": ["team"]},
        ["jobs/server-n1", "jobs/trainer"],
    )
    assert (
        "Pool training: changing the label team on n1 would stop jobs/server-n1, so it waits for the upgrade playbook."
        in run.warnings
    )

    (line,) = said_by_upgrade(served)
    assert line.startswith(
        "n1 skipped changing the label team: that would stop the GPU job jobs/server-n1. Set gpufleet_upgrade_evict"
    )
    served.writes.clear()
    predicted = said_by_upgrade(served, upgrade_evict=True, check_mode=True)
    assert (served.writes, served.controllers.ended) == ([], [])
    assert (
        said_by_upgrade(served, upgrade_evict=True) == predicted == ["n1: changing the label team stops jobs/server-n1"]
    )
    assert (labels(served).get("team"), [name for name, __ in served.controllers.ended]) == (
        wanted.get("team"),
        ["server-n1"],
    )
    again = served.run()
    again.site()
    assert (again.changed, "deferred_labels" in served.record("n1", "gpufleet/marks")) == (False, False)


def test_the_affinity_of_a_daemon_set_is_read_from_its_template(cluster):
    def affinity(kind, key, value):
        terms = [{kind: [{"key": key, "operator": "In", "values": [value]}]}]
        return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}

    cluster.add_node("n1", "training")
    cluster.run(pools=pools(labels=VISION)).site()
    cluster.add_daemon_set("server", {}, affinity=affinity("matchExpressions", "team", "vision"))
    # The real controller puts the node's name in place of the affinity.
    made = cluster.pod("server-n1")
    cluster.api.remove("/api/v1/namespaces/jobs/pods/server-n1")
    spec = {**made["spec"], "affinity": affinity("matchFields", "metadata.name", "n1")}
    metadata = {key: made["metadata"][key] for key in ("name", "namespace", "labels", "ownerReferences")}
    cluster.api.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    cluster.run().module("node_pool", name="training", selector={"rack": "training"}, labels={"team": "speech"})
    assert labels(cluster)["team"] == "vision"


def test_a_node_that_leaves_the_selector_keeps_its_marks_until_upgrade(served):
    served.label("n1", {"rack": None})
    served.controllers.ended.clear()
    run = served.run()
    run.site()
    assert (served.controllers.ended, labels(served)["team"]) == ([], "vision")
    assert marks_of(run)[0]["deferred_removals"] == ["n1"]
    assert "that would stop the GPU job jobs/server-n1" in said_by_upgrade(served)[0]
    assert said_by_upgrade(served, upgrade_evict=True, only_nodes="n2") == []
    assert said_by_upgrade(served, upgrade_evict=True) == [
        "n1: removing the labels and taints of its former pool stops jobs/server-n1"
    ]
    assert (served.pod("server-n1"), {"team", "gpufleet/pool"} & set(labels(served))) == (None, set())


def test_a_node_that_moves_to_a_pool_with_the_same_label_never_lacks_it(served):
    served.settings["pools"] += [{"name": "spare", "selector": {"rack": "spare"}, "labels": VISION}]
    served.label("n1", {"rack": "spare"})
    served.controllers.ended.clear()
    run = served.run()
    run.site()
    assert (served.controllers.ended, labels(served)["gpufleet/pool"]) == ([], "spare")
    assert [warning for result in marks_of(run) for warning in result["warnings"]] == []


def test_state_absent_ends_a_pod_only_with_evict(served):
    served.run().module("node_pool", name="training", state="absent")
    assert (served.controllers.ended, "team" in labels(served, "n2")) == ([], False)
    served.run().module("node_pool", name="training", state="absent", evict=True)
    assert served.pod("server-n1") is None


def test_upgrade_honours_a_hold_a_budget_and_a_process_on_a_gpu(cluster):
    cluster.settings["pools"] = pools(labels=VISION)
    for name in ("n1", "n2", "n3", "n4"):
        cluster.add_node(name, "training")
    cluster.run().site()
    cluster.add_daemon_set("logs", VISION, gpus=0)
    cluster.add_disruption_budget("logs", {"app": "logs"}, allowed=1)
    cluster.hold("n1")
    cluster.machines["n2"].start_process(pod_uid=cluster.pod("logs-n2")["metadata"]["uid"])
    cluster.add_pod("trainer", "n3")
    lines = said_by_upgrade(cluster, pools=pools())
    assert [line.partition(": ")[2].partition(". ")[0] for line in lines] == [
        "it has the annotation gpufleet/hold",
        "that would stop the GPU job jobs/logs-n2",
        "changing the label team stops jobs/logs-n3",
        "the disruption budget jobs/logs does not allow stopping jobs/logs-n4",
    ]
    assert [name for name, __ in cluster.controllers.ended] == ["logs-n3"]


def test_a_noexecute_taint_that_comes_back_waits_too(cluster):
    ours, theirs = ({"key": "use", "value": value, "effect": "NoExecute"} for value in ("ours", "theirs"))
    cluster.add_node("n1", "training", taints=[theirs])
    cluster.run(pools=pools(taints=[ours], take_over=True)).site()
    cluster.add_pod("trainer", "n1", tolerations=[ours])
    cluster.settings["pools"] = pools()
    cluster.run().site()
    assert (cluster.controllers.ended, ours in cluster.node("n1")["spec"]["taints"]) == ([], True)
    assert cluster.run(upgrade_evict=True).upgrade()["n1"]["outcome"] == "done"
    assert (cluster.pod("trainer"), theirs in cluster.node("n1")["spec"]["taints"]) == (None, True)


def test_half_of_a_change_ends_no_pod_either():
    def daemon(name, *terms):
        required = {
            "nodeSelectorTerms": [
                {"matchExpressions": [{"key": key, "operator": "In", "values": [value]} for key, value in term.items()]}
                for term in terms
            ]
        }
        spec = {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}}
        return {
            "metadata": {"name": name, "namespace": "jobs", "ownerReferences": owned_by("DaemonSet", name, name)},
            "spec": spec,
        }

    old, new = (dict.fromkeys("abc", value) for value in ("old", "new"))
    before, after = ({"metadata": {"name": "n1", "labels": values}, "spec": {}} for values in (old, new))
    pods = [daemon("old-only", {"a": "old"}), daemon("either", {"a": "old", "b": "old"}, {"a": "new", "b": "new"})]
    assert impact.ending_labels(before, after, pods, {}) == {"a", "b"}


def test_the_playbook_changes_the_label_and_limits_a_new_resource(served):
    tenants = [{"name": "vision", "quota": {"nvidia.com/gpu": 2}}]
    served.run(tenants=tenants).module("tenants")
    served.api.patch("/api/v1/nodes/n2/status", {"status": {"capacity": {"nvidia.com/mig-1g.10gb": "7"}}}, "kubelet")
    settings = {"pools": pools(labels={"team": "speech"}, owners={"exporter": "external"}), "tenants": tenants}
    status, output = served.playbook(
        "gpufleet.cluster.upgrade", "--skip-tags=verify", agent="disabled", upgrade_evict=True, **settings
    )
    assert (status, labels(served)["team"]) == (0, "speech"), output
    assert "n1: changing the label team stops jobs/server-n1" in output
    assert (
        served.api.get("/api/v1/namespaces/vision/resourcequotas/gpufleet")["spec"]["hard"][
            "requests.nvidia.com/mig-1g.10gb"
        ]
        == "0"
    )
