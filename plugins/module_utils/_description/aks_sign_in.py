"""The AKS cluster and the way to sign in, as the user writes them. No I/O."""

from __future__ import annotations

from .._base import values
from .._base.errors import FleetError
from .._base.types import Json
from .._base.values import Section

AUTHS = ("service_principal", "workload_identity", "managed_identity", "cli")
ARGUMENTS: dict[str, Json] = {
    **{
        name: {"type": "str"}
        for name in (
            "resource_group",
            "cluster",
            "subscription_id",
            "tenant_id",
            "client_id",
            "cloud",
            "endpoint",
            "authority",
        )
    },
    "auth": {"type": "str", "choices": list(AUTHS)},
    "client_secret": {"type": "str", "no_log": True},
    "ca_bundle": {"type": "path"},
    "timeout": {"type": "raw"},
}
https_url = values.matching(r"https://[\w.:\[\]-]+/?", "https://management.example")


def _secret(value: object, where: str) -> str:
    if not isinstance(value, str):
        raise FleetError(f"{where} must be text. Put it in quotes.")
    return value


def parse(given: Section) -> Json:
    """What the user wrote, checked. The environment is read only when Azure is asked."""
    identifier = values.matching(r"[\w.-]+", "00000000-0000-0000-0000-000000000000")
    return {
        "resource_group": given.required("resource_group", values.matching(r"[\w.()-]*[\w()-]", "my-group")),
        "cluster": given.required("cluster", values.matching(r"[A-Za-z0-9][\w-]*", "prod")),
        **{key: given.optional(key, identifier) for key in ("subscription_id", "tenant_id", "client_id")},
        **{key: given.optional(key, https_url) for key in ("endpoint", "authority")},
        **{key: given.optional(key, values.text) for key in ("cloud", "ca_bundle")},
        "auth": given.optional("auth", values.one_of(*AUTHS)),
        "client_secret": given.optional("client_secret", _secret),
        "timeout": given.get("timeout", values.seconds, 3600),
    }


def of_module(params: Json) -> Json:
    return parse(Section({key: params[key] for key in ARGUMENTS}, "", ARGUMENTS, separator=""))
