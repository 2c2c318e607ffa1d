"""A server on loopback that refuses every credential."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from lab.host import credentials

MARKER = "s3cr3tMARKER"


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
        server.heard, server.url, server.ca = (
            [],
            f"https://127.0.0.1:{server.server_port}",
            (tmp_path / "ca.crt").read_text(),
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def kubeconfig(folder, url, token=MARKER):
    return yaml.safe_dump(json.loads(credentials.kubeconfig(url, token, folder)))
