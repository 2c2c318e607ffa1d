"""Exporters that others run: one that serves TLS, and AKS's beside ours.

A real Prometheus and a real API server ask them.
"""

import contextlib
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring import (
    checks,
    config,
    rule_checks,
    rules,
)
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._model import owners
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.metrics import scrape
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan import monitoring_plan, prometheus_source
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan.model import MonitoringPlan
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan.survey import Survey
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.read import exporter_page
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.read.access import Access
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.read.evidence import Reader
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.read.stores import Stores

from lab.host.credentials import loopback_tls
from lab.host.system import wait_until
from tests.server.monitoring import test_existing_stack as stack
from tests.support import evidence, prometheus
from tests.support.evidence import scrape_of

cluster = stack.cluster
MANAGED = {"rack": "a", "kubernetes.azure.com/dcgm-exporter": "enabled"}
WEB_CONFIG = {"args": ["--web-config-file=/etc/dcgm-exporter/web-config.yaml"]}
POD, NODE = config.POD, config.NODE
OURS = evidence.page([["a"], []], {"DCGM_FI_DEV_GPU_TEMP": 40, "DCGM_FI_DEV_POWER_USAGE": 100}, sliced=True)
OF_AKS = evidence.page(
    [[], []],
    {"DCGM_FI_DEV_GPU_TEMP": 40, "DCGM_FI_DEV_POWER_USAGE": 100, "DCGM_FI_PROF_GR_ENGINE_ACTIVE": 0.7},
    sliced=True,
)


