"""Credentials that are wrong, damaged or in the wrong place stay out of a job's -vvv output and events. tests/awx has those that work."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from ansible_collections.gpufleet.cluster.plugins.module_utils._common import FleetError
from ansible_collections.gpufleet.cluster.plugins.modules import usage_info

from lab.azure.server import running
from lab.host import credentials
from tests.support import arm, awx

MARKER = "s3cr3tMARKER"
LOCALHOST = {"all": {"hosts": ["localhost"]}, "_meta": {"hostvars": {"localhost": {"ansible_connection": "local"}}}}


class Refusing(BaseHTTPRequestHandler):
    """Some gateways quote what they refuse."""

    def do_GET(self):
        heard = [self.headers.get(name, "") for name in ("Authorization", "X-Api-Key")]
        self.server.heard.append(heard)
        body = json.dumps({"error": f"{heard[0].rpartition(' ')[2]} and {heard[1]} are not known"}).encode()
        self.send_response(401)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def gateway(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        server.socket = credentials.loopback_tls(tmp_path).wrap_socket(server.socket, server_side=True)
        server.heard, server.url, server.ca = [], f"https://127.0.0.1:{server.server_port}", (tmp_path / "ca.crt").read_text()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_refused_prometheus_credential(server, gateway):
    server.inventory = LOCALHOST
    inputs = {"url": gateway.url, "token": f"token-{MARKER}", "headers": f"X-Api-Key=key-{MARKER}", "ca_cert": gateway.ca}
    job = server.launch("gpufleet usage", [(awx.PROMETHEUS, inputs)], ok=False)
    assert gateway.heard[0] == [f"Bearer token-{MARKER}", f"key-{MARKER}"]
    assert ("are not known. Check gpufleet_prometheus_token" in job.text, job.shows(MARKER)) == (True, [])


def test_a_refused_azure_credential(server, tmp_path):
    with running(tmp_path / "azure") as azure:
        given = azure.settings
        cluster = {key: value for key, value in arm.sign_in(given).items() if key in ("resource_group", "cluster", "endpoint", "authority", "ca_bundle")}
        server.inventory = {**LOCALHOST, "all": {"hosts": ["localhost"], "vars": {"gpufleet_aks": {**cluster, "fetch_kubeconfig": "user"}}}}
        inputs = {"subscription": given["subscription_id"], "client": given["client_id"], "tenant": given["tenant_id"], "secret": MARKER}
        job = server.launch("gpufleet verify", [(awx.AZURE, inputs)], ok=False)
    assert ("sign-in service_principal failed" in job.text, job.shows(MARKER)) == (True, [])


def kubeconfig(folder, url, token=MARKER):
    return yaml.safe_dump(json.loads(credentials.kubeconfig(url, token, folder)))


def test_a_refused_kubeconfig(server, gateway, tmp_path):
    credential = (awx.KUBECONFIG, {"kubeconfig": kubeconfig(tmp_path, gateway.url)})
    said = server.update_inventory(credential)
    job = server.launch("gpufleet site", [credential], ok=False)
    assert gateway.heard[-1][0] == f"Bearer {MARKER}"
    assert ["refused the credentials" in " ".join(text.split()) for text in (said, job.text)] == [True, True]
    assert (MARKER in said, job.shows(MARKER)) == (False, [])


def test_a_kubeconfig_given_as_a_map(server, gateway, tmp_path):
    server.inventory = LOCALHOST
    job = server.launch("gpufleet verify", [], passed_on={"gpufleet_kubeconfig": yaml.safe_load(kubeconfig(tmp_path, gateway.url))}, ok=False)
    assert ("must be a file's path" in job.text, job.shows(MARKER)) == (True, [])


def test_the_message_for_a_mistake_quotes_no_credential(server, gateway, tmp_path, monkeypatch):
    def file(content):
        return server.inject(awx.KUBECONFIG, {"kubeconfig": content})[0], {}

    def bearer(token=MARKER, host=gateway.url):
        return server.inject(awx.BEARER, {"host": host, "bearer_token": token, "ssl_ca_cert": gateway.ca})[0], {}

    def prometheus(**settings):
        return {}, {f"prometheus_{key}": value for key, value in {"url": gateway.url, "ca_cert": str(tmp_path / "ca.crt"), **settings}.items()}

    with_login, sound = gateway.url.replace("//", f"//sre:{MARKER}%21@"), kubeconfig(tmp_path, gateway.url)
    cases = [
        (bearer(), "refused the credentials"),
        (bearer(f"{MARKER}\nfolded"), "is not one line"),
        (bearer(host=with_login), "must hold no password"),
        (file(kubeconfig(tmp_path, gateway.url, f"{MARKER}\n")), "refused the credentials"),
        (file(kubeconfig(tmp_path, gateway.url, f"{MARKER}\nfolded")), "is not one line"),
        (file(kubeconfig(tmp_path, with_login)), "must hold no password"),
        (file(sound.replace(MARKER, f"{MARKER}: [")), "is not valid"),
        (file(MARKER), "is not valid"),
        (({"KUBECONFIG": sound}, {}), "must be a file's path"),
        (({"KUBECONFIG": base64.b64encode(sound.encode()).decode()}, {}), "must be a file's path"),
        (prometheus(url=with_login), "answered 401: (hidden) and"),
        (prometheus(token=f"{MARKER}\nfolded"), "must be one line"),
        (prometheus(headers=f"X-Api-Key: {MARKER}"), "must be a map"),
        (prometheus(headers={f"X-Api-Key:{MARKER}": None}), "is not a header's name"),
    ]
    wrong = []
    for (environment, settings), expected in cases:
        with monkeypatch.context() as patched, pytest.raises(FleetError) as raised:
            for name, value in environment.items():
                patched.setenv(name, value)
            usage_info.work({"settings": settings}, False)
        wrong += [str(raised.value)] if MARKER in str(raised.value) or expected not in str(raised.value) else []
    assert wrong == []
