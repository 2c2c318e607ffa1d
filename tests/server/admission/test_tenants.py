import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError

from tests.support.admission import GPU, MIG, SETTINGS, SHARED, affinity, item, spec

OWN = {"nodeSelector": {"gpufleet/pool": "slices"}}


@pytest.mark.parametrize(
    ("kind", "pod_spec", "refused"),
    [
        ("Pod", spec(), False),
        ("Pod", spec({MIG: 1}, "sku", **OWN), False),
        ("Pod", spec({MIG: 1}, "sku", nodeSelector={"rack": "c"}), False),
        ("Job", spec({MIG: 1}, "sku", **affinity("slices")), False),
        ("Job", spec({GPU: 1}, GPU, **affinity("slices", "training")), True),
        ("Deployment", spec({GPU: 1}, GPU, nodeSelector={"gpufleet/pool": "training"}), True),
        ("Pod", spec({SHARED: 1}), True),
        ("Pod", spec(nodeSelector={"gpufleet/pool": "notebooks"}), True),
        ("DaemonSet", spec(None, {"operator": "Exists"}), True),
        ("Pod", spec({GPU: 1}, GPU, nodeName="t4"), True),
        ("Pod", spec(None, {"operator": "Exists"}), True),
    ],
)
def test_a_tenant_is_kept_to_its_pools(cluster, kind, pod_spec, refused):
    answer = cluster.answer(item(kind, pod_spec, "confined"))
    assert "nodeSelector: {gpufleet/pool: slices}" in answer if refused else answer == "allow"


def test_a_tenant_comes_and_goes_and_its_namespace_stays(cluster):
    def content(kind, version="v1"):
        return {found["metadata"]["name"]: found["spec"] for found in cluster.client.all_of(version, kind, "team")}

    def apply(*more, check_mode=False):
        return cluster.module("tenants", check_mode, tenants=[*SETTINGS["tenants"], *more])

    level = "pod-security.kubernetes.io/enforce"
    cluster.create(
        {
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": "team", "labels": {level: "restricted", "theirs": "1"}},
        }
    )
    ports = [{"name": "dns", "port": 53, "protocol": "UDP", "targetPort": 5353}]
    dns = cluster.create(
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": "kube-dns", "namespace": "kube-system"},
            "spec": {"ports": ports},
        }
    )
    https = {"ports": [{"port": 443}]}
    team = {"name": "team", "workload": "training", "annotations": {"logs/route": "a: {{ b }}"}, "egress": [https]}
    team |= {"quota": {f"limits.{GPU}": "8", "cpu": 0.5}, "default_limits": {"cpu": "100m"}}
    with pytest.raises(FleetError, match="NetworkPolicy team/gpufleet-added was refused"):
        apply({**team, "ingress": [{"form": []}]})
    assert (apply(team, check_mode=True)["changed"], content("ResourceQuota")) == (True, {})
    assert [apply(team)["changed"] for _ in range(2)] == [True, False]
    closed = {f"requests.{name}": "0" for name in (MIG, "nvidia.com/mig-2g.20gb", SHARED)}
    assert content("ResourceQuota")["gpufleet"]["hard"] == {"cpu": "500m", f"requests.{GPU}": "8", **closed}
    assert content("LimitRange")["gpufleet"]["limits"][0]["defaultRequest"] == {"cpu": "100m"}
    to_dns = content("NetworkPolicy", "networking.k8s.io/v1")["gpufleet-usual"]["egress"][1]
    assert ({port["port"] for port in to_dns["ports"]}, to_dns["to"][-1]) == (
        {53, 5353},
        {"ipBlock": {"cidr": f"{dns['spec']['clusterIP']}/32"}},
    )

    apply({**team, "network": "strict", "egress": []})
    assert content("NetworkPolicy", "networking.k8s.io/v1") == {
        "gpufleet-deny": {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}
    }
    assert (
        "stay as they are" in cluster.module("tenants", tenants=None)["warnings"][0],
        list(content("ResourceQuota")),
    ) == (True, ["gpufleet"])
    assert "The namespace team is no longer a tenant. It is kept" in apply()["warnings"][0]
    metadata = cluster.client.get("/api/v1/namespaces/team")["metadata"]
    assert metadata["labels"] == {
        "kubernetes.io/metadata.name": "team",
        level: "restricted",
        "theirs": "1",
        "workload": "training",
    }
    assert (metadata["annotations"], "deletionTimestamp" in metadata, content("ResourceQuota")) == (
        team["annotations"],
        False,
        {},
    )


def test_nothing_is_written_for_a_bad_new_tenant_or_one_that_the_default_level_would_strand(cluster):
    def apply(tenant):
        return cluster.module("tenants", tenants=[*SETTINGS["tenants"], tenant])

    with pytest.raises(FleetError, match="ResourceQuota new/gpufleet was refused"):
        apply({"name": "new", "quota": {"cores": 4}})
    assert cluster.client.get("/api/v1/namespaces/new") is None
    cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "legacy"}})
    cluster.create(item("Pod", spec({GPU: 1}, GPU, hostPID=True), "legacy"))
    with pytest.raises(
        FleetError, match=r"could not start again: case: host namespaces\. Give the tenant a pod_security"
    ):
        apply({"name": "legacy"})
    (warning,) = cluster.module(
        "tenants",
        True,
        tenants=[*SETTINGS["tenants"], {"name": "legacy", "pod_security": "privileged", "pools": "slices"}],
    )["warnings"]
    assert "case selects none of its pools" in warning
