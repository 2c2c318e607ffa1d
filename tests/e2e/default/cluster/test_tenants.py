import json

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.text import listed

from tests.support import lab

TENANTS = [
    {"name": "team-a", "quota": {"nvidia.com/gpu": 1}, "pod_security": "restricted"},
    {"name": "team-b", "network": "strict"},
]
SETTINGS = {"tenants": TENANTS, "admission": {"mode": "deny"}, "pools": lab.pools(training={"cache": None})}


@pytest.fixture
def tenants(ansible):
    ansible.play("site", "--tags=placement,tenants", **SETTINGS)
    yield
    lab.ctl("network-policy", "off")
    ansible.play("site", "--tags=placement,tenants")


def said(ansible, ok, **settings):
    ansible.play("verify", ok=ok, **SETTINGS, **settings)
    return [
        (check["id"], check["status"], check["message"])
        for check in ansible.report()["checks"]
        if check["id"].startswith(("placement.", "tenant."))
    ]


def test_the_network_probe_passes_where_policies_are_enforced(ansible, tenants):
    """The default scenario has the other answer."""
    lab.ctl("network-policy", "on")
    assert [(status, message) for name, status, message in said(ansible, True) if name == "tenant.network"] == [
        ("pass", "team-a: traffic from and to another namespace is dropped, and traffic inside passes"),
        ("pass", "team-b: traffic from and to another namespace is dropped"),
    ]
    assert lab.get("pods", "--all-namespaces", "--selector=app.kubernetes.io/name=probe")["items"] == []
    assert [policy["status"].get("typeChecking") for policy in lab.get("validatingadmissionpolicies")["items"]] == [
        {},
        {},
    ]


@pytest.mark.slow
def test_a_hole_in_each_guard_is_found(ansible, tenants):
    lab.ctl("network-policy", "on")
    opening = {"podSelector": {}, "ingress": [{}]}
    lab.apply(
        {
            "apiVersion": "networking.k8s.io/v1",
            "kind": "NetworkPolicy",
            "metadata": {"name": "open", "namespace": "team-a"},
            "spec": opening,
        }
    )
    # With a scope, it has the right numbers and counts no ordinary pod.
    # The scope is allowed, so only the dry run can find the hole.
    scope = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["none"]}]}
    patch = {
        "metadata": {"annotations": {"gpufleet/allow-fields-of": "kubectl-patch"}},
        "spec": {"scopeSelector": scope},
    }
    lab.kubectl("patch", "quota/gpufleet", "--namespace=team-a", "--type=merge", "--patch", json.dumps(patch))
    lab.kubectl("delete", "validatingadmissionpolicybinding/gpufleet-placement")
    lab.kubectl("delete", "--namespace=team-b", "networkpolicy/gpufleet-deny")
    failures = [(name, message) for name, status, message in said(ansible, False) if status == "fail"]
    lab.kubectl("delete", "--namespace=team-a", "networkpolicy/open", "quota/gpufleet")
    assert failures[0][1].startswith(
        "a Deployment that asks for a GPU with no toleration is admitted, and should be refused"
    )
    # A kubelet keeps the resources of an earlier test's layout, at 0. The quota must refuse those too.
    resources = {name for node in lab.get("nodes")["items"] for name in node["status"]["capacity"]}
    requests = ["2 nvidia.com/gpu", *(f"1 {name}" for name in sorted(resources) if name.startswith("nvidia.com/mig-"))]
    holes = [f"a pod with {request} is admitted, and should be refused" for request in requests]
    assert failures[1:] == [
        ("tenant.namespace", "team-b: the namespace lacks the NetworkPolicy gpufleet-deny"),
        ("tenant.quota", f"team-a: {listed(holes, 3)}"),
        ("tenant.network", "team-a: traffic from another namespace passes"),
    ]


@pytest.mark.slow
def test_a_tenant_has_dns_and_is_scraped_and_a_daemon_set_is_exempt(ansible, tenants):
    def shell(namespace, command, ok=True):
        return lab.kubectl("exec", f"--namespace={namespace}", "shell", "--", "sh", "-c", command, ok=ok)

    lab.ctl("network-policy", "on")
    security = {
        "runAsNonRoot": True,
        "runAsUser": 1000,
        "seccompProfile": {"type": "RuntimeDefault"},
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
    }
    container = {
        "name": "shell",
        "image": lab.images()["agent"],
        "command": ["httpd", "-f", "-p", "8080", "-h", "/etc"],
        "securityContext": security,
    }
    spec, namespaces = (
        {"containers": [container], "terminationGracePeriodSeconds": 0},
        ("team-a", "team-b", "gpufleet-monitoring"),
    )
    lab.apply(
        *(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "shell", "namespace": name}, "spec": spec}
            for name in namespaces
        )
    )
    lab.apply(
        lab.workload("DaemonSet", "logs", {**spec, "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}]})
    )
    lab.kubectl("rollout", "status", "--namespace=jobs", "daemonset/logs", "--timeout=60s")
    address = lab.get("pod/shell", "--namespace=team-a")["status"]["podIP"]
    assert shell("gpufleet-monitoring", f"timeout 3 wget -q -O - {address}:8080/hostname").strip() == "shell"
    lookup = "timeout 3 nslookup kubernetes.default.svc.cluster.local"
    assert ("10.96.0.1" in shell("team-a", lookup), "10.96.0.1" in shell("team-b", lookup, ok=False)) == (True, False)
    for name in namespaces:
        lab.kubectl("delete", f"--namespace={name}", "pod/shell")
