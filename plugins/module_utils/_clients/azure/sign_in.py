"""Which cluster in which cloud, and as whom. One way to sign in is chosen, and no other is tried after it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..._base import user_files, values
from ..._base.errors import FleetError
from ..._base.types import Json
from ..._description.aks_sign_in import AUTHS, https_url

# The SDK's names, and then AWX's.
VARIABLES = {
    "subscription_id": ("AZURE_SUBSCRIPTION_ID",),
    "tenant_id": ("AZURE_TENANT_ID", "AZURE_TENANT"),
    "client_id": ("AZURE_CLIENT_ID",),
    "client_secret": ("AZURE_CLIENT_SECRET", "AZURE_SECRET"),
    "certificate": ("AZURE_CLIENT_CERTIFICATE_PATH",),
    "token_file": ("AZURE_FEDERATED_TOKEN_FILE",),
    "cloud": ("AZURE_CLOUD_ENVIRONMENT",),
    "authority": ("AZURE_AUTHORITY_HOST",),
}
CLOUDS = {
    "azurecloud": ("https://management.azure.com", "https://login.microsoftonline.com"),
    "azurechinacloud": ("https://management.chinacloudapi.cn", "https://login.chinacloudapi.cn"),
    "azureusgovernment": ("https://management.usgovcloudapi.net", "https://login.microsoftonline.us"),
}


class NotSetUp(FleetError):
    """This controller has no means to ask Azure."""


@dataclass(frozen=True)
class SignIn:
    auth: str
    subscription_id: str
    endpoint: str
    authority: str
    ca_bundle: str | None
    tenant_id: str | None
    client_id: str | None
    certificate: str | None
    token_file: str | None
    client_secret: str | None = field(repr=False)


def _addresses(found: Json) -> tuple[str, str]:
    cloud = found["cloud"] or "AzureCloud"
    endpoint = found["endpoint"] or (cloud if "://" in cloud else None)
    if endpoint and not found["authority"]:
        raise FleetError(f"The endpoint {endpoint} needs its sign-in address. Set authority or AZURE_AUTHORITY_HOST.")
    usual = (endpoint, "") if endpoint else CLOUDS[values.one_of(*CLOUDS)(cloud, "cloud")]
    authority = found["authority"] or usual[1]
    return https_url(usual[0], "endpoint").rstrip("/"), https_url(
        authority if "://" in authority else f"https://{authority}", "authority"
    ).rstrip("/")


def resolve(target: Json, environment: Mapping[str, str]) -> SignIn:
    found = {
        **target,
        **{
            key: target.get(key) or next(filter(None, (environment.get(name, "").strip() for name in names)), None)
            for key, names in VARIABLES.items()
        },
    }
    auth = found["auth"] or (
        "service_principal"
        if found["client_secret"] or found["certificate"]
        else "workload_identity"
        if found["token_file"]
        else None
    )
    if not auth:
        raise NotSetUp(
            "No Azure sign-in is chosen. Set a service principal's AZURE_* variables, or auth (in gpufleet_aks) to one"
            f" of: {', '.join(AUTHS)}."
        )
    needed = {
        "service_principal": ("tenant_id", "client_id", "certificate" if found["certificate"] else "client_secret"),
        "workload_identity": ("tenant_id", "client_id", "token_file"),
    }
    if missing := [VARIABLES[key][0] for key in ("subscription_id", *needed.get(auth, ())) if not found[key]]:
        raise NotSetUp(f"The Azure sign-in {auth} lacks {', '.join(missing)}. Set that in the environment.")
    for key in ("ca_bundle", "certificate", "token_file"):
        user_files.check_size(found[key], f"The Azure sign-in's {key}", user_files.CREDENTIALS)
    endpoint, authority = _addresses(found)
    rest = {
        key: found[key] for key in ("ca_bundle", "tenant_id", "client_id", "certificate", "token_file", "client_secret")
    }
    return SignIn(
        auth,
        values.matching(r"[\w-]+", "a GUID")(found["subscription_id"], "subscription_id"),
        endpoint,
        authority,
        **rest,
    )


def credential(chosen: SignIn) -> Any:
    try:
        from azure import identity
    except ImportError:
        raise NotSetUp(
            "The controller's Python lacks azure-identity. Run pip install -r on the collection's"
            " requirements-azure.txt."
        ) from None
    if chosen.auth == "cli":
        return identity.AzureCliCredential(subscription=chosen.subscription_id, process_timeout=60)
    if chosen.auth == "managed_identity":
        return identity.ManagedIdentityCredential(client_id=chosen.client_id)
    # Discovery would ask the public cloud about a private one.
    options: Json = {
        "authority": chosen.authority,
        "disable_instance_discovery": True,
        "connection_verify": chosen.ca_bundle or True,
        "retry_total": 2,
    }
    options |= {"tenant_id": chosen.tenant_id, "client_id": chosen.client_id}
    if chosen.auth == "workload_identity":
        return identity.WorkloadIdentityCredential(token_file_path=chosen.token_file, **options)
    if chosen.client_secret:
        return identity.ClientSecretCredential(client_secret=chosen.client_secret, **options)
    return identity.CertificateCredential(certificate_path=chosen.certificate, **options)
