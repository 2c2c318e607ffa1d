"""gpufleet_monitoring.receivers: who is told of alerts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from .._base import values
from .._base.errors import FleetError
from .._base.values import Section

Kind = Literal["webhook", "slack", "teams", "pagerduty", "mail"]
Severity = Literal["critical", "warning", "info"]

# Worst first.
SEVERITIES: tuple[Severity, ...] = ("critical", "warning", "info")
# What each kind's Secret holds, which is also its usual key there.
CREDENTIALS: dict[Kind, str] = {
    "webhook": "url",
    "slack": "url",
    "teams": "url",
    "pagerduty": "routing_key",
    "mail": "password",
}
MAIL_KEYS = ("to", "from", "server", "user", "tls")
KEYS = ("type", "secret", "key", "severity", *MAIL_KEYS)
MOST = 20

_secret_name = values.matching(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?", "gpu-alerts")
_secret_key = values.matching(r"\w[-.\w]*", "url")
# Alertmanager reads these as templates, so they have no braces.
_address = values.matching(r"[\w.+'-]+@[\w.-]+", "gpu-oncall@example.com")
_server = values.matching(r"([\w.-]+|\[[0-9a-f:]+\]):[0-9]+", "smtp.example.com:587")


@dataclass(frozen=True)
class Credential:
    """A key of a Secret in the monitoring's namespace."""

    secret: str
    key: str


@dataclass(frozen=True)
class Mail:
    to: list[str]
    sender: str
    server: str
    user: str | None
    tls: bool


@dataclass(frozen=True)
class Receiver:
    kind: Kind
    # The mildest that it is told of.
    severity: Severity
    # None for a mail server that asks for no login.
    credential: Credential | None
    mail: Mail | None = None


def _name_only(value: object, where: str) -> str:
    """The value stays out of the message, since the usual mistake is to put the credential here."""
    try:
        return _secret_name(value, where)
    except FleetError:
        raise FleetError(f"{where} must be the name of a Secret. Put the credential into that Secret.") from None


def _credential(entry: Section, kind: Kind) -> Credential:
    return Credential(entry.required("secret", _name_only), entry.get("key", _secret_key, CREDENTIALS[kind]))


def _mail(entry: Section) -> Mail:
    if ("user" in entry) != ("secret" in entry):
        raise FleetError(f"{entry.prefix}user and secret go together. Give both, or neither.")
    to = entry.required("to", values.names)
    if not to:
        raise FleetError(f"{entry.prefix}to is empty. Give at least one address.")
    return Mail(
        to=[_address(address, f"{entry.prefix}to") for address in to],
        sender=entry.required("from", _address),
        server=entry.required("server", _server),
        user=entry.optional("user", values.text),
        tls=entry.get("tls", values.boolean, True),
    )


def _receiver(value: object, where: str) -> Receiver:
    entry = Section(value, where, KEYS)
    kind = entry.required("type", values.one_of(*CREDENTIALS))
    severity = entry.get("severity", values.one_of(*SEVERITIES), "critical" if kind == "pagerduty" else "warning")
    if kind == "mail":
        mail = _mail(entry)
        return Receiver(kind, severity, _credential(entry, kind) if mail.user else None, mail)
    if key := entry.first_of(MAIL_KEYS):
        raise FleetError(f"{entry.prefix}{key} is only for the type mail. Remove it.")
    return Receiver(kind, severity, _credential(entry, kind))


def parse(value: object, where: str) -> list[Receiver]:
    receivers = values.one_or_more(_receiver)(value, where)
    if len(receivers) > MOST:
        raise FleetError(f"{where} has more than {MOST} entries. Run an Alertmanager of your own for that.")
    return receivers
