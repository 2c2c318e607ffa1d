import json

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.pools.teardown import impact_of_unmarking
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._model import consent
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.consent import Kept
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.kube import impact
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.kube.objects import selects_node
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records import pod_security
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records.versioned import write_record
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.teardown import Member
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.teardown import (
    agents,
    namespaces,
    node_plan,
    object_plan,
)

from tests.support.evidence import node, pod

HAS = {
    "cache": "/mnt/cache",
    "holds": ["libcuda1"],
    "settings": ["/etc/containerd/config.toml"],
    "layout": True,
    "layout_obstacle": None,
}
TITLES = {
    "cache": "the cache at /mnt/cache",
    "holds": "the package holds (libcuda1)",
    "settings": "the runtime's settings (/etc/containerd/config.toml)",
    "layout": "the MIG layout",
}
OURS = {"app.kubernetes.io/managed-by": "gpufleet"}


def allowed(value, pools=("training", "inference"), fleet="prod"):
    found = consent.read(description.parse({"teardown_confirm": value}).teardown_confirm, fleet, pools)
    return sorted(found.pools), found.volume


def member(is_confirmed, cache_claims=()):
    return Member(node(), "a", is_confirmed, None, None, cache_claims)


def item(kind, name, namespace="gpufleet-system", labels=None, **metadata):
    return {
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace, "uid": name, "labels": labels or {}, **metadata},
    }


@pytest.mark.parametrize(
    "value",
    [
        ["training", "prometheus"],
        "training,prometheus",
        " training, prometheus,\n",
        ["training,gpufleet-monitoring/prometheus"],
    ],
)
def test_names_come_as_a_list_or_as_a_surveys_string(value):
    assert allowed(value) == (["training"], True)


@pytest.mark.parametrize("value", [None, "", [], "prod"])
def test_no_name_and_the_fleets_name_allow_nothing(value):
    assert allowed(value) == ([], False)


@pytest.mark.parametrize(
    ("value", "hint"),
    [
        ("training,inferense", "Did you mean inference"),
        (True, "Choose from: inference, prometheus, training"),
        ("*", "Choose"),
    ],
)
def test_an_unknown_name_is_refused(value, hint):
    with pytest.raises(FleetError, match=f"there is no pool or volume .* {hint}"):
        allowed(value)


def test_a_pool_called_prometheus_does_not_take_the_volume_with_it():
    assert allowed("prometheus", ["prometheus"]) == (["prometheus"], False)
    assert allowed(consent.read([], "prod", ["prometheus"]).volume_name, ["prometheus"]) == ([], True)


def test_nodes_share_a_sentence_that_says_what_would_remove_the_thing():
    kept = [
        *(Kept("the layout", "a", name, "a") for name in ("n3", "n2", "n1")),
        Kept("the settings", "a", "n4", obstacle="it is busy."),
    ]
    assert consent.sentences(kept, 2) == [
        "Kept the layout on n1, n2 and 1 more. To remove it, run teardown again with a in gpufleet_teardown_confirm.",
        "Kept the settings on n4, since it is busy. To remove it, run teardown again after that.",
    ]
    assert "n1, n2, n3." in consent.sentences(kept)[0]


@pytest.mark.parametrize(
    ("named", "pods", "changes", "going"),
    [
        (True, [pod("web", None)], {}, ["cache", "holds", "settings", "layout"]),
        (False, [], {}, ["holds", "settings"]),
        (True, [pod("job")], {}, ["cache", "holds"]),
        (True, [pod("claimant", None, resourceClaims=[{"name": "gpu"}])], {}, ["cache", "holds"]),
        (True, [], {"layout_obstacle": "a process uses GPU 0"}, ["cache", "holds", "settings"]),
        (
            True,
            [pod("copy", None, volumes=[{"persistentVolumeClaim": {"claimName": "gpu-cache-a"}}])],
            {},
            ["holds", "settings", "layout"],
        ),
        (
            True,
            [pod("copy", None, volumes=[{"hostPath": {"path": "/mnt/cache/models"}}])],
            {},
            ["holds", "settings", "layout"],
        ),
        (
            True,
            [pod("other", None, volumes=[{"hostPath": {"path": "/mnt/cache2"}}, {"emptyDir": {}}])],
            {},
            ["cache", "holds", "settings", "layout"],
        ),
    ],
)
def test_a_node_loses_only_what_is_allowed_and_unused(named, pods, changes, going):
    plan = node_plan.decide(member(named, ["ml/gpu-cache-a"]), {**HAS, **changes}, pods)
    assert [belonging.title for belonging in plan.going] == [TITLES[key] for key in going]
    assert len(plan.kept) == 4 - len(going)


def test_only_a_kept_cache_holds_the_pools_claims_back():
    plan = node_plan.decide(member(False), HAS, [pod("job")])
    assert [(kept.what, kept.name, kept.includes_cache) for kept in plan.kept] == [
        (TITLES["cache"], "a", True),
        (TITLES["settings"], None, False),
        (TITLES["layout"], "a", False),
    ]


def test_a_node_with_nothing_of_ours_keeps_nothing():
    assert node_plan.decide(member(False), dict.fromkeys(HAS), [pod("job")]) == node_plan.Plan()


