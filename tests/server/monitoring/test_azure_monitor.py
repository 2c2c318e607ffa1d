"""A cluster with Azure Monitor's metrics add-on, as a bare API server with its PodMonitor's definition."""

import json
import shlex
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring import (
    converge,
    delivery_checks,
    rule_checks,
)
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube import apply
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.kube import documents
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan import monitoring_plan, prometheus_source
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan.model import MonitoringPlan
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.teardown import run as teardown
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.usage import run as usage
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.verify import drift_checks
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.model import Evidence, Gap, is_skipped
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.read.access import Access
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.read.stores import Stores

from lab.azure.server import running
from lab.host.system import wait_until
from tests.server.monitoring import test_existing_stack as stack
from tests.server.monitoring.test_operator_limits import as_maintainer
from tests.server.rules.exporter import written
from tests.server.usage import history
from tests.server.usage.conftest import add_blocks, serving
from tests.server.usage.history import DAY, H100, START, Card, Cluster, Device, Node, date
from tests.server.usage.test_history import assert_true_to_history
from tests.support import admission, arm, lab, workspace

cluster, prometheus, fleet = stack.cluster, stack.prometheus, stack.fleet
GROUP = "azmonitoring.coreos.com"
VERSION = f"{GROUP}/v1"
SCOPE = "gpufleet.prometheus"
PLANNED = MonitoringPlan("existing", beside_aks=["training"])
WORKSPACE = "https://ml-a1b2.westeurope.prometheus.monitor.azure.com"


@pytest.fixture(scope="module")
def client(cluster):
    assert monitoring_plan.stack_of(cluster.client, fleet()) == "bundled"
    cluster.create(stack.loose_definition("PodMonitor", "podmonitors", GROUP))
    wait_until(lambda: cluster.client.resource(VERSION, "PodMonitor"), "the definition")
    return cluster.client


@pytest.fixture
def service(cluster):
    made = []

    def make(namespace):
        apply.send(cluster.client, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
        metadata = {"name": "prometheus", "namespace": namespace}
        made.append({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 9090}]}})
        cluster.create(made[-1])

    yield make
    for item in made:
        cluster.client.delete(cluster.client.path_of(item))


def definitions(client, **settings):
    return converge.for_prometheus(client, fleet(**settings), PLANNED, True)["definitions"]


def is_served(client, **settings):
    return [item["apiVersion"] for item in definitions(client, **settings)] == [VERSION]


def test_auto_installs_no_second_prometheus_unless_ours_runs(client, service):
    assert monitoring_plan.stack_of(client, fleet()) == "existing"
    assert monitoring_plan.stack_of(client, fleet(monitoring={"stack": "bundled"})) == "bundled"
    service("gpufleet-monitoring")
    assert monitoring_plan.stack_of(client, fleet()) == "bundled"


def test_a_prometheus_of_the_users_own_comes_first_unless_they_name_a_workspace(client, prometheus, service):
    existing = {"stack": "existing"}
    assert is_served(client, monitoring=existing)
    assert not is_served(client, prometheus_url="https://mimir.example")
    service("monitoring")
    assert (is_served(client), is_served(client, monitoring=existing)) == (True, False)
    prometheus(stack.LIKE_THE_CHART)
    assert (is_served(client), is_served(client, prometheus_url=WORKSPACE)) == (False, True)
    assert not is_served(client, prometheus_url=WORKSPACE, monitoring={"prometheus": "monitoring/main"})


def test_the_rules_and_the_dashboards_are_files_and_the_command_fits_the_template(client, tmp_path):
    folder = tmp_path / "my reports"
    described = fleet(report_dir=str(folder))
    results = [converge.for_prometheus(client, described, PLANNED, check_mode) for check_mode in (True, False, False)]
    assert [result["changed"] for result in results] == [True, True, False]
    words = shlex.split(results[1]["warnings"][0].partition("Deploy them with: ")[2])
    parameters = json.loads(Path(words[words.index("--template-file") + 1]).read_text())["parameters"]
    given = {word.partition("=")[0] for word in words[words.index("--parameters") + 1 :]}
    assert {name for name in parameters if "defaultValue" not in parameters[name]} <= given <= set(parameters)

    assert "Import the dashboards" in converge.for_grafana(client, described, PLANNED, False)["warnings"][0]
    assert sorted(path.name for path in folder.glob("monitoring/*")) == ["azure-rule-groups.json", "dashboards"]


def as_auditor(cluster):
    for item in yaml.safe_load((lab.CHECKOUT / "extensions/auditor.yml").read_text())["items"]:
        apply.send(cluster.client, item)
    account = "/api/v1/namespaces/default/serviceaccounts/gpufleet-auditor"
    token = cluster.client.request("POST", f"{account}/token", {"spec": {}})["status"]["token"]
    authority = Path(cluster.access["kubeconfig"]).with_name("ca.crt")
    return admission.Client({"host": cluster.client.host, "ca_cert": str(authority), "api_key": token})


