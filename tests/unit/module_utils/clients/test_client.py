"""What a healthy API server does not do on demand: overload, and pages and replies of any size."""

import gzip
import json
import threading
import types
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube import retries
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.client import Client

from lab.host.system import wait_until


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, self.headers["Authorization"]))
            status, body, *headers = server.answers.pop(0)
            if not status:
                return
            self.send_response(status)
            for header in [("Retry-After", "7"), *headers]:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def page(name, token):
    return 200, {"metadata": {"continue": token}, "items": [{"metadata": {"name": name}}]}


@pytest.fixture
def pauses(monkeypatch):
    """The clock moves only by these."""
    taken = []
    monkeypatch.setattr(retries, "time", types.SimpleNamespace(sleep=taken.append, monotonic=lambda: sum(taken)))
    return taken


def connect(server, **options):
    return Client({"host": server.url, "api_key": "t", **options})


HANG_UP = (None, None)


def test_a_server_that_has_answered_is_waited_for_and_may_refuse_as_it_starts(server, pauses):
    server.answers = [(200, {}), *[HANG_UP] * 20, (403, {}), (200, {"back": True})]
    client = connect(server)
    assert [client.get("/nodes"), client.get("/nodes")] == [{}, {"back": True}]
    assert sum(pauses) > 60


@pytest.mark.parametrize(
    ("answer", "message"), [(HANG_UP, "cannot be reached"), ((429, b"Too many requests"), "throttles this run")]
)
def test_an_outage_is_waited_for_once_and_not_by_each_request(server, pauses, answer, message):
    server.answers = [answer] * 1000
    client = connect(server, retry_for=30)
    for _ in range(100):
        with pytest.raises(FleetError, match=message):
            client.get("/nodes")
    assert 30 <= sum(pauses) < 40


def test_a_server_that_never_answered_is_given_up_soon(server, pauses):
    server.answers = [HANG_UP] * 100
    with pytest.raises(FleetError, match="cannot be reached"):
        connect(server).get("/nodes")
    assert sum(pauses) < 15


@pytest.mark.parametrize(
    ("path", "body"),
    [("/eviction", {"details": {"causes": [{"reason": "DisruptionBudget"}]}}), ("/pods/a/proxy/metrics", {})],
)
def test_a_429_from_a_budget_or_a_pod_is_no_outage(server, pauses, path, body):
    server.answers = [(429, {"message": "not now", **body})]
    with pytest.raises(FleetError, match="not now"):
        connect(server).send("GET", path, tries=1)
    assert pauses == []


@pytest.mark.parametrize(
    "answer",
    [
        (200, b"", ("Content-Length", str(2**40))),
        (200, gzip.compress(bytes(2**23)), ("Content-Encoding", "gzip")),
        (503, bytes(2**20 + 1)),
    ],
    ids=["announced", "compressed", "an error"],
)
def test_a_reply_past_its_limit_is_refused_at_once(server, answer):
    server.answers = [answer]
    with pytest.raises(FleetError, match="The reply to GET /nodes is larger than 1 MiB"):
        connect(server).send("GET", "/nodes", most=2**20)


def test_a_login_page_in_the_servers_place_is_named(server):
    server.answers = [(200, b"<html>")]
    with pytest.raises(FleetError, match="with something other than JSON"):
        connect(server).get("/nodes")


def test_overload_is_retried_after_the_time_asked_and_pages_are_followed(server, pauses):
    server.answers = [(429, {}), page("a", "next"), (503, {}), page("b", "")]
    assert [item["metadata"]["name"] for item in Client({"host": server.url, "api_key": "t"}).each("/nodes")] == [
        "a",
        "b",
    ]
    assert pauses == [7, 7]
    assert server.requests[-1] == ("/nodes?limit=500&continue=next", "Bearer t")


def names(server):
    return [item["metadata"]["name"] for item in connect(server).each("/nodes")]


def test_the_next_page_is_asked_for_before_it_is_needed(server):
    server.answers = [page("a", "next"), page("b", "")]
    items = connect(server).each("/nodes")
    next(items)
    wait_until(lambda: not server.answers, "the second request", 10, 0.01)
    assert [item["metadata"]["name"] for item in items] == ["b"]
    assert len(server.requests) == 2


def test_an_items_text_is_not_taken_for_the_token_that_follows_it(server):
    custom = {"items": [{"metadata": {"name": "a"}, "continue": "forged"}], "metadata": {"continue": "next"}}
    server.answers = [(200, custom), page("b", "")]
    assert names(server) == ["a", "b"]
    assert [path for path, __ in server.requests] == ["/nodes?limit=500", "/nodes?limit=500&continue=next"]


def test_a_list_that_expires_goes_on_with_the_token_that_the_server_offers(server):
    server.answers = [page("a", "old"), (410, {"metadata": {"continue": "rest"}}), page("b", "")]
    assert names(server) == ["a", "b"]
    assert server.requests[-1][0] == "/nodes?limit=500&continue=rest"


def test_a_list_that_expires_with_no_such_token_starts_again_and_repeats_nothing(server):
    server.answers = [page("b", "old"), (410, {}), page("a", "1"), page("b", "2"), page("c", "")]
    assert names(server) == ["b", "a", "c"]
    assert server.requests[2][0] == "/nodes?limit=500"


def test_a_list_that_always_expires_is_an_error(server):
    server.answers = [page("a", "old"), (410, {})] * 20
    with pytest.raises(FleetError, match="The list of /nodes keeps expiring"):
        names(server)


def test_a_refusal_is_not_retried(server):
    server.answers = [(403, {"message": "nodes is forbidden"})]
    with pytest.raises(FleetError, match="nodes is forbidden"):
        Client({"host": server.url, "api_key": "t"}).get("/nodes")


@pytest.mark.parametrize(
    ("user", "context", "message"),
    [
        (
            {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "/nonexistent/kubelogin"}},
            None,
            "credential plugin failed",
        ),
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
