"""What a healthy API server does not do on demand: overload, and pages of any size."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._common import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._kube import client as client_module
from ansible_collections.gpufleet.cluster.plugins.module_utils._kube.client import Client


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, self.headers["Authorization"]))
            status, body = server.answers.pop(0)
            self.send_response(status)
            self.send_header("Retry-After", "7")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def page(name, token):
    return 200, {"items": [{"metadata": {"name": name}}], "metadata": {"continue": token}}


def test_overload_is_retried_after_the_time_asked_and_pages_are_followed(server, monkeypatch):
    pauses = []
    monkeypatch.setattr(client_module.time, "sleep", pauses.append)
    server.answers = [(429, {}), page("a", "next"), (503, {}), page("b", "")]
    assert [item["metadata"]["name"] for item in Client({"host": server.url, "api_key": "t"}).each("/nodes")] == ["a", "b"]
    assert pauses == [7, 7]
    assert server.requests[-1] == ("/nodes?limit=500&continue=next", "Bearer t")


def test_a_refusal_is_not_retried(server):
    server.answers = [(403, {"message": "nodes is forbidden"})]
    with pytest.raises(FleetError, match="nodes is forbidden"):
        Client({"host": server.url, "api_key": "t"}).get("/nodes")


@pytest.mark.parametrize(
    ("user", "context", "message"),
    [
        ({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "/nonexistent/kubelogin"}}, None, "credential plugin failed"),
        ({"token": "t"}, "prd", "has no context prd. Did you mean prod?"),
    ],
)
def test_credentials_that_do_not_work_are_an_error_and_no_request(server, tmp_path, user, context, message):
    config = {
        "current-context": "prod",
        "contexts": [{"name": "prod", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": server.url}}],
        "users": [{"name": "u", "user": user}],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    with pytest.raises(FleetError) as refusal:
        Client({"kubeconfig": str(tmp_path / "config"), "context": context}).get("/nodes")
    assert message in str(refusal.value)
    assert server.requests == []


def test_a_broken_kubeconfig_is_not_quoted(tmp_path):
    (tmp_path / "config").write_text("users: [token: marker-token: x: [")
    with pytest.raises(FleetError) as refusal:
        Client({"kubeconfig": str(tmp_path / "config")})
    assert "marker-token" not in str(refusal.value)


def test_a_named_kubeconfig_that_is_missing_does_not_fall_back(server, monkeypatch):
    monkeypatch.setenv("K8S_AUTH_HOST", server.url)
    monkeypatch.setenv("K8S_AUTH_API_KEY", "t")
    with pytest.raises(FleetError, match="There is no kubeconfig at /nonexistent/config"):
        Client({"kubeconfig": "/nonexistent/config"})
