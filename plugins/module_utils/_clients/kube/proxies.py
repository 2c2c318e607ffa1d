"""Which proxy leads to the API server, by kubectl's rules. No I/O."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping
from urllib.parse import SplitResult, urlsplit

from ..._base.errors import FleetError

DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


def port_of(url: SplitResult) -> int:
    return url.port or DEFAULT_PORTS[url.scheme]


def without_login(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _is_valid(url: str) -> bool:
    try:
        parts = urlsplit(url)
        port = port_of(parts)
    except (ValueError, KeyError):
        return False
    # An unescaped / or # in a password would make its first part look like the host and the port.
    login_was_cut = "@" in parts.path + parts.query + parts.fragment
    return bool(parts.scheme in DEFAULT_PORTS and parts.hostname and port and not login_was_cut)


def _checked(url: str, source: str) -> str:
    if "://" not in url:
        url = f"http://{url}"
    if not _is_valid(url):
        # The URL is not quoted, since it may hold a password.
        raise FleetError(
            f"{source} is not a proxy's URL. "
            "Write it as http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT, and percent-encode any login."
        )
    return url


def _is_in_network(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False


def _is_loopback(url: SplitResult) -> bool:
    host = url.hostname or ""
    return host == "localhost" or _is_in_network(host, "127.0.0.0/8") or _is_in_network(host, "::1")


def _exempts(entry: str, server: SplitResult) -> bool:
    """Whether one entry of NO_PROXY covers the server."""
    host = server.hostname or ""
    if entry == "*" or _is_in_network(host, entry):
        return True
    name = entry.removesuffix(f":{port_of(server)}").strip("[]").removeprefix("*")
    if name.startswith("."):
        return host.endswith(name)
    return bool(name) and (host == name or host.endswith(f".{name}"))


def _variable(environment: Mapping[str, str], name: str) -> str:
    return (environment.get(name) or environment.get(name.lower()) or "").strip()


def choose(host: str, proxy_url: str | None, environment: Mapping[str, str]) -> str | None:
    """The proxy's URL, with its login. `proxy_url` is the kubeconfig's, which NO_PROXY does not override."""
    if proxy_url:
        return _checked(proxy_url, "The kubeconfig's proxy-url")
    server = urlsplit(host)
    variable = f"{server.scheme.upper()}_PROXY"
    if not _variable(environment, variable):
        return None
    exempt = _variable(environment, "NO_PROXY").lower().split(",")
    if any(_exempts(entry.strip(), server) for entry in exempt):
        return None
    proxy = _checked(_variable(environment, variable), variable)
    # A proxy on another machine would connect to its own loopback.
    if _is_loopback(server) and not _is_loopback(urlsplit(proxy)):
        return None
    return proxy