def test_the_maintainer_makes_the_monitor_the_auditor_reads_it_and_teardown_and_site_find_it(cluster, client):
    auditor, maintainer = as_auditor(cluster), as_maintainer(cluster)
    items = documents.prepare(definitions(maintainer), SCOPE)
    assert [apply.converge(maintainer, items, [], None, False)["changed"] for _ in range(2)] == [True, False]
    assert [check.status for check in drift_checks.of_objects(auditor, fleet(), Access())[0]] == ["pass"]

    [monitor] = [item for item in apply.find_ours(client, teardown.KINDS, {}) if item["apiVersion"] == VERSION]
    spec = monitor["spec"]
    assert (spec["labelLimit"], spec["labelNameLengthLimit"], spec["labelValueLengthLimit"]) == (63, 511, 1023)
    ours, __ = spec["podMetricsEndpoints"]
    assert {"action": "labeldrop", "regex": "pod|namespace|container"} in ours["relabelings"]
    assert "metricRelabelings" not in ours

    task = yaml.safe_load((lab.CHECKOUT / "roles/prometheus/tasks/main.yml").read_text())[-1]
    surplus = apply.surplus(maintainer, [], SCOPE, None, task["gpufleet.cluster.manifests"]["prune_kinds"])
    apply.converge(maintainer, [], surplus, None, False)
    assert client.all_of(VERSION, "PodMonitor") == []


def unread(name):
    gap = Gap("unknown", "not read")
    return Evidence(fleet().pools[0], {"metadata": {"name": name}, "status": {}}, [], gap, gap, gap, gap)


def test_with_no_url_verify_and_usage_say_what_to_set(cluster, client):
    [node], check = Stores(client, fleet(), Access()).add_series([unread("n1")])
    assert (check.status, is_skipped(node.stored)) == ("warn", True)
    assert "gpufleet_prometheus_url" in check.message and "prometheusQueryEndpoint" in check.remedy
    with pytest.raises(FleetError, match=r"Azure Monitor.*gpufleet_prometheus_url"):
        prometheus_source.find(cluster.access, description.parse({}))


@pytest.fixture
def signed_in(tmp_path, monkeypatch):
    """A workspace, with a real Prometheus behind it, and the settings that lead there."""
    devices = [Device(("ml/llm",), 0.8, 35)]
    past = Cluster("prod", [Node("n1", "gpus", H100, 80, [Card(0, 0, 1, 280, devices)])])
    history.write(tmp_path / "history", [past])
    lines = (tmp_path / "history").read_text().splitlines()[:-1]
    # The add-on keeps only these labels of AKS's exporter.
    bare = {"cluster": "prod", "job": "dcgm-exporter", "instance": "n1", "gpu": "0"}
    names = [name for name, __ in history.OLD.values()]
    lines += [f"{written(name, bare)} 1 {at}" for name in names for at in range(START, START + DAY, history.INTERVAL)]
    add_blocks(tmp_path, lines)

    def answer(route, fields):
        form = urlencode({"time": START + DAY // 2, **fields}).encode()
        with build_opener(ProxyHandler({})).open(f"{url}/api/v1/{route}", form) as reply:
            return json.load(reply)

    with (
        serving(tmp_path) as url,
        running(tmp_path / "azure") as azure,
        workspace.serving(tmp_path / "workspace", monkeypatch, azure.entra.tokens) as served,
    ):
        azure.entra.resource, served.answer = "https://prometheus.monitor.azure.com", answer
        settings = {**served.settings, "aks": arm.sign_in(azure.settings), "prometheus_selector": "cluster=prod"}
        yield SimpleNamespace(settings=settings, requests=served.requests, past=past)


def test_verify_diagnose_and_usage_read_a_workspace_with_queries_alone(client, signed_in):
    described = fleet(**signed_in.settings)
    stores = Stores(client, described, Access())
    nodes, check = stores.add_series([unread("n1"), unread("n2")])
    assert check.status == "pass"
    assert [[series.pods for series in node.stored.devices.values()] for node in nodes] == [[{"ml/llm"}], []]
    of_rules, of_alerts = rule_checks.of_rules(stores, True), delivery_checks.of_alerts(stores, True)
    assert (of_rules.status, "az stack group create" in of_rules.remedy) == ("warn", True)
    assert (of_alerts.status, "action group" in of_alerts.message) == ("skipped", True)
    assert stores.prometheus.series_of_node("n1", [], START, START + 3600, 600)

    asked = description.parse({**signed_in.settings, "usage_window": "1h", "usage_end": date(1), "usage_by": "pod"})
    assert_true_to_history(usage.measure(prometheus_source.find({}, asked), asked), signed_in.past, 23 / 24, 1)
    assert {request.path for request in signed_in.requests} == {"/api/v1/query", "/api/v1/query_range"}
