"""Deployment Safeguards, an extension resource of the cluster, and the mode Automatic, which enforces them."""

from .state import Cloud
from .web import Reply, Request, gateway_error

TYPE = "Microsoft.ContainerService/deploymentSafeguards"
PATH = f"/providers/{TYPE}/default"
API_VERSIONS = ("2025-04-01", "2025-07-01")
SYSTEM_NAMESPACES = ["kube-system", "calico-system", "tigera-system", "gatekeeper-system"]


def _is_automatic(cloud: Cloud) -> bool:
    return bool(cloud.cluster["sku"]["name"] == "Automatic")


def get(cloud: Cloud, request: Request) -> Reply:
    if request.query["api-version"] not in API_VERSIONS:
        raise gateway_error(400, "NoRegisteredProviderFound", f"The supported api-versions are {API_VERSIONS}.")
    if cloud.hides_safeguards:
        message = f"The client does not have authorization to perform action '{TYPE}/read' over this scope."
        raise gateway_error(403, "AuthorizationFailed", message)
    if not cloud.safeguards:
        raise gateway_error(404, "NotFound", "Deployment Safeguards are not enabled on this cluster.")
    return Reply(200, {"id": cloud.cluster_id + PATH, "name": "default", "type": TYPE, "properties": cloud.safeguards})


def update(cloud: Cloud, level: str, excluded: list[str]) -> None:
    """As `az aks safeguards update`: the list replaces the earlier one."""
    if _is_automatic(cloud) and level != "Enforce":
        raise ValueError("An Automatic cluster keeps the level Enforce.")
    cloud.safeguards = {
        "level": level,
        "podSecurityStandardsLevel": "Baseline",
        "provisioningState": "Succeeded",
        "systemExcludedNamespaces": SYSTEM_NAMESPACES,
        "excludedNamespaces": excluded or None,
    }
    cloud.datacenter.set_safeguards(level == "Enforce", [*SYSTEM_NAMESPACES, *excluded])


def make_automatic(cloud: Cloud, managed_system_pool: bool) -> None:
    cloud.cluster["sku"] = {"name": "Automatic", "tier": "Standard"}
    cloud.cluster["properties"]["nodeProvisioningProfile"] = {"mode": "Auto"}
    cloud.cluster["properties"]["hostedSystemProfile"] = {"enabled": managed_system_pool}
    update(cloud, "Enforce", [])
