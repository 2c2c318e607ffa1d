"""What `site` asks of a cluster before it writes. Every server here wants a quota for critical pods, as GKE's do."""

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan.model import pools_from_json
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs import preflight

from tests.support import admission, platforms
from tests.support.platforms import PRIVILEGED, node

OUR_NAMESPACES = {
    ("Namespace", "gpufleet-system"),
    ("Namespace", "gpufleet-monitoring"),
    ("ResourceQuota", "gpufleet-critical-pods"),
}


@pytest.fixture
def platform(tmp_path):
    with platforms.running(tmp_path) as started:
        started.create(node("gpu-1", rack="a"))
        yield started


def privileged(namespace="default", kind="Pod", **more):
    container = {**admission.container(), "securityContext": {"privileged": True}}
    return admission.item(kind, {"containers": [container], **more}, namespace)


def outside(*namespaces):
    return {
        "namespaceSelector": {
            "matchExpressions": [
                {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": list(namespaces)}
            ]
        }
    }


def is_labelled(platform):
    return "gpufleet/pool" in platform.client.node("gpu-1")["metadata"]["labels"]


def test_gke_admits_our_critical_pods_and_teardown_removes_the_quota(platform):
    critical = privileged("gpufleet-system", priorityClassName="system-node-critical")
    platform.create(platforms.namespace("gpufleet-system"))
    assert "insufficient quota to match these scopes" in platform.refusal(critical)
    platform.play()
    assert platform.refusal(critical) == ""
    assert "changed=0" in platform.play()
    assert (
        "ResourceQuota gpufleet-system/gpufleet-critical-pods"
        in platform.module("teardown", check_mode=True)["removed"]
    )


def test_a_policy_for_every_namespace_is_found_before_any_write(platform):
    platform.forbid("pods", f"!{PRIVILEGED}", "no privileged pods", privileged(), **outside("kube-system"))
    before = platform.state()
    for mode in (["--check"], []):
        output = platform.play(*mode, ok=False)
        assert (
            "refuses the pods of DaemonSet gpufleet-system/node-agent-training, DaemonSet"
            " gpufleet-system/device-plugin-training" in output
        )
        assert "no privileged pods. Exempt the namespace gpufleet-system from that policy" in output
    assert platform.state() == before
    platform.play("--check", "--skip-tags=preflight")
    platform.play("--check", "--skip-tags=node_agent,device_plugin,exporter")
    platform.play("--tags=node_pools")
    assert is_labelled(platform)


@pytest.mark.parametrize(
    ("allowed", "scope"),
    [
        (f"!{PRIVILEGED}", outside("gpufleet-system")),
        (f"!{PRIVILEGED} || object.metadata.namespace.startsWith('gpufleet-')", {}),
    ],
    ids=["by-selector", "by-expression"],
)
def test_a_policy_that_exempts_our_namespace_refuses_nothing(platform, allowed, scope):
    platform.forbid("pods", allowed, "no privileged pods", privileged(), **scope)
    output = platform.play("--check")
    assert "gpufleet's pods cannot be dry-run in gpufleet-system before it exists" in output
    assert "In the namespace default they are refused" in output
    platform.play()
    assert is_labelled(platform)


def test_what_only_our_namespace_can_tell_is_found_before_any_node_changes(platform):
    daemon_set = privileged(kind="DaemonSet", hostPID=True)
    allowed = "!object.spec.?template.spec.hostPID.orValue(false) || request.namespace == 'kube-system'"
    platform.forbid("daemonsets", allowed, "it violates PodSecurity, as Kyverno words it", daemon_set)
    before = platform.state()
    output = platform.play(ok=False)
    assert "refuses the pods of DaemonSet gpufleet-system/node-agent-training: " in output
    assert "Exempt the namespace gpufleet-system" in output
    assert "Only gpufleet's namespaces and the fleet" in output
    assert {key for key, _ in platform.state().items() - before.items()} == OUR_NAMESPACES
    assert "Nothing was changed" in platform.play("--check", ok=False)


def test_a_cluster_that_guards_its_nodes_is_found_before_any_write(platform):
    platform.forbid(
        "nodes",
        "!('gpufleet/pool' in object.metadata.labels)",
        "no edits of single nodes",
        node("new", **{"gpufleet/pool": "x"}),
    )
    before = platform.state()
    assert "refuses to change the labels of node gpu-1, as the pool training needs" in platform.play(ok=False)
    assert platform.state() == before


def test_an_aks_pool_with_no_node_is_tried_on_another_node(platform):
    pool = {"name": "new", "marks": None, "aks": {"manage": False}, "nodes": []}
    planned = pools_from_json([pool])
    assert preflight.run(platform.client, [], planned, False, False) == {"untried": [], "warnings": []}
    platform.forbid(
        "nodes",
        "!('gpufleet/pool' in object.metadata.labels)",
        "no edits of single nodes",
        node("new", **{"gpufleet/pool": "x"}),
    )
    with pytest.raises(FleetError, match="labels of node gpu-1, as the pool new needs"):
        preflight.run(platform.client, [], planned, False, False)
    labelled_by_azure = pools_from_json([{**pool, "aks": {"manage": True}}])
    (warning,) = preflight.run(platform.client, [], labelled_by_azure, False, False)["warnings"]
    assert "no edits of single nodes" in warning


def test_openshift_admits_the_privileged_pods_and_those_with_no_fixed_user(platform):
    platform.serve("security.openshift.io", "SecurityContextConstraints", "securitycontextconstraints")
    account = "authorizer.serviceAccount(request.namespace, object.spec.?serviceAccountName.orValue('default'))"
    may_use = (
        f"{account}.group('security.openshift.io').resource('securitycontextconstraints')"
        ".namespace(request.namespace).name('privileged').check('use')"
    )
    restricted = (
        f"!{PRIVILEGED} && !object.spec.?securityContext.runAsUser.hasValue() &&"
        " !object.spec.?securityContext.fsGroup.hasValue()"
    )
    allowed = f"({restricted}) || {may_use}.allowed()"
    platform.forbid("pods", allowed, "unable to validate against any security context constraint", privileged())
    platform.play()
    assert platform.refusal(privileged("gpufleet-system")) == ""
    assert "security context constraint" in platform.refusal(privileged("default"))


def test_compute_instances_under_mixed_are_refused_for_the_operators_plugin_too(platform):
    platform.serve("nvidia.com", "ClusterPolicy", "clusterpolicies")
    platform.create({"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": {"name": "main"}, "spec": {}})
    pool = {"name": "training", "selector": {"rack": "a"}, "mig": {"layout": {"1c.3g.40gb": 3}, "strategy": "mixed"}}
    with pytest.raises(FleetError, match=r"cannot advertise 1c\.3g\.40gb under the strategy mixed"):
        platform.module("fleet_info", pools=[pool], tenants=[])
