"""What site makes for shards, how real ones divide the targets, and what verify says of them.

tests/e2e/shards adds the store.
"""

import base64
import json
import re
from collections import defaultdict
from datetime import UTC, datetime

import pytest
import yaml
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring import capacity_checks, converge
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.client import NODES, Client
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.shards import MOST_SHARDS
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan import prometheus_source
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan.model import MonitoringPlan
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.read.access import Access
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.read.stores import Stores
from ansible_collections.gpufleet.cluster.plugins.modules import fleet_info, teardown

from lab.host.system import wait_until
from tests.support import shards
from tests.support.shards import HOME, HOST, NAMESPACE, NODE_NAMES, settings

MARKER = "s3cr3t$MARKER"
DEPLOYMENTS = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments"
# No store runs here, and a shard that has samples for one waits before it stops.
NOTHING_TO_WRITE = {"remote_write": {"url": f"http://{HOST}:1", "write_relabel_configs": [{"action": "drop"}]}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with shards.running(tmp_path_factory.mktemp("shards")) as started:
        yield started


def names(cluster, path):
    return sorted(item["metadata"]["name"] for item in cluster.client.each(path) if item["metadata"].get("labels"))


def files_in(cluster, volume):
    """What the kubelet would find for a volume. An object that is absent raises."""
    if "projected" in volume:
        return [name for source in volume["projected"]["sources"] for name in files_in(cluster, source)]
    for key, plural in (("configMap", "configmaps"), ("secret", "secrets")):
        if source := volume.get(key):
            data = cluster.client.get(f"{HOME}/{plural}/{source.get('name') or source['secretName']}")["data"]
            return (
                [item["path"] for item in source["items"] if item["key"] in data] if "items" in source else list(data)
            )
    return []


def assert_each_pod_has_its_own_files(cluster):
    for deployment in cluster.client.each(DEPLOYMENTS):
        name, pod = deployment["metadata"]["name"], deployment["spec"]["template"]["spec"]
        files = {volume["name"]: files_in(cluster, volume) for volume in pod["volumes"]}
        for mount in pod["containers"][0]["volumeMounts"]:
            assert "subPath" not in mount or mount["subPath"] in files[mount["name"]]
        if name != "grafana":
            assert sorted(files["config"]) == ["prometheus.yml", "rules.yml"]
            assert set(re.findall(r'"(prometheus(?:-[0-9]+)?)(?:-config)?"', json.dumps(pod["volumes"]))) == {name}


def at_url(url=f"https://{HOST}/select", **more):
    return settings(2, prometheus_service=None, prometheus_url=url, **more)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (settings(2, {"remote_write": []}), "Set remote_write"),
        (settings(2, prometheus_service=None), "to the store that they write to"),
        (settings(2, prometheus_service=f"{NAMESPACE}/prometheus:9090"), "to the store that they write to"),
        (at_url(f"http://prometheus-1.{NAMESPACE}.svc:9090"), "to the store that they write to"),
        (at_url("https://ml.westeurope.prometheus.monitor.azure.com"), "cannot sign in"),
        (at_url(prometheus_ca_cert="/nonexistent"), "cannot be read"),
        (settings(2, prometheus_service="metrics/stroe:http"), "no Service metrics/stroe"),
        (settings(2, prometheus_service="metrics/store:80"), "has no port 80"),
        (settings(2, {"external_labels": {"shard": "a"}}), "set shard themselves"),
        (settings(0), "1 or more"),
        (settings(17), "at most 16"),
    ],
)
def test_the_plan_refuses_shards_that_nothing_could_read_whole(cluster, given, message):
    with pytest.raises(FleetError, match=message):
        fleet_info.work({**cluster.access, "settings": given}, False)


def test_a_first_run_with_shards_is_not_taken_for_the_users_own_stack(cluster):
    plan, __ = cluster.site(settings(2), check_mode=True)
    assert plan["monitoring"]["stack"] == "bundled"


