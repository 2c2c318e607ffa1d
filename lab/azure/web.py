"""Requests, replies and refusals, over HTTPS."""

import contextlib
import json
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, urlsplit

Json = dict[str, Any]


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    text: str

    @property
    def body(self) -> Any:
        try:
            return json.loads(self.text)
        except ValueError:
            return None

    @property
    def properties(self) -> Json:
        body = self.body
        if not isinstance(body, dict) or not isinstance(body.get("properties"), dict):
            raise gateway_error(
                400, "InvalidRequestContent", "The request content was invalid and could not be deserialized."
            )
        return without_nulls(body["properties"])

    @property
    def is_preview(self) -> bool:
        return self.query["api-version"].endswith("-preview")


@dataclass
class Reply:
    status: int
    body: Any = None
    headers: dict[str, str] = field(default_factory=dict)


class Refusal(Exception):
    def __init__(self, status: int, body: Json, headers: dict[str, str] | None = None) -> None:
        super().__init__(body.get("error", body))
        self.reply = Reply(status, body, headers or {})


def aks_error(status: int, code: str, message: str, **more: Any) -> Refusal:
    """AKS's own errors are flat."""
    return Refusal(status, {"code": code, "details": None, "message": message, "subcode": "", **more})


def gateway_error(status: int, code: str, message: str, headers: dict[str, str] | None = None) -> Refusal:
    return Refusal(
        status, {"error": {"code": code, "message": message}}, {"x-ms-failure-cause": "gateway", **(headers or {})}
    )


def require(condition: object, message: str, code: str = "InvalidParameter") -> None:
    if not condition:
        raise aks_error(400, code, message)


def without_nulls(value: Json) -> Json:
    return {
        key: without_nulls(item) if isinstance(item, dict) else item for key, item in value.items() if item is not None
    }


@contextlib.contextmanager
def serving(listener: socket.socket, tls: ssl.SSLContext, answer: Callable[[Request], Reply]) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self) -> None:
            url = urlsplit(self.path)
            text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
            headers = {name.lower(): value for name, value in self.headers.items()}
            try:
                reply = answer(Request(self.command, url.path, dict(parse_qsl(url.query)), headers, text))
            except Refusal as refusal:
                reply = refusal.reply
            content = b"" if reply.body is None else json.dumps(reply.body).encode()
            self.send_response(reply.status)
            for name, value in {
                **({"Content-Type": "application/json"} if content else {}),
                "Content-Length": len(content),
                **reply.headers,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = respond

        def log_message(self, *_: object) -> None:
            pass

    def converse(client: socket.socket, address: Any) -> None:
        with client, contextlib.suppress(OSError), tls.wrap_socket(client, server_side=True) as secured:
            Handler(secured, address, None)  # type: ignore[arg-type]

    def accept() -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=converse, args=listener.accept(), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        try:
            yield
        finally:
            # On Linux a close alone does not end the accept.
            with contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)


def url_of(listener: socket.socket) -> str:
    return f"https://127.0.0.1:{listener.getsockname()[1]}"
