"""Which cluster in which cloud, and as whom. One way to sign in is chosen, and no other is tried after it."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..._base import user_files, values
from ..._base.errors import FleetError
from ..._base.types import Json
from ..._description.aks_sign_in import AUTHS, AksTarget, Auth, https_url
from .errors import one_line

# The SDK's names, and then AWX's.
VARIABLES: dict[str, tuple[str, ...]] = {
    "subscription_id": ("AZURE_SUBSCRIPTION_ID",),
    "tenant_id": ("AZURE_TENANT_ID", "AZURE_TENANT"),
    "client_id": ("AZURE_CLIENT_ID",),
    "client_secret": ("AZURE_CLIENT_SECRET", "AZURE_SECRET"),
    "certificate": ("AZURE_CLIENT_CERTIFICATE_PATH",),
    "token_file": ("AZURE_FEDERATED_TOKEN_FILE",),
    "cloud": ("AZURE_CLOUD_ENVIRONMENT",),
    "authority": ("AZURE_AUTHORITY_HOST",),
}
# Each cloud's endpoint and authority.
CLOUDS = {
    "azurecloud": ("https://management.azure.com", "https://login.microsoftonline.com"),
    "azurechinacloud": ("https://management.chinacloudapi.cn", "https://login.chinacloudapi.cn"),
    "azureusgovernment": ("https://management.usgovcloudapi.net", "https://login.microsoftonline.us"),
}


class NotSetUp(FleetError):
    """This controller has no means to ask Azure."""


@dataclass(frozen=True)
class SignIn:
    """A complete sign-in, from the description and the environment."""

    auth: Auth
    subscription_id: str
    endpoint: str
    authority: str
    ca_bundle: str | None
    tenant_id: str | None
    client_id: str | None
    certificate: str | None
    token_file: str | None
    client_secret: str | None = field(repr=False)


def _with_environment(target: AksTarget, environment: Mapping[str, str]) -> dict[str, str | None]:
    """Each setting in VARIABLES: as it is described, or else from the first of its variables that is set."""
    described = {
        "subscription_id": target.get("subscription_id"),
        "tenant_id": target.get("tenant_id"),
        "client_id": target.get("client_id"),
        "client_secret": target.get("client_secret"),
        "cloud": target.get("cloud"),
        "authority": target.get("authority"),
    }
    found = {}
    for key, names in VARIABLES.items():
        candidates = [described.get(key), *(environment.get(name, "").strip() for name in names)]
        found[key] = next(filter(None, candidates), None)
    return found


def _implied_auth(found: Mapping[str, str | None]) -> Auth:
    if found["client_secret"] or found["certificate"]:
        return "service_principal"
    if found["token_file"]:
        return "workload_identity"
    raise NotSetUp(
        "No Azure sign-in method is set. "
        f"Set a service principal's AZURE_* variables, or auth (in gpufleet_aks) to one of: {', '.join(AUTHS)}."
    )


def _require_complete(auth: Auth, found: Mapping[str, str | None]) -> None:
    needed = ["subscription_id"]
    if auth == "service_principal":
        needed += ["tenant_id", "client_id", "certificate" if found["certificate"] else "client_secret"]
    elif auth == "workload_identity":
        needed += ["tenant_id", "client_id", "token_file"]
    if missing := [VARIABLES[key][0] for key in needed if not found[key]]:
        raise NotSetUp(f"The Azure sign-in {auth} lacks {', '.join(missing)}. Set that in the environment.")


def _addresses(cloud: str, endpoint: str | None, authority: str | None) -> tuple[str, str]:
    """The endpoint and the authority. `cloud` is a name, or itself an endpoint."""
    if not endpoint and "://" in cloud:
        endpoint = cloud
    if not endpoint:
        endpoint, usual_authority = CLOUDS[values.one_of(*CLOUDS)(cloud, "cloud")]
        authority = authority or usual_authority
    if not authority:
        raise FleetError(f"The endpoint {endpoint} needs its sign-in address. Set authority or AZURE_AUTHORITY_HOST.")
    if "://" not in authority:
        authority = f"https://{authority}"
    return https_url(endpoint, "endpoint").rstrip("/"), https_url(authority, "authority").rstrip("/")


def resolve(target: AksTarget, environment: Mapping[str, str]) -> SignIn:
    found = _with_environment(target, environment)
    auth = target["auth"] or _implied_auth(found)
    _require_complete(auth, found)
    files = {"ca_bundle": target["ca_bundle"], "certificate": found["certificate"], "token_file": found["token_file"]}
    for key, path in files.items():
        user_files.check_size(path, f"The Azure sign-in's {key}", user_files.CREDENTIALS)
    endpoint, authority = _addresses(found["cloud"] or "AzureCloud", target["endpoint"], found["authority"])
    return SignIn(
        auth=auth,
        subscription_id=values.matching(r"[\w-]+", "a GUID")(found["subscription_id"], "subscription_id"),
        endpoint=endpoint,
        authority=authority,
        ca_bundle=target["ca_bundle"],
        tenant_id=found["tenant_id"],
        client_id=found["client_id"],
        certificate=found["certificate"],
        token_file=found["token_file"],
        client_secret=found["client_secret"],
    )


def _credential(chosen: SignIn) -> Any:
    try:
        from azure import identity
    except ImportError:
        raise NotSetUp(
            "The controller's Python lacks azure-identity."
            " Run pip install -r on the collection's requirements-azure.txt."
        ) from None
    if chosen.auth == "cli":
        return identity.AzureCliCredential(subscription=chosen.subscription_id, process_timeout=60)
    if chosen.auth == "managed_identity":
        return identity.ManagedIdentityCredential(client_id=chosen.client_id)
    options: Json = {
        "tenant_id": chosen.tenant_id,
        "client_id": chosen.client_id,
        "authority": chosen.authority,
        # Discovery would ask the public cloud about a private one.
        "disable_instance_discovery": True,
        "connection_verify": chosen.ca_bundle or True,
        "retry_total": 2,
    }
    if chosen.auth == "workload_identity":
        return identity.WorkloadIdentityCredential(token_file_path=chosen.token_file, **options)
    if chosen.client_secret:
        return identity.ClientSecretCredential(client_secret=chosen.client_secret, **options)
    return identity.CertificateCredential(certificate_path=chosen.certificate, **options)


def credential(chosen: SignIn) -> Any:
    # The libraries log whole addresses.
    for name in ("azure", "msal", "urllib3"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        return _credential(chosen)
    except (OSError, ValueError) as error:
        raise FleetError(f"The Azure sign-in {chosen.auth} cannot be used: {one_line(error)}.") from None


def failure(chosen: SignIn, error: Exception) -> FleetError:
    """The error for a token that was not given."""
    without_secret = str(error).replace(chosen.client_secret or "\0", "(hidden)")
    reason = one_line(without_secret.partition("Trace ID")[0])
    return FleetError(f"The Azure sign-in {chosen.auth} failed: {reason}.")
