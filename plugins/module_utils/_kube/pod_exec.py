"""One command in a pod, on a websocket of its own, so that threads share nothing."""

from __future__ import annotations

import functools
import json
import ssl
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit

from .. import _replies
from .._common import FleetError, Json
from .client import Client, pod_path
from .retries import ApiError, Unreachable

STDIN, STDOUT, STDERR, STATUS = range(4)
CHUNK = 32 * 1024


class NotStarted(ApiError):
    """The command was not run."""


class OutcomeUnknown(FleetError):
    """The command may have run. It must not be sent again."""


class StreamBroke(OutcomeUnknown):
    """The connection ended before the command's time did."""


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: bytes
    stderr: bytes


class _BufferedSocket(ssl.SSLSocket):
    """websocket-client reads a reply's headers a byte at a time, and the threads would take turns after each."""

    _ahead = memoryview(b"")

    def recv(self, buflen: int = 1024, flags: int = 0) -> bytes:
        ahead = self._ahead or memoryview(super().recv(CHUNK, flags))
        self._ahead = ahead[buflen:]
        return bytes(ahead[:buflen])


@functools.cache
def _options(client: Client) -> Json:
    configuration = client.credentials.configuration
    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    context.sslsocket_class = _BufferedSocket
    # Python 3.13's strict mode refuses the certificates of many clusters.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not configuration.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
    tls = {"context": context} | ({"server_hostname": configuration.tls_server_name} if configuration.tls_server_name else {})
    if not configuration.proxy:
        return {"sslopt": tls, "http_no_proxy": ["*"]}
    proxy = urlsplit(configuration.proxy)
    login = (unquote(proxy.username), unquote(proxy.password or "")) if proxy.username else None
    no_proxy = [host.strip() for host in (configuration.no_proxy or "").split(",") if host.strip()]
    return {"sslopt": tls, "http_proxy_host": proxy.hostname, "http_proxy_port": proxy.port, "http_proxy_auth": login, "http_no_proxy": no_proxy}


def _connect(client: Client, path: str, timeout: float) -> Any:
    import websocket

    def attempt() -> Any:
        try:
            return websocket.create_connection(
                client.host.replace("http", "ws", 1) + path,
                header=client.credentials.headers(),
                subprotocols=["v4.channel.k8s.io"],
                timeout=timeout,
                **_options(client),
            )
        except websocket.WebSocketBadStatusException as error:
            raise client.refusal(error.status_code, error.resp_body or b"") from None
        except (ConnectionRefusedError, ssl.SSLEOFError) as error:
            # These come before the request is sent.
            raise Unreachable(client.host, error) from None
        except (ConnectionError, websocket.WebSocketConnectionClosedException) as error:
            raise StreamBroke(f"the stream broke as it opened ({error}), so the command's outcome is unknown") from None

    try:
        return client.retries.run(attempt, tries=3)
    except ApiError as error:
        raise NotStarted(error.status, str(error)) from None
    except (websocket.WebSocketException, OSError) as error:
        raise NotStarted(0, str(error)) from None


def _exit_status(status: Json) -> int:
    if status["status"] == "Success":
        return 0
    if status.get("reason") != "NonZeroExitCode":
        raise OutcomeUnknown(status.get("message", "the runtime gave no reason"))
    return next(int(cause["message"]) for cause in status["details"]["causes"] if cause["reason"] == "ExitCode")


def run(
    client: Client, pod: Json, command: list[str], stdin: bytes = b"", seconds: float | None = None, container: str = "", most: int = _replies.COMMAND
) -> Finished:
    import websocket

    deadline = time.monotonic() + seconds if seconds else None
    if stdin:
        # This protocol cannot close stdin, so the far side counts the bytes.
        command = ["sh", "-c", 'head -c "$0" | "$@"', str(len(stdin)), *command]
    query = urlencode({"command": command, "container": container, "stdin": bool(stdin), "stdout": True, "stderr": True}, doseq=True)
    stream = _connect(client, f"{pod_path(pod)}/exec?{query}", min(seconds or 30, 30))
    channels = {channel: bytearray() for channel in (STDOUT, STDERR, STATUS)}
    try:
        for start in range(0, len(stdin), CHUNK):
            stream.send_binary(bytes([STDIN]) + stdin[start : start + CHUNK])
        while not channels[STATUS] and (deadline is None or time.monotonic() < deadline):
            stream.settimeout(min(max(deadline - time.monotonic(), 0.1), 30) if deadline else 30)
            try:
                frame = stream.recv()
            except websocket.WebSocketTimeoutException:
                # Load balancers drop a silent connection.
                stream.ping()
                continue
            if not frame:
                raise StreamBroke("the stream ended without a status, so the command's outcome is unknown")
            channels[frame[0]] += frame[1:]
            if len(channels[frame[0]]) > most:
                raise _replies.too_large("The command's output", most)
    except (websocket.WebSocketException, OSError) as error:
        raise StreamBroke(f"the stream broke before the command ended ({error}), so its outcome is unknown") from None
    finally:
        stream.shutdown()
    if not channels[STATUS]:
        raise OutcomeUnknown("the stream timed out without a status, so the command's outcome is unknown")
    return Finished(_exit_status(json.loads(channels[STATUS])), bytes(channels[STDOUT]), bytes(channels[STDERR]))


def read(client: Client, pod: Json, command: list[str], stdin: bytes = b"", seconds: float | None = None, container: str = "") -> Finished:
    """For a command that changes nothing, and so may be sent again."""
    for __ in range(2):
        try:
            return run(client, pod, command, stdin, seconds, container)
        except StreamBroke:
            # This waits for an API server that restarts.
            client.send("GET", "/version")
    return run(client, pod, command, stdin, seconds, container)
