"""A quota ends no pod, and can keep one from coming back. A resource that it does not name has no limit."""

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.tenancy import checks
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.client import Client
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.kube import quota

GPU, SMALL, LARGE = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb", "nvidia.com/mig-3g.40gb"
QUOTA = "/api/v1/namespaces/vision/resourcequotas/gpufleet"


def tenants(limits):
    return [{"name": "vision", "quota": limits, "network": "open"}]


def hard(cluster):
    return {key.removeprefix("requests."): limit for key, limit in cluster.api.get(QUOTA)["spec"]["hard"].items()}


def site(cluster, limits, **settings):
    return cluster.run(tenants=tenants(limits), **settings).module("tenants")


def count_use(cluster, used):
    """As the quota controller does."""
    limits = cluster.api.get(QUOTA)["spec"]["hard"]
    cluster.api.patch(
        f"{QUOTA}/status",
        {"status": {"hard": limits, "used": {**dict.fromkeys(limits, "0"), f"requests.{GPU}": str(used)}}},
    )


@pytest.fixture
def servers(cluster):
    """Three, in a namespace that is no tenant yet."""
    cluster.provision(training=["n1", "n2"])
    for number, node in enumerate(("n1", "n1", "n2")):
        cluster.add_pod(f"server-{number}", node, owner="ReplicaSet", namespace="vision")
    return cluster


@pytest.mark.parametrize("earlier", [None, 8], ids=["adopted", "lowered"])
def test_site_lowers_a_quota_only_as_far_as_its_use(servers, earlier):
    if earlier:
        site(servers, {GPU: earlier})
    (warning,) = site(servers, {GPU: 1})["warnings"]
    assert hard(servers) == {GPU: "3"}
    assert warning.startswith(
        f"Tenant vision: 3 requests.{GPU} are in use, and the description allows 1. Its quota is held at 3"
    )
    assert not site(servers, {GPU: 1})["changed"]
    for name in ("server-0", "server-1"):
        servers.end_pod(name)
    assert (site(servers, {GPU: 1})["warnings"], hard(servers)) == ([], {GPU: "1"})


def test_a_confirmed_quota_is_lowered_with_a_warning_and_is_not_raised_again(servers):
    for confirmed in (True, False):
        (warning,) = site(servers, {GPU: 1}, quota_confirm=confirmed)["warnings"]
        assert warning.endswith("Its quota is 1, so a pod that stops cannot start again.")
        assert hard(servers) == {GPU: "1"}


def test_verify_warns_of_a_held_quota_and_fails_it_once_it_can_be_lowered(servers):
    def judged():
        fleet = description.parse({**servers.settings, "tenants": tenants({GPU: 1})})
        client = Client({"kubeconfig": str(servers.kubeconfig)})
        (check,) = checks._namespaces(client, fleet, list(client.each("/api/v1/nodes")), {})
        return check

    site(servers, {GPU: 1})
    held = judged()
    assert (held.status, held.message) == (
        "warn",
        f"vision: its quota is held above the description: 3 requests.{GPU} are in use, and the description allows 1",
    )
    assert "gpufleet_quota_confirm" in held.remedy
    servers.end_pod("server-0")
    assert judged().status == "fail"


def test_a_device_class_in_use_is_not_closed(cluster):
    if not cluster.api.resource("resource.k8s.io/v1", "ResourceClaim"):
        pytest.skip("this API server has no resource claims")
    cluster.provision(training=["n1"]).add_pod("trainer", "n1", claim=True, namespace="vision")
    common = {"apiVersion": "resource.k8s.io/v1"}
    cluster.api.create({**common, "kind": "DeviceClass", "metadata": {"name": "gpu.nvidia.com"}, "spec": {}})
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com", "count": 2}}]}}
    cluster.api.create(
        {**common, "kind": "ResourceClaim", "metadata": {"name": "trainer", "namespace": "vision"}, "spec": spec}
    )
    site(cluster, {GPU: 4})
    assert hard(cluster) == {GPU: "4", "gpu.nvidia.com.deviceclass.resource.k8s.io/devices": "2"}


@pytest.mark.parametrize(("limit", "outcome", "left"), [(1, "skipped", 3), (3, "done", 0)])
def test_upgrade_evicts_only_what_the_quota_lets_back(servers, limit, outcome, left):
    site(servers, {GPU: 3})
    servers.api.patch(QUOTA, {"spec": {"hard": {f"requests.{GPU}": str(limit)}}})
    count_use(servers, 3)
    servers.settings["pools"][0]["taints"] = ["reserved=yes:NoExecute"]
    outcomes = servers.run(upgrade_evict=True).upgrade()
    assert sum(pod["metadata"]["namespace"] == "vision" for pod in servers.pods()) == left
    assert {result["outcome"] for result in outcomes.values()} == {outcome}
    assert (f"the quota vision/gpufleet allows 1 requests.{GPU}, and 3 are in use" in outcomes["n1"]["msg"]) == bool(
        left
    )


def pod(limits, **spec):
    containers = [{"resources": {"requests": limits, "limits": limits}}]
    return {"metadata": {"name": "server", "namespace": "vision"}, "spec": {"containers": containers, **spec}}


