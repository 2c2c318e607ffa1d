"""Signing in to an Azure Monitor workspace, against stand-ins for it and for Entra."""

import contextlib
import json
import time

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base import clock
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan import prometheus_source

from lab.azure import web
from tests.support import arm, workspace

AUDIENCE = "https://prometheus.monitor.azure.com"


@pytest.fixture
def serve(azure, tmp_path, monkeypatch):
    azure.entra.resource = AUDIENCE
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            workspace.serving(tmp_path / "workspace", monkeypatch, azure.entra.tokens, **options)
        )


@pytest.fixture
def connect(azure):
    def connected(served, aks=None, **settings):
        described = {**served.settings, "aks": arm.sign_in(azure.settings) | (aks or {}), **settings}
        return prometheus_source.find({}, description.parse(described))

    return connected


def bearers(served):
    return [request.headers.get("authorization") for request in served.requests]


@pytest.mark.parametrize("domain", ["com", "us", "cn"])
def test_each_cloud_has_its_audience(azure, serve, connect, domain):
    azure.entra.resource = f"https://prometheus.monitor.azure.{domain}"
    served = serve(host=f"ml-a1b2.region.prometheus.monitor.azure.{domain}")
    store = connect(served, prometheus_headers={"x-ms-azure-scoping": "prod"})
    assert [store.query(promql) for promql in ("up", f'up{{job="{"x" * 5000}"}}')] == [[], []]
    assert [(request.method, request.headers["x-ms-azure-scoping"]) for request in served.requests] == [
        ("GET", "prod"),
        ("POST", "prod"),
    ]


def test_with_no_description_the_environment_signs_in(azure, serve, connect, monkeypatch):
    store = prometheus_source.find({}, description.parse(serve().settings))
    with pytest.raises(FleetError, match="No Azure sign-in method is set"):
        store.query("up")
    for key in ("subscription_id", "tenant_id", "client_id", "client_secret"):
        monkeypatch.setenv(f"AZURE_{key.upper()}", azure.settings[key])
    monkeypatch.setenv("AZURE_CLOUD_ENVIRONMENT", azure.settings["endpoint"])
    monkeypatch.setenv("AZURE_AUTHORITY_HOST", azure.settings["authority"])
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", azure.settings["ca_cert"])
    assert store.query("up") == []


def test_a_token_is_kept_and_renewed_before_its_end(azure, serve, connect, monkeypatch, tmp_path):
    start = int(time.time())
    monkeypatch.setenv("PATH", str(tmp_path))
    served = serve()
    store = connect(served, {"auth": "cli"})
    for name, seconds in (("first", 0), ("unasked", 3000), ("second", 3400), ("unasked", 3700)):
        answer = json.dumps({"accessToken": name, "expires_on": start + seconds + 3600})
        (tmp_path / "az").write_text(f"#!/bin/sh\ncase \"$*\" in *'--resource {AUDIENCE}'*) echo '{answer}'; esac\n")
        (tmp_path / "az").chmod(0o755)
        azure.entra.tokens.add(name)
        monkeypatch.setattr(clock, "now", lambda seconds=seconds: start + seconds)
        store.query("up")
    assert bearers(served) == ["Bearer first"] * 2 + ["Bearer second"] * 2


@pytest.mark.parametrize(
    "given", [{"prometheus_token": "mine"}, {"prometheus_headers": {"authorization": "Bearer mine"}}]
)
def test_the_users_own_token_is_used_with_no_sign_in(azure, serve, connect, given):
    served = serve()
    with pytest.raises(FleetError, match="Check gpufleet_prometheus_token"):
        connect(served, **given).query("up")
    assert (bearers(served), azure.entra.tokens) == (["Bearer mine"], set())


def test_another_host_gets_no_token(azure, serve, connect):
    served = serve(host="ml.prometheus.monitor.azure.com.example")
    with pytest.raises(FleetError, match="answered 401"):
        connect(served).query("up")
    assert (bearers(served), azure.entra.tokens) == ([None], set())


@pytest.mark.parametrize(
    "url",
    [
        "http://ml.eastus.prometheus.monitor.azure.com",
        "https://ml.eastus.prometheus.monitor.azure.com@store.example",
        "https://ml.eastus.prometheus.monitor.azure.com:443@store.example",
        "https://store.example/ml.eastus.prometheus.monitor.azure.com",
        "https://store.example#.prometheus.monitor.azure.com",
        "https://store.example\\.prometheus.monitor.azure.com",
        "https://ml.eastus.my-prometheus.monitor.azure.com",
        "https://ml.eastus.prometheus.monitor.azure.de",
    ],
)
def test_an_address_that_only_looks_like_a_workspace_is_none(url):
    assert description.parse({"prometheus_url": url}).source.workspace is None


def test_a_workspace_may_be_written_in_capitals_and_with_its_port():
    source = description.parse({"prometheus_url": "https://ML.EastUS.prometheus.monitor.azure.com:443/"}).source
    assert source.workspace.audience == AUDIENCE


def test_a_redirect_is_not_followed(serve, connect):
    served = serve()
    served.faults.append(web.Reply(307, headers={"Location": f"{served.settings['prometheus_url']}/elsewhere"}))
    with pytest.raises(FleetError, match="answered 307"):
        connect(served).query("up")
    assert len(served.requests) == 1


def test_a_sign_in_of_another_cloud_is_refused_before_any_request(serve, connect):
    served = serve(host="ml.chinaeast.prometheus.monitor.azure.cn")
    with pytest.raises(FleetError, match="AZURE_CLOUD_ENVIRONMENT to AzureChinaCloud"):
        connect(served, {"endpoint": None}).query("up")
    assert served.requests == []


def test_a_refusal_names_the_role_or_the_sign_in_and_no_secret(azure, serve, connect):
    served = serve()
    store = connect(served)
    store.query("up")
    token = azure.entra.tokens.pop()
    with pytest.raises(FleetError, match=r"token \(hidden\) is not valid.*Monitoring Data Reader") as raised:
        store.query("up")
    assert token not in str(raised.value)
    with pytest.raises(FleetError, match=r"sign-in service_principal failed.*AADSTS7000215"):
        connect(served, {"client_secret": "wrong"}).query("up")


def test_a_throttled_query_waits_for_the_next_window_and_not_for_ever(serve, connect, monkeypatch):
    pauses = []
    monkeypatch.setattr(clock, "sleep", pauses.append)
    served = serve()
    served.faults += [web.Reply(429)] * 2
    store = connect(served)
    assert (store.query("up"), pauses) == ([], [30, 30])
    served.faults += [web.Reply(429)] * 50
    with pytest.raises(FleetError, match="answered 429"):
        store.query("up")
