"""gpufleet_admission and gpufleet_tenants."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from .._base import syntax, values
from .._base.errors import FleetError
from .._base.text import suggestion
from .._base.types import Json
from .._base.values import Section, Settings
from .._model.kube.objects import GPU_PREFIXES
from .._model.names import MONITORING_NAMESPACE, SYSTEM_NAMESPACE
from . import cache, quota_keys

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
    """`described` is false where the mode is only the default."""

    mode: str
    exempt: list[str]
    confirmed: bool
    described: bool


@dataclass(frozen=True)
class Tenant:
    """`gpus` are the GPU resources of its quota, and `quota` the other keys. With no `pools` it may use all."""

    name: str
    labels: dict[str, str]
    annotations: dict[str, str]
    gpus: dict[str, int]
    quota: dict[str, str]
    default_limits: dict[str, str]
    default_requests: dict[str, str]
    pools: list[str]
    network: str
    ingress: list[Json]
    egress: list[Json]
    take_over: bool = False


def admission(given: Settings, of_operators: list[str]) -> Admission:
    entry = given.section("admission", ADMISSION_KEYS)
    added = [
        cache.namespace(name, f"{entry.prefix}exempt_namespaces")
        for name in entry.get("exempt_namespaces", values.object_names, [])
    ]
    mode = entry.get("mode", values.one_of("warn", "deny", "disabled"), "warn")
    return Admission(
        mode,
        sorted({*SYSTEM_NAMESPACES, *of_operators, *added}),
        given.setting("admission_confirm", values.boolean),
        "admission" in given,
    )


def _map(value: object, where: str) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise FleetError(f"{where} must be a map.")
    return {str(key).strip(): entry for key, entry in value.items()}


def _amounts(value: object, where: str) -> dict[str, str]:
    return {key: _quantity(str(amount), f"{where}.{key}") for key, amount in _map(value, where).items()}


def _defaults(value: object, where: str) -> dict[str, str]:
    return _amounts(Section(value, where, ("cpu", "memory", "ephemeral-storage")).values, where)


def _quota(value: object, where: str) -> tuple[dict[str, int], dict[str, str]]:
    """Kubernetes accepts any key for a GPU, and counts only the one under `requests.`."""
    gpus: dict[str, int] = {}
    rest = {}
    for typed, amount in _amounts(value, where).items():
        # Only the name after another vendor's domain, or a page size, may have capitals.
        key = (
            typed.lower()
            if re.fullmatch(r"(?i)[a-z.-]+", typed)
            or re.sub(r"^(requests|limits)\.", "", typed.lower()).startswith(GPU_PREFIXES)
            else typed
        )
        resource = key.removeprefix("requests.").removeprefix("limits.")
        if quota_keys.is_mistyped_gpu(resource):
            raise FleetError(f"{where}.{key} would limit no GPU. Did you mean {quota_keys.nearest(resource)}?")
        if resource.startswith(GPU_PREFIXES):
            count = values.whole_number(0)(amount, f"{where}.{key}")
            if gpus.setdefault(resource, count) != count:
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
    keyed = {"workload": "workload", POD_SECURITY: "pod_security"}
    if taken := next((key for key in labels if key in keyed or key.startswith("gpufleet/")), None):
        raise FleetError(
            f"{entry.prefix}labels cannot set {taken}. "
            + (f"Use the key {keyed[taken]}." if taken in keyed else "Choose another key.")
        )
    workload = (
        syntax.labels({"workload": entry.values["workload"]}, entry.prefix.rstrip(".")) if "workload" in entry else {}
    )
    level = entry.optional("pod_security", values.one_of("privileged", "baseline", "restricted"))
    return {**labels, **workload, **({POD_SECURITY: level} if level else {})}


def _tenant(value: object, where: str) -> Tenant:
    entry = Section(value, where, KEYS)
    name = entry.required("name", cache.namespace)
    if name in SYSTEM_NAMESPACES or name.startswith("kube-"):
        raise FleetError(f"{where}.name: {name} is a system namespace, and cannot be a tenant's. Choose another name.")
    if entry.is_blank("pools"):
        raise FleetError(
            f"{where}.pools is empty. Leave it out for every pool, or give the tenant a GPU quota of 0 for none."
        )
    network = entry.get("network", values.one_of("isolated", "strict", "open"), "isolated")
    if network == "open" and (entry.values.get("ingress") or entry.values.get("egress")):
        raise FleetError(
            f"{where}: an open network has no policy to which ingress or egress could add. Remove them, or network."
        )
    gpus, quota = entry.get("quota", _quota, ({}, {}))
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


def tenants(value: object, where: str, pools: set[str]) -> list[Tenant]:
    parsed = values.list_of(_tenant)(value, where)
    if repeated := values.repeated(tenant.name for tenant in parsed):
        raise FleetError(f"{where} has two tenants named {repeated}. Remove one.")
    for tenant in parsed:
        if stranger := next((name for name in tenant.pools if pools and name not in pools), None):
            raise FleetError(
                f"{where}: the tenant {tenant.name} names a pool {stranger}, and there is none."
                f" {suggestion(stranger, pools)}"
            )
    return parsed