HIGH = {"scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]}}
SIDECAR = {"restartPolicy": "Always", "resources": {"requests": {"cpu": "600m"}}}


@pytest.mark.parametrize(
    ("limits", "scope", "server", "refusal"),
    [
        ({"memory": "3Gi"}, {}, pod({"memory": "2Gi"}), "allows 3Gi memory, and 4Gi are in use"),
        ({"memory": "4Gi"}, {}, pod({"memory": "2Gi"}), None),
        ({"pods": "1"}, {}, pod({}), "allows 1 pods, and 2 are in use"),
        (
            {"requests.cpu": "2"},
            {},
            pod({"cpu": "500m"}, initContainers=[SIDECAR]),
            "allows 2 requests.cpu, and 2200m are in use",
        ),
        ({f"limits.{GPU}": "0"}, {}, pod({GPU: "1"}), None),
        ({"pods": "1"}, HIGH, pod({}), None),
        ({"pods": "1"}, HIGH, pod({}, priorityClassName="high"), "allows 1 pods, and 2 are in use"),
        ({"pods": "1"}, {"scopes": ["Terminating"]}, pod({}), None),
        ({"pods": "1"}, {"scopes": ["BestEffort"]}, pod({"cpu": "1"}), None),
    ],
)
def test_a_quota_shuts_out_only_the_pods_that_it_counts(limits, scope, server, refusal):
    item = {"metadata": {"name": "q", "namespace": "vision"}, "spec": {"hard": limits, **scope}}
    assert quota.refusal(server, [item], [server, server]) == (refusal and f"the quota vision/q {refusal}")


def slicing(profile, count):
    return {
        "name": "inference",
        "selector": {"rack": "inference"},
        "mig": {"layout": {profile: count}, "strategy": "mixed"},
    }


def offer(cluster, node, resource):
    cluster.api.patch(
        f"/api/v1/nodes/{node}/status",
        {"status": {"capacity": {resource: "7"}, "allocatable": {resource: "7"}}},
        "kubelet",
    )


def prepare_layout(cluster, limits, **settings):
    run = cluster.run(pools=[slicing("3g.40gb", 2)], tenants=limits and tenants(limits), **settings)
    return run.module("fleet_layout", pools=run.module("fleet_info")["pools"], changing=["n1"])


@pytest.fixture
def sliced(cluster):
    """A tenant's server has a small slice, and the next layout has only large ones."""
    cluster.settings["pools"] = [slicing("1g.10gb", 7)]
    cluster.add_node("n1", "inference", gpus=0)
    offer(cluster, "n1", SMALL)
    cluster.add_pod(
        "server",
        "n1",
        namespace="vision",
        containers=[{"name": "main", "image": "job", "resources": {"limits": {SMALL: 1}}}],
    )
    site(cluster, {SMALL: 4, "pods": 9})
    return cluster


def test_a_new_profile_has_its_quota_first_and_what_names_the_old_one_is_listed(sliced):
    predicted = prepare_layout(sliced, {SMALL: 4, "pods": 5}, check_mode=True)
    assert (predicted["changed"], LARGE in hard(sliced)) == (True, False)
    result = prepare_layout(sliced, {SMALL: 4, "pods": 5})
    assert hard(sliced) == {GPU: "0", SMALL: "4", LARGE: "0", "pods": "9"}
    assert (result["stranded_pods"], result["stale_quotas"]) == (["vision/server"], ["vision/gpufleet"])
    assert result["warnings"] == predicted["warnings"]
    assert f"cannot start again: vision/server ({SMALL})" in result["warnings"][0]
    assert not prepare_layout(sliced, {SMALL: 4, "pods": 5})["changed"]
    assert not site(sliced, {SMALL: 4, "pods": 9}, pools=[slicing("3g.40gb", 2)])["changed"]


def test_the_old_profile_keeps_its_quota_while_it_is_in_use(sliced):
    prepare_layout(sliced, {LARGE: 2})
    assert hard(sliced).items() >= {SMALL: "1", LARGE: "2"}.items()
    sliced.end_pod("server")
    prepare_layout(sliced, {LARGE: 2})
    assert hard(sliced).items() >= {SMALL: "0", LARGE: "2"}.items()


def test_the_old_profile_leaves_the_quota_once_no_node_has_it(sliced):
    sliced.end_pod("server")
    sliced.api.patch(
        "/api/v1/nodes/n1/status", {"status": {"capacity": {SMALL: None}, "allocatable": {SMALL: None}}}, "kubelet"
    )
    prepare_layout(sliced, {LARGE: 2, "pods": 9})
    assert hard(sliced) == {GPU: "0", LARGE: "2", "pods": "9"}
    assert not site(sliced, {LARGE: 2, "pods": 9}, pools=[slicing("3g.40gb", 2)])["changed"]


def test_nothing_is_listed_where_another_node_keeps_the_profile(sliced):
    sliced.add_node("n2", gpus=0)
    offer(sliced, "n2", SMALL)
    assert prepare_layout(sliced, {SMALL: 4})["warnings"] == []


def test_a_tenant_that_this_run_does_not_describe_is_left_with_a_warning(sliced):
    result = prepare_layout(sliced, None)
    assert not result["changed"]
    assert f"The quota of vision does not limit requests.{LARGE}" in result["warnings"][-1]
