"""Connections to the API server. REST and exec both get theirs here, with one TLS context and one proxy."""

from __future__ import annotations

import base64
import re
import ssl
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from ..._base.errors import FleetError
from ..._base.threads import READERS
from . import proxies
from .retries import Unreachable

READ_AHEAD = 32 * 1024


class Misconfigured(FleetError):
    """No request was sent, and trying again would not help."""


@dataclass(frozen=True)
class Configuration:
    """The fields have the Kubernetes client's names. The proxy's URL may hold a login."""

    host: str
    ssl_ca_cert: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    verify_ssl: bool = True
    tls_server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)


class _BufferedSocket(ssl.SSLSocket):
    """websocket-client reads a reply's headers a byte at a time, and the threads would take turns after each."""

    _ahead = memoryview(b"")

    def recv(self, buflen: int = 1024, flags: int = 0) -> bytes:
        if not buflen:
            return b""
        ahead = self._ahead or memoryview(super().recv(READ_AHEAD, flags))
        self._ahead = ahead[buflen:]
        return bytes(ahead[:buflen])


def _trusting(ca_file: str | None) -> ssl.SSLContext:
    """A context that accepts the certificates that kubectl does, on any Python."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise Misconfigured(f"The CA file {ca_file} cannot be used: {error}. Give the cluster's CA as PEM.") from None
    # Python 3.13's strict mode refuses certificates without key identifiers, which many clusters have.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _tls_options(configuration: Configuration) -> dict[str, Any]:
    context = _trusting(configuration.ssl_ca_cert)
    context.sslsocket_class = _BufferedSocket
    # urllib3 then matches the name itself. Before version 2 it cannot leave an IP address to the context.
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED if configuration.verify_ssl else ssl.CERT_NONE
    if configuration.cert_file:
        try:
            context.load_cert_chain(configuration.cert_file, configuration.key_file)
        except OSError as error:
            raise Misconfigured(
                f"The client certificate {configuration.cert_file} cannot be used: {error}. Give it and its key as PEM."
            ) from None
    return {"ssl_context": context, "cert_reqs": context.verify_mode, "server_hostname": configuration.tls_server_name}


def _login(proxy: str) -> tuple[str, str] | tuple[None, None]:
    parts = urlsplit(proxy)
    if not parts.username:
        return None, None
    return unquote(parts.username), unquote(parts.password or "")


def _socks_manager(proxy: str, **options: Any) -> Any:
    try:
        from urllib3.contrib.socks import SOCKSProxyManager
    except ImportError:
        raise Misconfigured(
            "A SOCKS proxy needs PySocks. Run pip install -r on the collection's requirements.txt."
        ) from None

    # As with kubectl, the proxy resolves the server's name.
    url = proxies.without_login(proxy).replace("socks5://", "socks5h://")
    return SOCKSProxyManager(url, *_login(proxy), **options)


def _http_proxy_manager(proxy: str, ca_file: str | None, **options: Any) -> Any:
    from urllib3 import ProxyManager

    user, password = _login(proxy)
    if user:
        encoded = base64.b64encode(f"{user}:{password}".encode()).decode()
        options["proxy_headers"] = {"Proxy-Authorization": f"Basic {encoded}"}
    if urlsplit(proxy).scheme == "https":
        options["proxy_ssl_context"] = _trusting(ca_file)
        options["proxy_ssl_context"].load_default_certs()
    return ProxyManager(proxies.without_login(proxy), **options)


def _manager(configuration: Configuration) -> Any:
    from urllib3 import PoolManager

    options: dict[str, Any] = {"maxsize": READERS}
    if urlsplit(configuration.host).scheme == "https":
        options |= _tls_options(configuration)
    if not configuration.proxy:
        return PoolManager(**options)
    if urlsplit(configuration.proxy).scheme.startswith("socks"):
        return _socks_manager(configuration.proxy, **options)
    return _http_proxy_manager(configuration.proxy, configuration.ssl_ca_cert, **options)


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The error, and those that urllib3 wrapped in it."""
    yield error
    for argument in error.args:
        if isinstance(argument, BaseException):
            yield from _causes(argument)


class Transport:
    def __init__(self, configuration: Configuration) -> None:
        self.configuration = configuration
        self.manager = _manager(configuration)

    def open_socket(self, timeout: float) -> Any:
        """A connection like those of `manager`, past the proxy and the TLS handshake, for the caller to keep."""
        from urllib3.exceptions import HTTPError

        server = urlsplit(self.configuration.host)
        pool = self.manager.connection_from_url(self.configuration.host)
        # urllib3 has no public way to take a connection out of a pool.
        connection = pool._new_conn()
        connection.timeout = timeout
        try:
            if pool.proxy:
                self._tunnel(pool, connection, server)
            else:
                connection.connect()
        except (HTTPError, HTTPException, OSError, ValueError) as error:
            connection.close()
            raise self.failure(error) from None
        return connection.sock

    @staticmethod
    def _tunnel(pool: Any, connection: Any, server: SplitResult) -> None:
        if server.scheme == "https":
            pool._prepare_proxy(connection)
            return
        # urllib3 would have the proxy forward plain HTTP, which ends a websocket.
        connection.set_tunnel(server.hostname, proxies.port_of(server), pool.proxy_headers)
        connection.connect()

    def failure(self, error: Exception) -> FleetError:
        """Why no connection was made, for the user."""
        from urllib3.util.ssl_match_hostname import CertificateError

        host, proxy = self.configuration.host, proxies.without_login(self.configuration.proxy or "")
        cause = list(_causes(error))[-1]
        if isinstance(cause, (ssl.SSLCertVerificationError, CertificateError)):
            holder = f"{host} or of the proxy {proxy}" if proxy.startswith("https:") else host
            fix = "Give the cluster's CA"
            if isinstance(cause, CertificateError):
                fix = "Use one of its names as the address, or as the kubeconfig's tls-server-name"
            return Misconfigured(f"The certificate of {holder} is not trusted: {cause}. {fix}.")
        if isinstance(cause, ssl.SSLError) and re.search("ALERT_.*(CERTIFICATE|UNKNOWN_CA)", str(cause)):
            return Misconfigured(f"{host} refused the client certificate: {cause}. Renew it, or log in again.")
        # A 5xx is how a proxy says that the server is away.
        if refused := re.search(r"Tunnel connection failed: (4\d\d.*)", str(cause)):
            return Misconfigured(
                f"The proxy {proxy} answers {refused[1].strip()} for {host}. Check the login in its URL and its rules,"
                " or add the server to NO_PROXY."
            )
        return Unreachable(f"{host} through the proxy {proxy}" if self.configuration.proxy else host, cause)