def test_the_first_shard_keeps_its_objects_and_no_volume_goes_unasked(cluster):
    def first():
        paths = (
            f"{DEPLOYMENTS}/prometheus",
            f"{HOME}/services/prometheus",
            f"{HOME}/persistentvolumeclaims/prometheus",
        )
        return [cluster.client.get(path)["metadata"]["uid"] for path in paths]

    cluster.site(settings())
    before = first()
    cluster.site(settings(2))
    assert not any(result.get("changed") for result in cluster.site(settings(2))[1])
    assert names(cluster, DEPLOYMENTS) == ["grafana", "prometheus", "prometheus-1"]
    assert_each_pod_has_its_own_files(cluster)
    selector = cluster.client.get(f"{HOME}/services/prometheus")["spec"]["selector"]
    labels = cluster.client.get(f"{DEPLOYMENTS}/prometheus-1")["spec"]["template"]["metadata"]["labels"]
    assert not selector.items() <= labels.items()

    plan, __ = cluster.site(settings())
    assert (first(), names(cluster, DEPLOYMENTS)) == (before, ["grafana", "prometheus"])
    assert names(cluster, f"{HOME}/persistentvolumeclaims") == ["prometheus", "prometheus-1"]
    assert any("prometheus-1" in warning for warning in plan["warnings"])
    claim = f"PersistentVolumeClaim {NAMESPACE}/prometheus-1"
    for confirmed in ([], ["prometheus"]):
        result = teardown.work({**cluster.access, "settings": settings(teardown_confirm=confirmed)}, True)
        assert (claim in result["removed"], "prometheus-1" in str(result["kept"])) == (bool(confirmed), not confirmed)


def test_the_stores_credentials_are_only_in_secrets(cluster):
    def data_source():
        text = base64.b64decode(cluster.client.get(f"{HOME}/secrets/grafana-data-source")["data"]["datasources.yml"])
        return yaml.safe_load(text)["datasources"][0]

    def grafana():
        return cluster.client.get(f"{DEPLOYMENTS}/grafana")["spec"]["template"]

    given = at_url(prometheus_token=MARKER, prometheus_headers={"X-Scope-OrgID": "ml"})
    given["monitoring"]["remote_write"] = f"https://{HOST}/push?key={MARKER}"
    shown = [cluster.site(given), list(cluster.client.each(f"{HOME}/configmaps")), grafana()]
    assert "s3cr3t" not in json.dumps(shown)
    assert_each_pod_has_its_own_files(cluster)
    source = data_source()
    assert (source["url"], source["jsonData"]["httpHeaderName2"]) == (f"https://{HOST}/select", "Authorization")
    assert source["secureJsonData"] == {"httpHeaderValue1": "ml", "httpHeaderValue2": "Bearer s3cr3t$$MARKER"}
    config = yaml.safe_load(cluster.files_of("prometheus-1")["prometheus.yml"])
    assert (config["remote_write"][0]["url"].endswith(MARKER), config["global"]["external_labels"]["shard"]) == (
        True,
        "1",
    )

    cluster.site(at_url(f"https://me:other@{HOST}/select"))
    assert grafana()["metadata"] != shown[-1]["metadata"]
    assert (data_source()["url"], data_source()["secureJsonData"]) == (
        f"https://{HOST}/select",
        {"httpHeaderValue1": "Basic bWU6b3RoZXI="},
    )
    cluster.site(settings(2))
    assert data_source()["url"] == "http://store.metrics.svc:8428"
    cluster.site(settings())
    assert names(cluster, f"{HOME}/secrets") == []
    assert_each_pod_has_its_own_files(cluster)


