"""An API server's TLS and exec, and the proxies in front of it, on loopback."""

import base64
import contextlib
import datetime
import hashlib
import ipaddress
import json
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from select import select
from socketserver import StreamRequestHandler
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
ADDRESS = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))


class Authority:
    """Its certificates have no key identifiers, like those of older EKS clusters."""

    def __init__(self, folder, name="ca"):
        self.folder, self.name = folder, name
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.file = self._sign(name, self.key, x509.BasicConstraints(ca=True, path_length=None))

    def _sign(self, name, key, extension):
        now = datetime.datetime.now(datetime.UTC)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string(f"CN={self.name}"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - datetime.timedelta(hours=1),
            not_valid_after=now + datetime.timedelta(days=1),
        )
        certificate = builder.add_extension(extension, critical=False).sign(self.key, hashes.SHA256())
        path = self.folder / f"{name}.crt"
        path.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
        return path

    def issue(self, name, valid_for=ADDRESS):
        """The certificate's file and the key's."""
        key, key_file = ec.generate_private_key(ec.SECP256R1()), self.folder / f"{name}.key"
        form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        key_file.write_bytes(key.private_bytes(*form))
        return self._sign(name, key, x509.SubjectAlternativeName([valid_for])), key_file

    def serving(self, name, valid_for=ADDRESS):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.issue(name, valid_for))
        context.load_verify_locations(self.file)
        context.verify_mode = ssl.CERT_OPTIONAL
        return context


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, handler, tls):
        super().__init__(("127.0.0.1", 0), handler)
        self.tls, self.heard = tls, []

    def finish_request(self, request, client_address):
        # A client may refuse the certificate, or hang up.
        with contextlib.suppress(OSError):
            stream = self.tls.wrap_socket(request, server_side=True) if self.tls else request
            with stream:
                super().finish_request(stream, client_address)


@contextlib.contextmanager
def running(handler, tls=None, **attributes):
    with Server(handler, tls) as server:
        vars(server).update(attributes)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class Quiet(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Heard(NamedTuple):
    token: str | None
    certificate: str | None
    proxy_login: str | None


class Api(Quiet):
    """It refuses the tokens in the server's `expired`. Every command prints `ran`."""

    def _common_name(self):
        certificate = self.connection.getpeercert() if self.server.tls else None
        return certificate and certificate["subject"][0][0][1]

    def do_GET(self):
        token = self.headers.get("Authorization", "").removeprefix("Bearer ") or None
        self.server.heard.append(Heard(token, self._common_name(), self.headers["Proxy-Authorization"]))
        if token in self.server.expired:
            self.answer(401)
        elif self.headers["Upgrade"]:
            self._run_command()
        else:
            self.answer(200, b'{"answered": true}')

    def _run_command(self):
        proof = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode()).digest()
        agreed = {
            "Sec_WebSocket_Accept": base64.b64encode(proof).decode(),
            "Sec_WebSocket_Protocol": "v4.channel.k8s.io",
        }
        self.answer(101, Upgrade="websocket", Connection="Upgrade", **agreed)
        for frame in (b"\1ran", b"\3" + json.dumps({"status": "Success"}).encode()):
            self.wfile.write(bytes([0x82, len(frame)]) + frame)


def _relay(client, port):
    """Whatever was asked for, a proxy here reaches only the test's own server."""
    with socket.create_connection(("127.0.0.1", port)) as server:
        other = {client: server, server: client}
        while True:
            for source in select(list(other), [], [])[0]:
                if not (data := source.recv(65536)):
                    return
                other[source].sendall(data)


class Proxy(Quiet):
    """The server's `login` is the one that it demands, and `refusals` are its first answers."""

    def _admits(self):
        self.server.heard.append(self.path)
        login = base64.b64decode(self.headers.get("Proxy-Authorization", "").removeprefix("Basic ")).decode()
        if login != self.server.login:
            self.answer(407)
            return False
        if self.server.refusals:
            self.answer(self.server.refusals.pop(0))
            return False
        return True

    def do_CONNECT(self):
        self.close_connection = True
        if self._admits():
            self.answer(200)
            _relay(self.connection, self.server.target)

    def do_GET(self):
        if self._admits():
            self.answer(200, b'{"answered": true}')


class Socks(StreamRequestHandler):
    """SOCKS 5 with a login, for an IPv4 address."""

    def _field(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def handle(self):
        self.rfile.read(1)
        self._field()
        self.wfile.write(b"\5\2")
        self.rfile.read(1)
        self.server.heard.append((self._field().decode(), self._field().decode()))
        self.wfile.write(b"\1\0")
        self.rfile.read(10)
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        _relay(self.connection, self.server.target)
