"""What a tenant's namespace holds. No I/O."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ..._base.types import Json
from ..._description.tenancy import POD_SECURITY, Tenant
from ..._model.names import MONITORING_NAMESPACE

TENANT = "gpufleet/tenant"
QUOTA = "gpufleet"
RBAC = "rbac.authorization.k8s.io"
KINDS = (
    "v1/ResourceQuota",
    "v1/LimitRange",
    "networking.k8s.io/v1/NetworkPolicy",
    f"{RBAC}/v1/RoleBinding",
    f"{RBAC}/v1/Role",
)
# Where a DNS cache on each node listens.
LINK_LOCAL = "169.254.0.0/16"


@dataclass(frozen=True)
class Surroundings:
    """`gpu_keys` are a quota's keys for every way to a GPU. `dns` are the cluster's DNS Services, and `scrapers` the namespaces of its Prometheuses."""

    gpu_keys: list[str]
    dns: list[Json]
    scrapers: list[str]


def namespace(tenant: Tenant, present_labels: dict[str, str]) -> Json:
    """A level that it has already is not lowered by the default."""
    labels = {POD_SECURITY: present_labels.get(POD_SECURITY, "baseline"), **tenant.labels, TENANT: tenant.name}
    annotations = {"annotations": tenant.annotations} if tenant.annotations else {}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": tenant.name, "labels": labels, **annotations}}


def hard_limits(tenant: Tenant, gpu_keys: list[str]) -> dict[str, str]:
    """A GPU resource that is not named gets 0, so that a slice is no way round."""
    closed = dict.fromkeys(gpu_keys, "0") if tenant.gpus or set(gpu_keys) & set(tenant.quota) else {}
    return {**closed, **tenant.quota, **{f"requests.{name}": str(count) for name, count in tenant.gpus.items()}}


def resource_quota(tenant: Tenant, hard: dict[str, str]) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": QUOTA, "namespace": tenant.name},
        "spec": {"hard": hard},
    }


def _in_namespaces(names: list[str]) -> Json:
    return {
        "namespaceSelector": {
            "matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": names}]
        }
    }


def _dns(services: list[Json]) -> Json:
    """With no Service to go by, port 53 is open to any address."""
    targets = {
        port.get("targetPort", 53) for service in services for port in service["spec"]["ports"] if port["port"] == 53
    }
    ports = [
        {"port": port, "protocol": protocol} for port in sorted({53, *targets}, key=str) for protocol in ("UDP", "TCP")
    ]
    if not services:
        return {"ports": ports}
    # A cache on the node may answer for the Service's own address.
    addresses = sorted(
        {address for service in services for address in service["spec"].get("clusterIPs", []) if address != "None"}
    )
    blocks = [
        {"ipBlock": {"cidr": cidr}}
        for cidr in (LINK_LOCAL, *(f"{address}/{128 if ':' in address else 32}" for address in addresses))
    ]
    return {
        "ports": ports,
        "to": [_in_namespaces(sorted({service["metadata"]["namespace"] for service in services})), *blocks],
    }


def network_policies(tenant: Tenant, around: Surroundings) -> dict[str, Json]:
    """Their rules, by name."""
    if tenant.network == "open":
        return {}
    inside: Json = {"podSelector": {}}
    usual = {
        "ingress": [{"from": [inside, _in_namespaces(around.scrapers)]}],
        "egress": [{"to": [inside]}, _dns(around.dns)],
    }
    own = {direction: rules for direction, rules in (("ingress", tenant.ingress), ("egress", tenant.egress)) if rules}
    # The allowances go first, so that no moment has only the denial.
    return {
        **({"gpufleet-usual": usual} if tenant.network == "isolated" else {}),
        **({"gpufleet-added": own} if own else {}),
        "gpufleet-deny": {},
    }


def content(tenant: Tenant, around: Surroundings) -> Iterator[Json]:
    def item(version: str, kind: str, name: str, spec: Json) -> Json:
        return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": tenant.name}, "spec": spec}

    if defaults := {
        key: amounts
        for key, amounts in (("default", tenant.default_limits), ("defaultRequest", tenant.default_requests))
        if amounts
    }:
        yield item("v1", "LimitRange", "gpufleet", {"limits": [{"type": "Container", **defaults}]})
    if hard := hard_limits(tenant, around.gpu_keys):
        yield resource_quota(tenant, hard)
    for name, rules in network_policies(tenant, around).items():
        yield item(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            name,
            {"podSelector": {}, "policyTypes": ["Ingress", "Egress"], **rules},
        )


def discovery(tenant: Tenant) -> list[Json]:
    """Lets the bundled Prometheus find the pods that ask to be scraped."""
    shared = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": "gpufleet-scraping", "namespace": tenant.name}}
    account = {"kind": "ServiceAccount", "name": "prometheus", "namespace": MONITORING_NAMESPACE}
    return [
        {**shared, "kind": "Role", "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}]},
        {
            **shared,
            "kind": "RoleBinding",
            "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": "gpufleet-scraping"},
            "subjects": [account],
        },
    ]