def test_the_maintainer_may_make_and_remove_the_secrets_of_every_shard(cluster):
    maintainer = cluster.account("maintainer")
    given = settings(MOST_SHARDS, {"remote_write": f"https://{HOST}/push?key=marker"})
    fleet = description.parse(given)
    client = Client(maintainer)
    for described, count in ((fleet, MOST_SHARDS + 1), (description.parse(settings()), 0)):
        converge.converge_secret(client, described, MonitoringPlan(), False)
        converge.converge_data_source(client, described, False)
        assert len(names(cluster, f"{HOME}/secrets")) == count


def test_no_run_takes_one_shard_for_the_fleet(cluster):
    cluster.site(settings(2))
    for given, status in (({}, "skipped"), (settings(), "unknown")):
        fleet = description.parse(given)
        with pytest.raises(FleetError, match="none of them has the whole fleet"):
            prometheus_source.find(cluster.access, fleet)
        stores = Stores(cluster.client, fleet, Access())
        assert (stores.prometheus, stores.gap.status, len(stores.shards)) == (None, status, 2)


@pytest.fixture(scope="module")
def running(cluster):
    record = {"metadata": {"annotations": {"gpufleet/maintenance": '{"format":1,"phase":"drained"}'}}}
    for name in NODE_NAMES:
        cluster.client.request("PATCH", f"{NODES}/{name}", record, **shards.MERGE)
    cluster.site(settings(2, NOTHING_TO_WRITE))
    return [cluster.start_shard(shard) for shard in range(2)]


def capacity(cluster, access=None):
    stores = Stores(Client(access or cluster.access), description.parse({}), Access())
    return capacity_checks.of_servers(stores)


def test_the_auditor_finds_nothing_wrong_with_shards_that_have_just_started(cluster, running):
    auditor = cluster.account("auditor")
    wait_until(lambda: capacity(cluster, auditor), "the auditor's role")
    assert [(check.id, check.status) for check in capacity(cluster, auditor)] == [
        ("monitoring.pace", "pass"),
        ("monitoring.memory", "pass"),
        ("monitoring.disk", "pass"),
    ]


def test_all_jobs_of_a_node_are_on_one_shard(running):
    def targets():
        return [
            (number, target["labels"])
            for number, shard in enumerate(running)
            for target in shard._get("targets", state="active")["activeTargets"]
        ]

    jobs = ["gpu-exporter", "gpufleet-node", "gpufleet-out-of-service", "gpufleet-workloads"]
    wait_until(lambda: len(targets()) >= len(jobs) * len(NODE_NAMES), "the targets", 60)
    by_place = defaultdict(list)
    for number, labels in targets():
        by_place[labels["node"], number].append(labels["job"])
    assert sorted(node for node, __ in by_place) == NODE_NAMES
    assert {number for __, number in by_place} == {0, 1}
    assert all(sorted(found) == jobs for found in by_place.values())


def test_a_shard_that_is_too_small_is_named_with_the_setting(cluster, running):
    small = {"memory_limit": "8Mi", "retention": "3650d"}
    cluster.site(settings(2, NOTHING_TO_WRITE | small))
    shard = cluster.start_shard(1)
    wait_until(lambda: shard.query("count({node!=''}) > 200"), "its series", 60)
    warnings = {check.id: check for check in capacity(cluster) if check.status == "warn"}
    assert all(check.message.startswith(f"{NAMESPACE}/prometheus-1 ") for check in warnings.values())
    assert ("memory_limit" in warnings["monitoring.memory"].remedy, len(warnings)) == (True, 2)
    assert "storage_size" in warnings["monitoring.disk"].remedy

    cluster.stop("prometheus-1")
    ended = {"reason": "OOMKilled", "exitCode": 137, "finishedAt": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
    status = {"containerStatuses": [{"name": "prometheus", "lastState": {"terminated": ended}}]}
    cluster.client.request("PATCH", f"{HOME}/pods/prometheus-1/status", {"status": status}, **shards.MERGE)
    pace, memory, disk = capacity(cluster)
    assert (pace.status, disk.status, "OOM-killed" in memory.message) == ("skipped", "skipped", True)
