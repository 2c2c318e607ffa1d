"""gpufleet_admission and gpufleet_tenants."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

from .._base import syntax, values
from .._base.errors import FleetError
from .._base.text import suggestion
from .._base.types import Json
from .._base.values import Section, Settings
from .._model.kube.objects import BY_CLASS, GPU_PREFIXES
from .._model.names import MONITORING_NAMESPACE, SYSTEM_NAMESPACE
from . import quota_keys

AdmissionMode = Literal["warn", "deny", "disabled"]
Network = Literal["isolated", "strict", "open"]

ADMISSION_KEYS = ("mode", "exempt_namespaces")
KEYS = (
    "name",
    "workload",
    "labels",
    "annotations",
    "pod_security",
    "quota",
    "default_limits",
    "default_requests",
    "pools",
    "network",
    "ingress",
    "egress",
    "take_over",
)
SYSTEM_NAMESPACES = ("kube-system", "kube-public", "kube-node-lease", SYSTEM_NAMESPACE, MONITORING_NAMESPACE)
POD_SECURITY = "pod-security.kubernetes.io/enforce"
_quantity = values.quantity(r"[0-9]+(\.[0-9]+)?([mkMGTPE]|[KMGTPE]i)?", "16, 500m or 64Gi")


@dataclass(frozen=True)
class Admission:
    """gpufleet_admission. `described` is false where the mode is only the default."""

    mode: AdmissionMode
    exempt: list[str]
    confirmed: bool
    described: bool


@dataclass(frozen=True)
class Tenant:
    """One entry of gpufleet_tenants."""

    name: str
    labels: dict[str, str]
    annotations: dict[str, str]
    # The GPU resources of its quota, and the other keys.
    gpus: dict[str, int]
    quota: dict[str, str]
    default_limits: dict[str, str]
    default_requests: dict[str, str]
    # With none, it may use every pool.
    pools: list[str]
    network: Network
    ingress: list[Json]
    egress: list[Json]
    take_over: bool = False


def admission(given: Settings, operator_namespaces: list[str]) -> Admission:
    entry = given.section("admission", ADMISSION_KEYS)
    added = entry.get("exempt_namespaces", syntax.namespaces, [])
    return Admission(
        mode=entry.get("mode", values.one_of("warn", "deny", "disabled"), "warn"),
        exempt=sorted({*SYSTEM_NAMESPACES, *operator_namespaces, *added}),
        confirmed=given.setting("admission_confirm", values.boolean),
        described="admission" in given,
    )


def _map(value: object, where: str) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise FleetError(f"{where} must be a map.")
    return {str(key).strip(): entry for key, entry in value.items()}


def _amounts(value: object, where: str) -> dict[str, str]:
    return {key: _quantity(str(amount), f"{where}.{key}") for key, amount in _map(value, where).items()}


def _defaults(value: object, where: str) -> dict[str, str]:
    return _amounts(Section(value, where, ("cpu", "memory", "ephemeral-storage")).values, where)


def _quota_key(typed: str) -> str:
    """The key in lower case. Only the name after another vendor's domain, or a page size, may have capitals."""
    resource = re.sub(r"^(requests|limits)\.", "", typed.lower())
    if re.fullmatch(r"(?i)[a-z.-]+", typed) or resource.startswith(GPU_PREFIXES):
        return typed.lower()
    return typed


