"""What a Prometheus Operator's stack needs beyond being selected: the right to list pods, and room outside one
namespace.
"""

from pathlib import Path

import pytest
import yaml
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring import (
    converge,
    prometheus_operator,
)
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube import apply
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.kube import documents
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan.model import MonitoringPlan
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.teardown import run as teardown

from lab.host.system import wait_until
from tests.server.monitoring import test_existing_stack as stack
from tests.support import admission, lab

cluster, prometheus = stack.cluster, stack.prometheus
EVERYWHERE = {
    "podMonitorSelector": {},
    "podMonitorNamespaceSelector": {},
    "ruleSelector": {},
    "ruleNamespaceSelector": {},
}
ENFORCING = {**EVERYWHERE, "enforcedNamespaceLabel": "namespace"}


def delivered(cluster, **planned):
    return converge.for_prometheus(cluster.client, stack.fleet(), MonitoringPlan("existing", **planned), False)


def may(cluster, verb, namespace):
    attributes = {"verb": verb, "resource": "pods", "namespace": namespace}
    review = {"spec": {"user": "system:serviceaccount:monitoring:prometheus-k8s", "resourceAttributes": attributes}}
    return cluster.client.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"][
        "allowed"
    ]


def as_maintainer(cluster):
    for item in yaml.safe_load((lab.CHECKOUT / "extensions/maintainer.yml").read_text())["items"]:
        apply.send(cluster.client, item)
    account = "/api/v1/namespaces/gpufleet-system/serviceaccounts/gpufleet-maintainer"
    token = cluster.client.request("POST", f"{account}/token", {"spec": {}})["status"]["token"]
    authority = Path(cluster.access["kubeconfig"]).with_name("ca.crt")
    return admission.Client({"host": cluster.client.host, "ca_cert": str(authority), "api_key": token})


def test_the_maintainer_lets_its_account_find_the_exporter_and_teardown_finds_that_grant(cluster, prometheus):
    for kind, plural in (("PodMonitor", "podmonitors"), ("PrometheusRule", "prometheusrules")):
        cluster.create(stack.loose_definition(kind, plural))
        wait_until(
            lambda kind=kind: admission.Client(cluster.access).resource(prometheus_operator.VERSION, kind),
            "the definition",
        )
    prometheus({**EVERYWHERE, "serviceAccountName": "prometheus-k8s"})
    maintainer = as_maintainer(cluster)
    items = documents.prepare(delivered(cluster)["definitions"], "gpufleet.prometheus")
    assert not may(cluster, "list", "gpufleet-system")

    assert [apply.converge(maintainer, items, [], None, False)["changed"] for _ in range(2)] == [True, False]
    wait_until(lambda: may(cluster, "list", "gpufleet-system"), "the right to list pods", 10)
    assert may(cluster, "watch", "gpufleet-system")
    assert not may(cluster, "list", "grafana")
    found = apply.find_ours(admission.Client(cluster.access), teardown.KINDS, {})
    # The ConfigMap is the record of the others.
    assert sorted(item["kind"] for item in found) == [
        "ConfigMap",
        "PodMonitor",
        "PrometheusRule",
        "Role",
        "RoleBinding",
    ]


def test_a_monitor_that_could_not_look_into_our_namespace_is_a_warning(cluster, prometheus):
    prometheus({"ignoreNamespaceSelectors": True, "podMonitorSelector": {}, "ruleSelector": {}})
    result = delivered(cluster)
    (warning,) = result["warnings"]
    assert "ignoreNamespaceSelectors" in warning
    assert "podMonitorNamespaceSelector that matches gpufleet-system" in warning
    assert list(stack.places(result)) == ["PrometheusRule"]

    prometheus({"ignoreNamespaceSelectors": True, **EVERYWHERE})
    result = delivered(cluster)
    assert (stack.places(result)["PodMonitor"][0], result["warnings"]) == ("gpufleet-system", [])


@pytest.mark.parametrize(
    ("exclusion", "warns"),
    [
        ({}, True),
        ({"excludedFromEnforcement": [{"resource": "podmonitors", "namespace": "gpufleet-system"}]}, True),
        (
            {
                "excludedFromEnforcement": [
                    {"resource": "prometheusrules", "namespace": "gpufleet-system", "name": "other"}
                ]
            },
            True,
        ),
        ({"excludedFromEnforcement": [{"resource": "prometheusrules", "namespace": "gpufleet-system"}]}, False),
        ({"prometheusRulesExcludedFromEnforce": [{"ruleNamespace": "gpufleet-system", "ruleName": "gpufleet"}]}, False),
    ],
)
def test_an_enforced_label_is_a_warning_until_the_rules_are_excluded(cluster, prometheus, exclusion, warns):
    prometheus({**ENFORCING, **exclusion})
    fix = "Add {resource: prometheusrules, namespace: gpufleet-system, name: gpufleet} to its excludedFromEnforcement"
    assert [fix in warning for warning in delivered(cluster)["warnings"]] == [True] * warns


def test_where_the_namespace_is_displaced_the_pod_is_too(cluster, prometheus):
    prometheus(ENFORCING)
    (endpoint,) = delivered(cluster)["definitions"][0]["spec"]["podMetricsEndpoints"]
    assert "labeldrop" not in [step["action"] for step in endpoint["relabelings"]]


def test_beside_aks_the_monitor_takes_the_profiling_counters_from_the_node(cluster, prometheus):
    prometheus(EVERYWHERE)
    _, of_aks = delivered(cluster, beside_aks=["managed"])["definitions"][0]["spec"]["podMetricsEndpoints"]
    assert "$1:19400" in [step.get("replacement") for step in of_aks["relabelings"]]
    assert of_aks["metricRelabelings"] == [{"action": "keep", "sourceLabels": ["__name__"], "regex": "DCGM_FI_PROF_.*"}]
