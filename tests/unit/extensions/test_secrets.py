"""Credentials that are wrong, damaged or in the wrong place stay out of a job's -vvv output and events. tests/awx has those that work."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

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


def test_mistakes_with_credentials(server, gateway, tmp_path):
    def config(token=MARKER, url=gateway.url):
        return yaml.safe_dump(json.loads(credentials.kubeconfig(url, token, tmp_path)))

    def file(content):
        return server.inject(awx.KUBECONFIG, {"kubeconfig": content})[0], {}

    def bearer(token=MARKER, host=gateway.url):
        return server.inject(awx.BEARER, {"host": host, "bearer_token": token, "ssl_ca_cert": gateway.ca})[0], {}

    def prometheus(**settings):
        return {}, {f"gpufleet_prometheus_{key}": value for key, value in {"url": gateway.url, "ca_cert": str(tmp_path / "ca.crt"), **settings}.items()}

    with_login = gateway.url.replace("//", f"//sre:{MARKER}@")
    cases = [
        (bearer(), "refused the credentials"),
        (bearer(f"{MARKER}\nfolded"), "is not one line"),
        (bearer(host=with_login), "must hold no password"),
        (file(config()), "refused the credentials"),
        (file(config(f"{MARKER}\n")), "refused the credentials"),
        (file(config(f"{MARKER}\nfolded")), "is not one line"),
        (file(config(url=with_login)), "must hold no password"),
        (file(config().replace(MARKER, f"{MARKER}: [")), "is not valid"),
        (file(MARKER), "is not valid"),
        (({}, {"gpufleet_kubeconfig": config()}), "must be a file's path"),
        (({}, {"gpufleet_kubeconfig": yaml.safe_load(config())}), "must be a file's path"),
        (({"KUBECONFIG": config()}, {}), "must be a file's path"),
        (prometheus(url=with_login), "answered 401"),
        (prometheus(token=f"{MARKER}\nfolded"), "must be one line"),
        (prometheus(headers=f"X-Api-Key: {MARKER}"), "must be a map"),
        (prometheus(headers={f"X-Api-Key:{MARKER}": None}), "is not a header's name"),
    ]
    # The cases are in a file of their own, since Ansible quotes the lines of a task that fails.
    task = {"gpufleet.cluster.usage_info": None, "ignore_errors": True}
    variables = {f"case_{index}": {"environment": environment, **own} for index, ((environment, own), _) in enumerate(cases)}
    tasks = [
        {**task, "register": f"result_{index}", "environment": f"{{{{ case_{index}.environment }}}}"}
        | {"vars": {name: f"{{{{ case_{index}.{name} }}}}" for name in own}}
        for index, ((_, own), _) in enumerate(cases)
    ]
    tasks.append({"set_stats": {"data": {f"said_{index}": f"{{{{ result_{index}.msg }}}}" for index in range(len(cases))}}})
    (server.project / "cases.yml").write_text(yaml.safe_dump([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
    server.inventory = LOCALHOST
    job = server.run("cases.yml", [], variables, ["--diff"], ok=True)
    said = {index: job.artifacts[f"said_{index}"] for index in range(len(cases))}
    assert {index: text for index, text in said.items() if MARKER in text or cases[index][1] not in text} == {}
    assert job.shows(MARKER) == []
