"""Which cluster to talk to, and as whom. What is explicit wins, and nothing falls back silently."""

from __future__ import annotations

import logging
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from .. import _user_files
from .._common import FleetError, suggestion

ARGUMENTS: dict[str, dict[str, Any]] = {
    "kubeconfig": {"type": "str"},
    "context": {"type": "str"},
    "host": {"type": "str"},
    "api_key": {"type": "str", "no_log": True},
    "ca_cert": {"type": "path"},
    "validate_certs": {"type": "bool"},
    "retry_for": {"type": "int"},
}


# Well inside the five minutes by which the client renews a token early.
FRESH_SECONDS = 5


@dataclass
class Credentials:
    configuration: Any
    context: str | None = None
    kubeconfig: str | None = None
    _latest: tuple[float, dict[str, str]] | None = field(default=None, repr=False, compare=False)

    def headers(self) -> dict[str, str]:
        """Asking the client costs as much as a request."""
        if not self._latest or time.monotonic() - self._latest[0] > FRESH_SECONDS:
            self._latest = (time.monotonic(), self._authorization())
        return self._latest[1]

    def _authorization(self) -> dict[str, str]:
        # This renews the token of an exec plugin when it has expired.
        with _plugin_failures_raised():
            bearer = self.configuration.auth_settings().get("BearerToken")
        value = ((bearer and bearer["value"]) or "").strip()
        # The HTTP library would quote it in its refusal.
        if not re.fullmatch(r"[ -~]*", value):
            raise FleetError(f"The token for {self.configuration.host} is not one line of plain text. Copy it again.")
        return {"Authorization": value} if value else {}


@contextmanager
def _plugin_failures_raised() -> Iterator[None]:
    """The client only logs that an exec plugin failed, and goes on as nobody."""
    failures: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.module == "kube_config":
                failures.append(record.getMessage())

    collector = Collector(logging.ERROR)
    logging.getLogger().addHandler(collector)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(collector)
    if failures:
        raise FleetError(f"The kubeconfig's credential plugin failed: {' '.join(failures[0].split())[:300]}. Install it, or log in again.")


def _refuse_login(host: str) -> None:
    if re.match(r"(\w+://)?[^/]*@", host):
        raise FleetError("The API server's address must hold no password, since logs would show it. Give a token or a certificate.")


def _from_token(configuration: Any, options: Mapping[str, Any]) -> Credentials:
    def setting(option: str, variable: str) -> Any:
        return os.environ.get(variable) if options.get(option) in (None, "") else options[option]

    host, token = setting("host", "K8S_AUTH_HOST"), setting("api_key", "K8S_AUTH_API_KEY")
    _refuse_login(host)
    configuration.host = (host if "://" in host else f"https://{host}").rstrip("/")
    configuration.cert_file, configuration.key_file = os.environ.get("K8S_AUTH_CERT_FILE"), os.environ.get("K8S_AUTH_KEY_FILE")
    if not token and not configuration.cert_file:
        raise FleetError(f"There is no token for {host}. Set api_key or K8S_AUTH_API_KEY.")
    if token:
        # The client's releases differ in which of the two they read.
        configuration.api_key = dict.fromkeys(("authorization", "BearerToken"), f"Bearer {token.strip()}")
    configuration.ssl_ca_cert = setting("ca_cert", "K8S_AUTH_SSL_CA_CERT") or None
    for path in (configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file):
        _user_files.check_certificate(path)
    configuration.verify_ssl = str(setting("validate_certs", "K8S_AUTH_VERIFY_SSL")).lower() not in ("false", "no", "0", "off")
    return Credentials(configuration)


def _from_kubeconfig(configuration: Any, path: str, context: str | None, scratch: str | None) -> Credentials:
    from kubernetes.config import ConfigException, kube_config

    if not any(os.path.isfile(os.path.expanduser(part)) for part in path.split(os.pathsep)):
        # Whether as YAML, as JSON or in base64, the content has credentials.
        if re.search(r"[\n{]|^[A-Za-z0-9+/=]{200,}$", path):
            raise FleetError("The kubeconfig must be a file's path, and looks like its content. Put that into a file.")
        raise FleetError(f"There is no kubeconfig at {path}. Set gpufleet_kubeconfig or KUBECONFIG, or K8S_AUTH_HOST and K8S_AUTH_API_KEY.")
    for part in path.split(os.pathsep):
        _user_files.check_size(os.path.expanduser(part), "The kubeconfig", _user_files.CREDENTIALS)
    try:
        merged = kube_config.KubeConfigMerger(path).config
        names = [entry["name"] for entry in merged["contexts"]]
        context = context or merged.safe_get("current-context")
        if context not in names:
            problem = f"has no context {context}" if context else "has no current context, so set gpufleet_context"
            raise FleetError(f"The kubeconfig {path} {problem}. {suggestion(context or '', names)}")
        with _plugin_failures_raised():
            kube_config.load_kube_config(path, context, configuration, persist_config=False, temp_file_path=scratch)
    except FleetError:
        raise
    except (ConfigException, OSError) as error:
        raise FleetError(f"The kubeconfig {path} cannot be used: {error}") from None
    except Exception as error:
        # A parser's message quotes the file, and so perhaps a token.
        raise FleetError(f"The kubeconfig {path} is not valid ({type(error).__name__}). Check it with `kubectl config view`.") from None
    _refuse_login(configuration.host)
    return Credentials(configuration, context, path)


def load(options: Mapping[str, Any]) -> Credentials:
    """`scratch` is the folder for the keys that a kubeconfig holds inline."""
    try:
        from kubernetes.client import Configuration
    except ImportError as error:
        raise FleetError("The controller's Python lacks the kubernetes package. Run pip install -r on the collection's requirements.txt.") from error

    options = {key: value.strip() if isinstance(value, str) else value for key, value in options.items()}
    names_kubeconfig = options.get("kubeconfig") or options.get("context")
    if options.get("host") and names_kubeconfig:
        raise FleetError("Both a host and a kubeconfig or context are given. Give one of the two.")
    if options.get("host") or (os.environ.get("K8S_AUTH_HOST") and not names_kubeconfig):
        return _from_token(Configuration(), options)
    if options.get("api_key") or (os.environ.get("K8S_AUTH_API_KEY") and not names_kubeconfig):
        raise FleetError("A token is given, but no host for it. Set host or K8S_AUTH_HOST.")
    path = options.get("kubeconfig") or os.environ.get("K8S_AUTH_KUBECONFIG") or os.environ.get("KUBECONFIG") or "~/.kube/config"
    return _from_kubeconfig(Configuration(), path, options.get("context") or os.environ.get("K8S_AUTH_CONTEXT"), options.get("scratch"))
