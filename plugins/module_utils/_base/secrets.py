"""Credentials in URLs and headers: finding them, and hiding them. No I/O."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .errors import FleetError

HIDDEN = "(hidden)"
# These are loose, since it is the malformed URL that gets quoted. A password may hold a slash, a space or an @.
LOGINS = (
    re.compile(r"\w:/+(?P<secret>[^/@]+|[^/@:]*:.*)@(?!sha256:)", re.DOTALL),
    re.compile(r"^\s*[^\s/@:]+:(?!//)(?P<secret>.+)@(?!sha256:)", re.DOTALL),
)
SECRET_PARAMETER = re.compile(r"(?i).*(key|token|secret|passw(or)?d|pwd|credentials?|auth|signature)|sig|code")
# Any other parameter or header may be a credential, whatever its name.
PUBLIC_PARAMETERS = ("api-version", "db")
PUBLIC_HEADERS = ("x-scope-orgid", "thanos-tenant", "user-agent")
HEADER_KEYS = re.compile(r"(?i).*headers?|.*params")


def _logins(text: str) -> list[str]:
    """The user with the password, and the password alone."""
    for pattern in LOGINS:
        if found := pattern.search(text):
            return [found["secret"], found["secret"].partition(":")[2]]
    return []


def _parameters(text: str) -> Iterator[tuple[str, str]]:
    """The names and values in each query of the text. A bare token has no name."""
    for word in text.split():
        address, *query = re.split(r"[?#]", word, maxsplit=1)
        if not query or not (":/" in address or re.match(r"[\w-]+=[^=]", query[0])):
            continue
        for parameter in filter(None, re.split(r"[&#]", query[0])):
            name, __, value = parameter.partition("=")
            yield (name, value) if value.strip("=") else ("", parameter)


def has_credential(text: str) -> bool:
    """Whether the text certainly holds a credential. A link to a runbook has none, though it may have a query."""
    if "://" not in text:
        return False
    has_password = re.search(r"://[^\s/@:]*:[^\s/]+@", text)
    return bool(has_password) or any(SECRET_PARAMETER.fullmatch(name) for name, __ in _parameters(text))


def _in_text(text: str) -> Iterator[str]:
    # Longer text is a document, such as a manifest.
    if len(text) > 4096 or text.strip().count("\n") > 1:
        return
    yield from _logins(text)
    yield from (value for name, value in _parameters(text) if name.lower() not in PUBLIC_PARAMETERS)


def _hidden_headers(headers: Any) -> Any:
    if isinstance(headers, Mapping):
        # `files` are paths, in Prometheus's http_headers.
        public = (*PUBLIC_HEADERS, "files")
        return {
            name: value if str(name).lower() in public else _hidden_headers(value) for name, value in headers.items()
        }
    return [HIDDEN for __ in headers] if isinstance(headers, list) else HIDDEN


def _without(text: str, secrets: set[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        pattern = rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])"
        if secret.isalpha():
            # Between spaces it is a word of our own sentence, and hiding it there would give it away.
            pattern = rf"(?<! ){pattern}|{pattern}(?! )"
        text = re.sub(pattern, HIDDEN, text, flags=re.IGNORECASE)
    return text


def hidden(value: Any) -> Any:
    """A copy that can be shown: without logins, and without the values of queries and headers."""
    if isinstance(value, Mapping):
        return {
            key: _hidden_headers(entry) if entry and HEADER_KEYS.fullmatch(str(key)) else hidden(entry)
            for key, entry in value.items()
        }
    if isinstance(value, list):
        return [hidden(entry) for entry in value]
    return _without(value, set(_in_text(value))) if isinstance(value, str) else value


def masked(value: Any, secrets: Collection[str]) -> Any:
    """A copy in whose strings these secrets are starred out, as Ansible does with a `no_log` argument."""
    if not secrets:
        return value
    if isinstance(value, Mapping):
        return {key: masked(entry, secrets) for key, entry in value.items()}
    if isinstance(value, (list, tuple)):
        return [masked(entry, secrets) for entry in value]
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, "********")
    return value


def texts(value: object, where: str = "") -> Iterator[tuple[str, str]]:
    """Each string in the value, with its path."""
    if isinstance(value, Mapping):
        for key, entry in value.items():
            yield where, str(key)
            yield from texts(entry, f"{where}.{key}")
    elif isinstance(value, list):
        for index, entry in enumerate(value):
            yield from texts(entry, f"{where}[{index}]")
    elif isinstance(value, str):
        yield where, value


def scrubbed(message: str, given: object) -> str:
    """The message without the credentials of any URL in `given`."""
    secrets = {secret for __, text in texts(given) for secret in _in_text(text)}
    # A short one, such as the 1 of page=1, would garble the message.
    long_enough = {secret for secret in secrets if len(secret) > 2}
    escaped = {repr(secret)[1:-1] for secret in long_enough}
    return _without(message, long_enough | escaped)


@contextmanager
def kept_out_of_errors(given: object) -> Iterator[None]:
    try:
        yield
    except FleetError as error:
        error.args = (scrubbed(str(error), given),)
        raise
