"""The cluster's kubeconfig, from Azure."""

from __future__ import annotations

import base64
import json
from itertools import pairwise

from ..._base.types import Json
from ..._description.aks import KubeconfigRole
from ..._description.aks_sign_in import Auth
from .client import Arm
from .sign_in import SignIn

# kubelogin's name for each sign-in.
LOGINS: dict[Auth, str] = {
    "service_principal": "spn",
    "workload_identity": "workloadidentity",
    "managed_identity": "msi",
    "cli": "azurecli",
}


def unattended(plugin: Json, chosen: SignIn) -> Json:
    """The entry for kubelogin, changed to sign in as the run does. Azure's own asks a person for a device code."""
    given = dict(pairwise(plugin["args"]))
    flags = {
        "--login": LOGINS[chosen.auth],
        "--server-id": given["--server-id"],
        "--environment": given.get("--environment"),
    }
    if chosen.auth != "cli":
        flags |= {"--tenant-id": chosen.tenant_id, "--client-id": chosen.client_id}
    arguments = ["get-token"]
    for flag, value in flags.items():
        if value:
            arguments += [flag, value]
    environment = []
    if chosen.auth == "service_principal" and chosen.client_secret:
        environment.append({"name": "AZURE_CLIENT_SECRET", "value": chosen.client_secret})
    return {**plugin, "args": arguments, "env": environment}


def fetch(arm: Arm, role: KubeconfigRole) -> str:
    import yaml

    if role == "admin":
        reply = arm.ask(arm.cluster, "/listClusterAdminCredential", "POST")
    else:
        reply = arm.ask(arm.cluster, "/listClusterUserCredential", "POST", format="exec")
    config = yaml.safe_load(base64.b64decode(reply["kubeconfigs"][0]["value"]))
    for user in (entry["user"] for entry in config["users"]):
        if "--server-id" in (user.get("exec") or {}).get("args", []):
            user["exec"] = unattended(user["exec"], arm.sign_in)
    return json.dumps(config)
