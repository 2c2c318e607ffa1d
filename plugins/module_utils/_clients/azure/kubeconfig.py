"""The cluster's kubeconfig, from Azure."""

from __future__ import annotations

import base64
import json

from ..._base.types import Json
from .client import Arm
from .sign_in import SignIn

LOGINS = {
    "service_principal": "spn",
    "workload_identity": "workloadidentity",
    "managed_identity": "msi",
    "cli": "azurecli",
}


def unattended(plugin: Json, chosen: SignIn) -> Json:
    """Azure's entry for kubelogin asks a person for a device code. This one signs in as the run does."""
    given = dict(zip(plugin["args"], plugin["args"][1:], strict=False))
    flags = {
        "--login": LOGINS[chosen.auth],
        "--server-id": given["--server-id"],
        "--environment": given.get("--environment"),
        "--tenant-id": chosen.tenant_id if chosen.auth != "cli" else None,
        "--client-id": chosen.client_id if chosen.auth != "cli" else None,
    }
    secret = (
        [{"name": "AZURE_CLIENT_SECRET", "value": chosen.client_secret}]
        if chosen.auth == "service_principal" and chosen.client_secret
        else []
    )
    return {
        **plugin,
        "args": ["get-token", *(word for pair in flags.items() if pair[1] for word in pair)],
        "env": secret,
    }


def fetch(arm: Arm, role: str) -> str:
    import yaml

    action, query = (
        ("/listClusterAdminCredential", {}) if role == "admin" else ("/listClusterUserCredential", {"format": "exec"})
    )
    config = yaml.safe_load(base64.b64decode(arm.ask(arm.cluster, action, "POST", **query)["kubeconfigs"][0]["value"]))
    for user in (entry["user"] for entry in config["users"]):
        if "--server-id" in (user.get("exec") or {}).get("args", []):
            user["exec"] = unattended(user["exec"], arm.sign_in)
    return json.dumps(config)
