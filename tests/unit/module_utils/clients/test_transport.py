"""REST and exec reach the API server in the same way, with the same credentials."""

import contextlib
import datetime
import json
import os
import ssl
import sys
import time
import traceback
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube import credentials, pod_exec, retries
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.client import Client
from cryptography import x509

from tests.support import loopback

POD = {"metadata": {"namespace": "jobs", "name": "trainer"}}
LOGIN, LOGIN_IN_URL = "ops:s3cr3t@/", "ops:s3cr3t%40%2F"
# It prints the next of the answers in its folder. The pause lets the other threads catch up.
PLUGIN = """
import json, pathlib, sys, time
folder = pathlib.Path(sys.argv[1])
with (folder / "runs").open("a") as runs:
    runs.write(".")
time.sleep(0.1)
answers = json.loads((folder / "answers").read_text())
status = answers[min(len((folder / "runs").read_text()), len(answers)) - 1] or sys.exit("the session has ended")
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}))
"""


def rest(client):
    assert client.get("/version") == {"answered": True}


def command(client):
    assert pod_exec.run(client, POD, ["true"]).stdout == b"ran"


@pytest.fixture(params=[rest, command])
def call(request):
    return request.param


@pytest.fixture(autouse=True)
def no_proxy_and_no_pauses(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    pauses = []
    monkeypatch.setattr(retries, "time", types.SimpleNamespace(sleep=pauses.append, monotonic=lambda: sum(pauses)))


class Site:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.authority = loopback.Authority(folder)
        self.serve(self.authority.serving("api"))

    def serve(self, tls):
        self.api = self.stack.enter_context(loopback.running(loopback.Api, tls, expired=[]))
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.api.server_port}"

    def proxy(self, handler=loopback.Proxy, tls=None, login="", refusals=()):
        settings = {"target": self.api.server_port, "login": login, "refusals": list(refusals)}
        proxy = self.stack.enter_context(loopback.running(handler, tls, **settings))
        proxy.address = f"127.0.0.1:{proxy.server_port}"
        return proxy

    def kubeconfig(self, user=None, **cluster):
        cluster = {"server": self.url, "certificate_authority": str(self.authority.file), **cluster}
        config = {
            "current-context": "prod",
            "contexts": [{"name": "prod", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {key.replace("_", "-"): value for key, value in cluster.items()}}],
            "users": [{"name": "u", "user": user or {"token": "t"}}],
        }
        (self.folder / "config").write_text(json.dumps(config))
        return str(self.folder / "config")

    def client(self, user=None, **cluster):
        return Client({"kubeconfig": self.kubeconfig(user, **cluster)})

    def plugin(self, *answers):
        (self.folder / "answers").write_text(json.dumps(answers))
        arguments = ["-S", "-c", PLUGIN, str(self.folder)]
        return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": arguments}}

    def plugin_runs(self):
        return len((self.folder / "runs").read_text())

    def certificate(self, name):
        certificate, key = self.authority.issue(name)
        return {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}