def _quota(value: object, where: str, own_gpus: Collection[str]) -> tuple[dict[str, int], dict[str, str]]:
    """The GPU resources, and the other keys. Of an extended resource, Kubernetes counts only `requests.`."""
    gpus: dict[str, int] = {}
    rest: dict[str, str] = {}
    for typed, amount in _amounts(value, where).items():
        key = typed if typed.removeprefix("requests.").removeprefix("limits.") in own_gpus else _quota_key(typed)
        resource = key.removeprefix("requests.").removeprefix("limits.")
        if resource.startswith(BY_CLASS):
            # Such a request becomes a claim, and this key counts it with the class's other claims.
            key = resource = resource.removeprefix(BY_CLASS) + quota_keys.CLAIMED
        if resource not in own_gpus and quota_keys.is_mistyped_gpu(resource):
            raise FleetError(f"{where}.{key} would limit no GPU. Did you mean {quota_keys.nearest(resource)}?")
        if quota_keys.is_gpu_or_share(resource, own_gpus):
            count = values.whole_number(0)(amount, f"{where}.{key}")
            if gpus.setdefault(resource, count) != count:
                raise FleetError(f"{where} gives {resource} two amounts. Remove one.")
        elif resource.endswith(quota_keys.CLAIMED):
            devices = str(values.whole_number(0)(amount, f"{where}.{typed}"))
            if rest.setdefault(resource, devices) != devices:
                raise FleetError(f"{where} gives {resource} two amounts. Remove one.")
        elif "/" in resource and not resource.startswith("count/") and ".k8s.io/" not in resource:
            rest[f"requests.{resource}"] = amount
        else:
            rest[key] = amount
    return gpus, rest


def _annotations(value: object, where: str) -> dict[str, str]:
    texts = {
        key: str(text).lower() if isinstance(text, bool) else values.text(text, f"{where}.{key}")
        for key, text in _map(value, where).items()
    }
    syntax.labels(dict.fromkeys(texts, ""), where)
    return texts


def _labels(entry: Section) -> dict[str, str]:
    labels = entry.get("labels", syntax.labels, {})
    set_by_key = {"workload": "workload", POD_SECURITY: "pod_security"}
    for label in labels:
        if label in set_by_key:
            raise FleetError(f"{entry.prefix}labels cannot set {label}. Use the key {set_by_key[label]}.")
        if label.startswith("gpufleet/"):
            raise FleetError(f"{entry.prefix}labels cannot set {label}. Choose another key.")
    if "workload" in entry:
        labels |= syntax.labels({"workload": entry.values["workload"]}, entry.prefix.rstrip("."))
    if level := entry.optional("pod_security", values.one_of("privileged", "baseline", "restricted")):
        labels[POD_SECURITY] = level
    return labels


def _tenant(value: object, where: str, own_gpus: Collection[str]) -> Tenant:
    entry = Section(value, where, KEYS)
    name = entry.required("name", syntax.namespace)
    if name in SYSTEM_NAMESPACES or name.startswith("kube-"):
        raise FleetError(f"{where}.name: {name} is a system namespace, and cannot be a tenant's. Choose another name.")
    if entry.is_blank("pools"):
        raise FleetError(
            f"{where}.pools is empty. Leave it out for every pool, or give the tenant a GPU quota of 0 for none."
        )
    network: Network = entry.get("network", values.one_of("isolated", "strict", "open"), "isolated")
    if network == "open" and (entry.values.get("ingress") or entry.values.get("egress")):
        raise FleetError(
            f"{where}: ingress and egress have no effect on an open network. Remove them, or remove network."
        )
    gpus, quota = entry.get("quota", partial(_quota, own_gpus=own_gpus), ({}, {}))
    return Tenant(
        name=name,
        labels=_labels(entry),
        annotations=entry.get("annotations", _annotations, {}),
        gpus=gpus,
        quota=quota,
        default_limits=entry.get("default_limits", _defaults, {}),
        default_requests=entry.get("default_requests", _defaults, {}),
        pools=entry.get("pools", values.object_names, []),
        network=network,
        ingress=entry.get("ingress", values.list_of(_map), []),
        egress=entry.get("egress", values.list_of(_map), []),
        take_over=entry.get("take_over", values.boolean, False),
    )


def tenants(value: object, where: str, pools: set[str], own_gpus: Collection[str]) -> list[Tenant]:
    parsed = values.list_of(partial(_tenant, own_gpus=own_gpus))(value, where)
    if repeated := values.repeated(tenant.name for tenant in parsed):
        raise FleetError(f"{where} has two tenants named {repeated}. Remove one.")
    for tenant in parsed:
        if unknown := next((name for name in tenant.pools if pools and name not in pools), None):
            raise FleetError(
                f"{where}: the tenant {tenant.name} names the pool {unknown}, which does not exist. "
                f"{suggestion(unknown, pools)}"
            )
    return parsed