def test_marks_stay_where_their_removal_would_end_a_job():
    def marked(**taints):
        record = write_record({"pool": "a", "labels": {"gpufleet/pool": None}, "taints": taints})
        return node(
            labels={"gpufleet/pool": "a"},
            annotations={"gpufleet/marks": record},
            taints=[{"key": "t", "value": "ours", "effect": "NoExecute"}],
        )

    spec = {"nodeSelector": {"gpufleet/pool": "a"}, "tolerations": [{"key": "t", "value": "ours"}]}
    daemon = pod("daemon", **spec)
    daemon["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "controller": True}]
    pods = [daemon, pod("job", **spec), pod("tolerant", tolerations=[{"operator": "Exists"}]), pod("web", None)]
    assert impact.names(impact_of_unmarking(marked(**{"t:NoExecute": None}), pods, {}).ended) == ["ml/daemon"]
    assert impact.names(impact_of_unmarking(marked(**{"t:NoExecute": "theirs"}), pods, {}).ended) == [
        "ml/daemon",
        "ml/job",
    ]


def test_a_confined_agent_runs_on_its_nodes_whatever_their_labels_and_starts_no_new_one():
    agent = item(
        "DaemonSet", "node-agent-a", labels={**OURS, "app.kubernetes.io/name": "node-agent", "gpufleet/pool": "a"}
    )
    container = {"env": [{"name": "WISH", "value": '{"starts_new_nodes": true}'}]}
    agent["spec"] = {"template": {"spec": {"nodeSelector": {"gpufleet/pool": "a"}, "containers": [container]}}}
    confined = agents.confine(agent, ["n2", "n1"])
    spec = confined["spec"]["template"]["spec"]
    assert [selects_node(spec, node(name)) for name in ("n1", "n2", "n3")] == [True, True, False]
    assert (agents.pools_by_node([confined]), agents.pools_by_node([agent])) == ({"n1": "a", "n2": "a"}, {})
    assert json.loads(spec["containers"][0]["env"][0]["value"]) == {"starts_new_nodes": False}


def test_only_what_serves_a_kept_thing_stays():
    cache = {"gpufleet/scope": "gpufleet.nvme-cache", "gpufleet/pool": "a"}
    items = [
        *(
            item("DaemonSet", f"agent-{pool}", labels={"app.kubernetes.io/name": "node-agent", "gpufleet/pool": pool})
            for pool in "ab"
        ),
        item("PersistentVolumeClaim", "claim", labels=cache),
        item("ConfigMap", "for-new-nodes", labels=cache),
        item("PersistentVolumeClaim", "prometheus", "gpufleet-monitoring"),
        item("Service", "service", "gpufleet-monitoring"),
        item("ConfigMap", "gpufleet"),
        item("ResourceQuota", "critical", labels={"gpufleet/scope": "gpufleet.record"}),
    ]

    def staying(*kept):
        return [entry["metadata"]["name"] for entry in items if object_plan.stays(entry, *kept)]

    assert staying(["a"], ["a"], False, True) == ["agent-a", "claim", "gpufleet", "critical"]
    assert staying(["a"], [], True, True) == ["agent-a", "prometheus", "gpufleet", "critical"]
    assert staying([], [], True, True) == ["prometheus", "gpufleet"]
    assert staying([], [], False, False) == []


def test_a_namespace_holds_anothers_object_even_where_its_owner_is_elsewhere():
    content = [
        item("ServiceAccount", "default"),
        item("Deployment", "grafana", labels=OURS),
        item("Pod", "ending", labels=OURS, ownerReferences=[{"uid": "gone"}]),
        item("Endpoints", "prometheus", labels=OURS),
        item("Deployment", "theirs"),
        item("ReplicaSet", "theirs-1", ownerReferences=[{"uid": "theirs"}]),
        item("Secret", "synced", ownerReferences=[{"uid": "cluster-wide"}]),
        item("Endpoints", "by-hand"),
        item("ConfigMap", "from-their-playbook", labels={**OURS, "gpufleet/scope": "mine"}),
    ]
    found = object_plan.strangers(content, ["Deployment gpufleet-system/grafana"])
    assert [title.partition("/")[2] for title in found] == ["theirs", "synced", "by-hand", "from-their-playbook"]


class Cluster:
    """It has our monitoring namespace, with one object of a kind that only its group's second version serves."""

    def __init__(self, down=None):
        self.down = down

    def get(self, path):
        return item("Namespace", "gpufleet-monitoring", None, OURS) if path.endswith("monitoring") else None

    def request(self, method, path):
        versions = [{"groupVersion": "example.com/v1"}, {"groupVersion": "example.com/v1alpha1"}]
        return {"groups": [{"versions": versions, "preferredVersion": versions[0]}]}

    def resources(self, version):
        if version == self.down:
            raise FleetError("service unavailable.")
        return [{"kind": "Note" if "alpha" in version else "Book", "namespaced": True, "verbs": ["list", "delete"]}]

    def all_of(self, version, kind, namespace):
        return [item(kind, "theirs", namespace)] if kind == "Note" else []


@pytest.mark.parametrize(
    ("down", "reason"),
    [
        (None, "it holds Note gpufleet-monitoring/theirs"),
        ("example.com/v1alpha1", "its contents cannot all be listed: service unavailable"),
    ],
)
def test_a_namespace_stays_for_a_kind_of_any_version_and_for_an_api_that_is_down(down, reason):
    removable, outcome = namespaces.release(Cluster(down), [], [], check_mode=True)
    assert (removable, outcome.warnings) == ([], [f"The namespace gpufleet-monitoring stays, since {reason}."])


def test_the_pod_security_level_that_ours_replaces_is_recorded_over_later_runs():
    def at(level, name="gpufleet-system"):
        return item("Namespace", name, None, {pod_security.LEVEL: level} if level else {})

    ours = at("privileged")
    first = pod_security.noting(ours, at("baseline"))
    assert (pod_security.replaced(first), pod_security.noting(ours, first)) == ("baseline", first)
    assert [pod_security.noting(ours, at(level)) for level in (None, "privileged")] == [ours, ours]
    assert pod_security.replaced(pod_security.noting(at("baseline", "tenant"), at("restricted", "tenant"))) is None