@contextlib.contextmanager
def exporter(page, address="127.0.0.1", tls=None, status=200):
    """Yields its port. Like any Go server, one with TLS answers plain HTTP with 400."""

    class Handler(BaseHTTPRequestHandler):
        def setup(self):
            if tls and self.request.recv(1, socket.MSG_PEEK) == b"\x16":
                self.request = tls.wrap_socket(self.request, server_side=True)
            super().setup()

        def do_GET(self):
            refused = tls and not isinstance(self.request, ssl.SSLSocket)
            body = ("Client sent an HTTP request to an HTTPS server." if refused else page).encode()
            self.send_response(400 if refused else status)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def finish(self):
            super().finish()
            self.request.close()

    with ThreadingHTTPServer((address, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def fleet(**pool):
    return description.parse({"name": "prod", "pools": [{"name": "gpus", "selector": {"rack": "a"}, **pool}]})


def daemon_set(**container):
    template = {
        "metadata": {"labels": {"app": "theirs"}},
        "spec": {"containers": [{"name": "main", "image": "dcgm-exporter", **container}]},
    }
    return {"metadata": {"name": "theirs", "namespace": "gpu"}, "spec": {"template": template}}


def plan(labels, *items, **pool):
    found = Survey(fleet(**pool), {}, [evidence.node(labels=labels)], [owners.runner_of(item) for item in items])
    return monitoring_plan.of_exporters(found)


def found_at(job, port, labels):
    """The job with one target, which has the labels that discovery would give it."""
    at_port = {"target_label": "__address__", "replacement": f"127.0.0.1:{port}"}
    static = {key: value for key, value in job.items() if key != "kubernetes_sd_configs"}
    return {
        **static,
        "static_configs": [{"targets": ["found:1"], "labels": labels}],
        "relabel_configs": [*job["relabel_configs"], at_port],
    }


def pod_target(job, port):
    return found_at(job, port, {f"{POD}phase": "Running", f"{POD}node_name": "n1", f"{POD}label_gpufleet_pool": "gpus"})


@contextlib.contextmanager
def scraping(folder, jobs, groups=()):
    settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": jobs, "rule_files": ["rules.yml"]}
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    (folder / "rules.yml").write_text(yaml.safe_dump({"groups": list(groups)}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    store = prometheus_source.find({}, description.parse({"prometheus_url": f"http://{address}"}))

    def is_ready():
        with contextlib.suppress(prometheus_source.FleetError):
            return len(store.query("up")) == len(jobs)

    with subprocess.Popen([*prometheus.server(), f"--web.listen-address={address}"], cwd=folder, env={}) as server:
        try:
            wait_until(is_ready, "the first scrapes", 60)
            yield store
        finally:
            server.kill()


def values(store, query):
    return [float(row["value"][1]) for row in store.query(query)]


@pytest.mark.parametrize(
    ("container", "scheme"),
    [
        ({}, "http"),
        (WEB_CONFIG, "https"),
        ({"env": [{"name": "DCGM_EXPORTER_WEB_CONFIG_FILE", "value": "/web.yaml"}]}, "https"),
        ({"env": [{"name": "DCGM_EXPORTER_WEB_CONFIG_FILE", "value": ""}]}, "http"),
        ({"readinessProbe": {"httpGet": {"scheme": "HTTPS"}}}, "https"),
        ({**WEB_CONFIG, "readinessProbe": {"httpGet": {"scheme": "HTTP"}}}, "http"),
    ],
)
def test_the_job_of_anothers_exporter_has_its_scheme(container, scheme):
    _, job = config.exporter_jobs(fleet(), plan({"rack": "a"}, daemon_set(**container)))
    assert job.get("scheme", "http") == scheme


def test_prometheus_scrapes_an_exporter_that_serves_tls(tmp_path):
    _, job = config.exporter_jobs(fleet(), plan({"rack": "a"}, daemon_set(**WEB_CONFIG)))
    with exporter(OURS, tls=loopback_tls(tmp_path)) as port, scraping(tmp_path, [pod_target(job, port)]) as store:
        assert values(store, "up") == [1]


@pytest.fixture
def own_address():
    """The API server proxies to no loopback address."""
    addresses = subprocess.run(
        ["hostname", "--all-ip-addresses"], capture_output=True, text=True, check=True
    ).stdout.split()
    return next((address for address in addresses if "." in address), None) or pytest.skip(
        "This machine has only a loopback address."
    )


def read_through_the_api_server(cluster, address, port):
    container = {"name": "main", "image": "dcgm-exporter", "ports": [{"containerPort": port}]}
    pod = cluster.create(
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": f"at-{port}", "namespace": "monitoring"},
            "spec": {"containers": [container]},
        }
    )
    status = {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]}
    pod = cluster.client.request("PUT", f"{cluster.client.path_of(pod)}/status", {**pod, "status": status})
    return Reader(cluster.client, fleet(), {}, Access())._scrape(evidence.evidence(exporter=pod))


def test_verify_reads_an_exporter_that_serves_tls(cluster, own_address, tmp_path):
    with exporter(OURS, own_address, loopback_tls(tmp_path)) as port:
        assert read_through_the_api_server(cluster, own_address, port) == exporter_page.parse(OURS)


@pytest.mark.parametrize(
    ("answer", "status", "words"), [(401, "skipped", "asks for a login"), (503, "fail", "does not answer: overloaded")]
)
def test_verify_keeps_what_an_exporter_answered(cluster, own_address, answer, status, words):
    with exporter("overloaded", own_address, status=answer) as port:
        gap = read_through_the_api_server(cluster, own_address, port)
    assert (gap.status, words in gap.reason) == (status, True)


def test_ours_runs_beside_aks_exporter_without_the_profiling_counters_unless_the_user_declines():
    assert plan(MANAGED).beside_aks == ["gpus"]
    counters = plan(MANAGED).counters_beside_aks
    assert "DCGM_FI_DEV_GPU_UTIL" in counters
    assert "_PROF_" not in counters
    assert plan(MANAGED, owners={"exporter": "external"}).beside_aks == []
    assert plan(MANAGED, daemon_set()).beside_aks == ["gpus"]
    assert plan({"rack": "a"}).beside_aks == []


@pytest.mark.parametrize(
    ("beside_aks", "copies"), [(["gpus"], 1), ([], 2)], ids=["our job", "a job that keeps everything"]
)
def test_the_pod_of_ours_and_the_load_of_aks_exporter_are_joined_and_nothing_counts_twice(tmp_path, beside_aks, copies):
    ours, of_aks = config.exporter_jobs(fleet(), MonitoringPlan(aks_exporter=True, beside_aks=beside_aks))
    node = {f"{NODE}name": "n1", f"{NODE}labelpresent_rack": "true", f"{NODE}label_rack": "a"}
    expected = {
        "gpufleet:gpu:power_watts": [100],
        "gpufleet:node:visible_gpus": [1],
        "gpufleet:pod:allocated_gpus": [1 / 7],
        "gpufleet:pod:busy_gpus": [0.1],
        "gpufleet:pod:utilisation_ratio": [0.7],
    }
    with exporter(OURS) as our_port, exporter(OF_AKS) as aks_port:
        jobs = [pod_target(ours, our_port), found_at(of_aks, aks_port, node)]
        with scraping(tmp_path, jobs, rules.groups({}, 1)) as store:
            wait_until(
                lambda: values(store, "gpufleet:pod:busy_gpus and on () gpufleet:pod:utilisation_ratio"),
                "the rules",
                30,
            )
            for name, value in expected.items():
                assert values(store, name) == pytest.approx(value), name
                assert values(store, rules.inline(name, "", {})) == pytest.approx(value), name
            assert store.activity_of("ml", "a") == 0.7
            assert values(store, 'count(DCGM_FI_DEV_POWER_USAGE{GPU_I_ID="7"})') == [copies]
            # Where only its profiling counters are kept, AKS's must not answer for an exporter that is down.
            assert values(store, 'count(up{job=~"gpu-exporter.*"})') == [copies]
            assert store.rule_errors() == []


@pytest.mark.parametrize(
    ("instances", "status"), [(["10.0.0.1:9400", "10.1.0.1:19400"], "pass"), (["10.1.0.1:19400"], "fail")]
)
def test_aks_exporter_is_no_second_scrape_of_ours_and_no_substitute(instances, status):
    stored = scrape.by_device(
        labels for instance in instances for labels in evidence.labels_for([["a"], []], job="gpu", instance=instance)
    )
    given = evidence.evidence(node=evidence.node(labels=MANAGED), stored=evidence.Stored(stored))
    assert [check.status for check in checks.of_node(given) if check.id == "monitoring.target"] == [status]


def test_a_slice_has_our_pod_and_the_activity_of_aks_exporter():
    series = exporter_page.with_activity(scrape_of(OURS), scrape_of(OF_AKS)).devices["GPU-0", 7]
    assert (series.pods, series.load) == ({"ml/a"}, 0.7)


def test_verify_warns_of_rules_that_the_operator_has_confined(cluster, tmp_path):
    # The operator adds this label to every rule.
    info = {
        "record": "gpufleet:rules:info",
        "expr": "vector(1)",
        "labels": {"format": "1", "namespace": "gpufleet-system"},
    }
    with scraping(tmp_path, [], [{"name": "gpufleet-series", "interval": "1s", "rules": [info]}]) as store:
        wait_until(store.has_our_rules, "the rules", 30)
        stores = Stores(cluster.client, stack.fleet(prometheus_url=store.address), Access())
        check = rule_checks.of_rules(stores, answers=True)
    assert (check.status, "excludedFromEnforcement" in check.remedy) == ("warn", True)