@pytest.fixture
def site(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Site(tmp_path, stack)


def refusal(call, make_client):
    with pytest.raises(FleetError) as raised:
        call(make_client())
    assert "s3cr3t" not in "".join(traceback.format_exception(raised.value))
    return str(raised.value)


def test_a_ca_without_key_identifiers_is_trusted_where_python_is_strict(site, call, monkeypatch):
    def strictly(create):
        def create_as_python_3_13(*arguments, **options):
            context = create(*arguments, **options)
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            return context

        return create_as_python_3_13

    monkeypatch.setattr(ssl, "create_default_context", strictly(ssl.create_default_context))
    monkeypatch.setattr(
        urllib3.connection, "create_urllib3_context", strictly(urllib3.connection.create_urllib3_context)
    )
    with pytest.raises(urllib3.exceptions.SSLError, match="Key Identifier"):
        urllib3.PoolManager(ca_certs=str(site.authority.file)).request("GET", site.url, retries=False)
    call(site.client())


def test_a_host_and_a_token_need_no_kubeconfig(site, call):
    call(Client({"host": site.url, "api_key": "given", "ca_cert": str(site.authority.file)}))
    assert site.api.heard == [("given", None, None)]


def test_another_authority_is_refused_unless_verification_is_off(site, call):
    other = str(loopback.Authority(site.folder, "other").file)
    message = refusal(call, lambda: site.client(certificate_authority=other))
    assert f"The certificate of {site.url} is not trusted" in message
    assert site.api.heard == []
    call(site.client(certificate_authority=other, insecure_skip_tls_verify=True))


def test_a_ca_file_that_is_no_certificate_is_named(site, call):
    (site.folder / "notes").write_text("no certificate")
    assert f"{site.folder}/notes" in refusal(call, lambda: site.client(certificate_authority="notes"))


@pytest.mark.parametrize("proxied", [False, True])
def test_the_certificate_must_have_the_servers_name_or_tls_server_name(site, call, proxied):
    site.serve(site.authority.serving("api", x509.DNSName("kubernetes.default")))
    route = {"proxy_url": f"http://{site.proxy().address}"} if proxied else {}
    assert "tls-server-name" in refusal(call, lambda: site.client(**route))
    assert "tls-server-name" in refusal(call, lambda: site.client(tls_server_name="other.default", **route))
    assert site.api.heard == []
    call(site.client(tls_server_name="kubernetes.default", **route))


def test_a_client_certificate_is_shown(site, call):
    certificate, key = site.authority.issue("admin")
    call(site.client({"client-certificate": certificate.name, "client-key": key.name}))
    call(site.client(site.plugin(site.certificate("from-plugin"))))
    assert [heard.certificate for heard in site.api.heard] == ["admin", "from-plugin"]


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy"])
def test_the_environments_proxy_is_used_with_its_login(site, call, monkeypatch, variable):
    proxy = site.proxy(login=LOGIN)
    monkeypatch.setenv(variable, f"http://{LOGIN_IN_URL}@{proxy.address}")
    call(site.client())
    assert proxy.heard == [site.url.removeprefix("https://")]
    assert site.api.heard == [("t", None, None)]


@pytest.mark.parametrize("exempt", ["127.0.0.1", "example.com, 127.0.0.0/8", "*"])
def test_no_proxy_exempts_the_server(site, call, monkeypatch, exempt):
    proxy = site.proxy()
    monkeypatch.setenv("HTTPS_PROXY", proxy.address)
    monkeypatch.setenv("NO_PROXY", exempt)
    call(site.client())
    assert proxy.heard == []


def test_the_kubeconfigs_proxy_wins_over_the_environment(site, call, monkeypatch):
    named, other = site.proxy(login=LOGIN), site.proxy()
    monkeypatch.setenv("HTTPS_PROXY", f"http://{other.address}")
    monkeypatch.setenv("NO_PROXY", "*")
    call(site.client(proxy_url=f"http://{LOGIN_IN_URL}@{named.address}"))
    assert (len(named.heard), other.heard) == (1, [])


def test_a_proxy_may_have_tls_of_its_own(site, call):
    proxy = site.proxy(tls=site.authority.serving("proxy", x509.DNSName("localhost")), login=LOGIN)
    call(site.client(proxy_url=f"https://{LOGIN_IN_URL}@localhost:{proxy.server_port}"))
    assert len(proxy.heard) == 1


def test_a_proxy_that_is_not_trusted_gets_no_login(site, call):
    tls = loopback.Authority(site.folder, "other").serving("proxy", x509.DNSName("localhost"))
    proxy = site.proxy(tls=tls, login=LOGIN)
    url = f"https://{LOGIN_IN_URL}@localhost:{proxy.server_port}"
    assert f"the proxy https://localhost:{proxy.server_port}" in refusal(call, lambda: site.client(proxy_url=url))
    assert proxy.heard == []


def test_a_socks_proxy_is_used_with_its_login(site, call):
    proxy = site.proxy(loopback.Socks)
    call(site.client(proxy_url=f"socks5://{LOGIN_IN_URL}@{proxy.address}"))
    assert proxy.heard == [tuple(LOGIN.split(":"))]


def test_a_server_without_tls_goes_by_http_proxy(site, call, monkeypatch):
    site.serve(None)
    proxy = site.proxy(login=LOGIN)
    monkeypatch.setenv("HTTP_PROXY", f"http://{LOGIN_IN_URL}@{proxy.address}")
    call(site.client())
    assert len(proxy.heard) == 1


def test_a_proxy_that_refuses_is_named_at_once_without_the_login(site, call):
    proxy = site.proxy(login="another:login")
    url = f"http://{LOGIN_IN_URL}@{proxy.address}"
    assert f"The proxy http://{proxy.address} answers 407" in refusal(call, lambda: site.client(proxy_url=url))
    assert len(proxy.heard) == 1


def test_a_server_that_restarts_behind_a_proxy_is_waited_for(site, call):
    call(site.client(proxy_url=f"http://{site.proxy(refusals=[502, 503, 503, 504]).address}"))


def test_a_proxy_that_hangs_up_is_named_without_the_login(site, call):
    proxy = site.proxy(lambda *_: None)
    url = f"http://{LOGIN_IN_URL}@{proxy.address}"
    assert f"through the proxy http://{proxy.address} cannot be reached" in refusal(
        call, lambda: site.client(proxy_url=url)
    )


def in_an_hour():
    return (datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")


def in_16_threads(call, client):
    """Each thread's error, or None."""
    with ThreadPoolExecutor(16) as threads:
        return [done.exception() for done in [threads.submit(call, client) for _ in range(16)]]


@pytest.fixture
def a_minute_passes(monkeypatch):
    ahead = []
    clock = types.SimpleNamespace(
        monotonic=lambda: time.monotonic() + sum(ahead), time=lambda: time.time() + sum(ahead)
    )
    monkeypatch.setattr(credentials, "time", clock)
    return lambda: ahead.append(60)


EXPIRED = {"expirationTimestamp": "2020-01-01T00:00:00Z"}


def test_a_token_that_lasts_runs_the_plugin_once(site, call, a_minute_passes):
    client = site.client(site.plugin({"token": "first", "expirationTimestamp": in_an_hour()}))
    call(client)
    a_minute_passes()
    call(client)
    assert ({heard.token for heard in site.api.heard}, site.plugin_runs()) == ({"first"}, 1)


def test_an_expired_token_runs_the_plugin_once_for_all_threads(site, call, a_minute_passes):
    client = site.client(
        site.plugin({"token": "first", **EXPIRED}, {"token": "second", "expirationTimestamp": in_an_hour()})
    )
    a_minute_passes()
    assert in_16_threads(call, client) == [None] * 16
    assert ({heard.token for heard in site.api.heard}, site.plugin_runs()) == ({"second"}, 2)


def test_a_plugin_that_fails_does_so_once_for_all_threads(site, call, a_minute_passes):
    client = site.client(site.plugin({"token": "first", **EXPIRED}, None))
    a_minute_passes()
    assert all("the session has ended" in str(error) for error in in_16_threads(call, client))
    assert (site.api.heard, site.plugin_runs()) == ([], 2)


def test_a_token_that_expires_unannounced_is_renewed_once(site, call):
    client = site.client(site.plugin({"token": "first"}, {"token": "second"}))
    site.api.expired.append("first")
    assert in_16_threads(call, client) == [None] * 16
    assert site.plugin_runs() == 2


def test_a_token_that_stays_refused_is_an_error(site, call):
    site.api.expired.append("t")
    assert "refused the credentials (401)" in refusal(call, site.client)
    assert len(site.api.heard) == 1


def test_an_expired_certificate_of_a_plugin_is_renewed(site, call, a_minute_passes):
    client = site.client(site.plugin({**site.certificate("first"), **EXPIRED}, site.certificate("second")))
    a_minute_passes()
    call(client)
    assert site.api.heard[-1].certificate == "second"
