"""The bundled configuration in a real Prometheus, and the user's dashboards."""

import json
import socket
import subprocess

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring import config, converge
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan import prometheus_source
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan.model import MonitoringPlan

from lab.azure.web import Reply, serving, url_of
from lab.host.credentials import loopback_tls
from lab.host.system import wait_until
from tests.support import admission, prometheus

PLANNED = MonitoringPlan(
    "bundled",
    exporter_pods=[{"namespace": "theirs", "selector": "app=dcgm", "port": 9400}],
    aks_exporter=True,
    scrape_namespaces=["jobs"],
    tenants=["confined"],
)
DASHBOARD = {
    "title": "Mine {{ x }}",
    "panels": [{"datasource": "${DS_P}"}],
    "__inputs": [{"name": "DS_P", "pluginId": "prometheus"}],
}


def fleet(**monitoring):
    return description.parse({**admission.SETTINGS, "monitoring": monitoring})


@pytest.mark.parametrize(
    ("image", "is_lenient"),
    [
        ("mirror:2.5/prometheus:v3.13.2", True),
        ("prom/prometheus@sha256:2abc", True),
        ("prom/prometheus:v2.55.1", False),
        ("p:2.53.0@sha256:abc", False),
    ],
)
def test_a_workload_may_send_no_content_type_and_prometheus_2_gets_no_setting_of_3(image, is_lenient):
    described = description.parse({**admission.SETTINGS, "images": {"prometheus": image}})
    job = config.bundled(described, PLANNED)["scrape_configs"][-1]
    assert (job["job_name"], "fallback_scrape_protocol" in job) == ("gpufleet-workloads", is_lenient)


def test_prometheus_loads_the_rules_finds_the_alertmanager_and_writes_remotely(tmp_path):
    received, listener = [], socket.create_server(("127.0.0.1", 0))
    url = url_of(listener)
    store = {
        "url": f"{url}/push",
        "headers": {"X-Scope-OrgID": "ml"},
        "tls_config": {"ca_file": "ca.crt"},
        "queue_config": {"batch_send_deadline": "1s"},
    }
    (item,) = converge.for_prometheus(
        None, fleet(interval=1, alertmanagers=f"{url}/main", remote_write=store), PLANNED, False
    )["definitions"]
    for name, text in item["data"].items():
        (tmp_path / name).write_text(text)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    ours = prometheus_source.find({}, description.parse({"prometheus_url": f"http://{address}"}))
    with serving(listener, loopback_tls(tmp_path), lambda request: received.append(request) or Reply(200)):
        # With no environment, its discovery finds no cluster to ask.
        server = subprocess.Popen([*prometheus.server(), f"--web.listen-address={address}"], cwd=tmp_path, env={})
        try:
            wait_until(
                lambda: server.poll() is not None or any(request.path == "/push" for request in received),
                "a remote write",
                60,
            )
            assert (ours.has_our_rules(), ours.rule_errors(), received[0].headers["x-scope-orgid"]) == (True, [], "ml")
            wait_until(
                lambda: ours._get("alertmanagers")["activeAlertmanagers"] == [{"url": f"{url}/main/api/v2/alerts"}],
                "the Alertmanager",
                30,
            )
        finally:
            server.kill()
            server.wait()


@pytest.mark.parametrize(
    "entry",
    [
        "https://me:marker@mimir.example",
        {"url": "https://mimir.example", "basic_auth": {"password": "marker"}},
        {"headers": {"Authorization": "marker"}},
        {"headers": {"X-API-Key": "marker"}},
        {"proxy_url": "http://me:marker@proxy"},
        {"a": [{"client_secret": "marker"}]},
    ],
)
def test_a_secret_is_kept_out_of_the_config_map_and_the_message(entry):
    with pytest.raises(FleetError, match="Name a Secret") as raised:
        fleet(remote_write=entry)
    assert "marker" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_dashboard_gets_a_uid_and_the_data_source(tmp_path, encoding):
    (tmp_path / "Mine.JSON").write_text(
        json.dumps({"dashboard": DASHBOARD}, indent=1).replace("\n", "\r\n"), encoding=encoding
    )
    (text,) = converge.for_grafana(None, fleet(dashboards=str(tmp_path)), PLANNED, False)["definitions"][-1][
        "data"
    ].values()
    assert [json.loads(text)[key] for key in ("title", "panels")] == [
        DASHBOARD["title"],
        [{"datasource": "gpufleet-prometheus"}],
    ]
    with pytest.raises(FleetError, match="which another dashboard also has"):
        converge.for_grafana(None, fleet(dashboards=[str(tmp_path)] * 2), PLANNED, False)


@pytest.mark.parametrize(
    ("content", "message"),
    [("{", "is not JSON"), ("[]", "is not a dashboard"), ('{"title": "a", "uid": "a/b"}', "is not a dashboard")],
)
def test_a_bad_dashboard_is_named(tmp_path, content, message):
    (tmp_path / "bad.json").write_text(content)
    with pytest.raises(FleetError, match=rf"bad\.json {message}"):
        converge.for_grafana(None, fleet(dashboards=str(tmp_path / "bad.json")), PLANNED, False)


def test_a_url_gets_the_token_the_headers_and_the_selector_over_tls(tmp_path):
    seen, listener = [], socket.create_server(("127.0.0.1", 0))

    def answer(request):
        seen.append(request)
        if request.path.startswith("/moved"):
            return Reply(302, None, {"Location": "/api/v1/query"})
        return (
            Reply(200, {"data": {"result": []}})
            if request.headers.get("authorization") == "Bearer marker"
            else Reply(401, {"error": "who?"})
        )

    def store(path="", **changes):
        settings = {
            "url": url + path,
            "token": "marker\n",
            "ca_cert": str(tmp_path / "ca.crt"),
            "headers": "X-Scope-OrgID=ml",
            "selector": {"cluster": 'a"b'},
        }
        return prometheus_source.find(
            {}, description.parse({f"prometheus_{key}": value for key, value in (settings | changes).items()})
        )

    with serving(listener, loopback_tls(tmp_path), answer):
        url = url_of(listener)
        assert (store().witnesses(), store().query("1+" * 3000 + "1")) == ([], [])
        assert (seen[0].headers["x-scope-orgid"], 'cluster="a\\"b"' in seen[0].query["query"], seen[1].method) == (
            "ml",
            True,
            "POST",
        )
        for bad, message in (
            (store(token="other"), "401: who.*prometheus_token"),
            (store(ca_cert=None), "prometheus_ca_cert"),
            (store("/moved"), "302"),
        ):
            with pytest.raises(FleetError, match=message):
                bad.query("1")
    assert len(seen) == 4
