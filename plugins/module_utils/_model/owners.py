"""The parts of the GPU stack, their owners, and how to recognise the pods that run one."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import Literal

from .._base.types import Json
from . import allocators, dra
from .kube.objects import controller_of, is_leaving, is_ours, labels_of, may_run_on, name_of, repelling_taints
from .kube.ownership import VERDICT
from .names import APP

Vendor = Literal["nvidia", "amd"]
Part = Literal["driver", "plugin", "mig", "exporter"]
Owner = Literal["gpufleet", "external"]
Owners = dict[Part, Owner]
# What a description says. The plan resolves `auto` from what runs in the cluster.
OwnerChoice = Literal["auto", "gpufleet", "external"]
OwnerChoices = dict[Part, OwnerChoice]

PARTS: tuple[Part, ...] = ("driver", "plugin", "mig", "exporter")
OUR_APPS: dict[str, Part] = {"device-plugin": "plugin", "gpu-exporter": "exporter"}
AKS_EXPORTER = "kubernetes.azure.com/dcgm-exporter"
AKS_EXPORTER_PORT = 19400
AMD_EXPORTER_PORT = 5000
# In the name of an image, a container or an app.
AMD_EXPORTER = re.compile(r"device-metrics-exporter|\b(amd|amdgpu|rocm)[-/](gpu-)?(metrics-)?exporter")
AMD_PLUGIN = re.compile(r"\b(amd|amdgpu|rocm)[-/](k8s-|gpu-)?(device-plugin|dp\b)")
NVIDIA_EXPORTER_PORT = 9400
NVIDIA_PLUGIN_NAMES = ("nvidia-device-plugin", "nvidia/k8s-device-plugin", "nvidia-gpu-device-plugin")
OPERATOR_MIG = "nvidia.com/mig.config"


@dataclass(frozen=True)
class Runner:
    """A DaemonSet or a pod that runs a part."""

    part: Part
    item: Json
    template: Json

    def runs_on(self, node: Json) -> bool:
        spec = self.template["spec"]
        if spec.get("nodeName"):
            return bool(spec["nodeName"] == name_of(node))
        return may_run_on(spec, node)


def _app_names(template: Json) -> str:
    return " ".join(labels_of(template).get(key, "") for key in (APP, "app", "name"))


@functools.lru_cache(maxsize=1024)
def _names_an_exporter(names: str) -> bool:
    return "dcgm-exporter" in names or bool(AMD_EXPORTER.search(names))


@functools.lru_cache(maxsize=1024)
def _names_a_plugin(names: str) -> bool:
    return bool(AMD_PLUGIN.search(names)) or any(name in names for name in NVIDIA_PLUGIN_NAMES)


def _part_and_container(template: Json) -> tuple[Part | None, Json]:
    """The part that the pod runs, and the container that does. Where none stands out, that is the first."""
    app_names, containers = _app_names(template), template["spec"]["containers"]
    # GPU feature discovery runs from the plugin's image, and has no such mount.
    may_be_plugin = allocators.mounts_plugin_folder(template)
    for container in containers:
        own_names = f"{container['image']} {container['name']}"
        if _names_an_exporter(own_names):
            return "exporter", container
        if dra.is_plugin(container):
            return "plugin", container
        allocator = allocators.of_container(container)
        is_plugin = allocator.is_plugin if allocator else _names_a_plugin(f"{own_names} {app_names}")
        if may_be_plugin and is_plugin:
            return "plugin", container
    if "dcgm-exporter" in app_names:
        return "exporter", containers[0]
    return None, next(iter(containers), {})


def part_of(template: Json) -> Part | None:
    """`plugin`, `exporter` or None, for a pod or a pod template."""
    if is_ours(template):
        return OUR_APPS.get(labels_of(template).get(APP, ""))
    return _part_and_container(template)[0]


def serving_container(template: Json) -> Json:
    return _part_and_container(template)[1]


def _is_for_amd(template: Json) -> bool:
    container = serving_container(template)
    names = f"{container['image']} {container['name']} {_app_names(template)}"
    return bool(AMD_EXPORTER.search(names) or AMD_PLUGIN.search(names))


def serves(template: Json, part: Part, vendor: Vendor) -> bool:
    """Whether the pod runs this part for this vendor's GPUs.

    An external DaemonSet may run on every node, and does nothing on the other vendor's.
    """
    if part_of(template) != part:
        return False
    return is_ours(template) or _is_for_amd(template) == (vendor == "amd")


def exporter_port(template: Json) -> int:
    container = serving_container(template)
    addresses = (
        entry.get("value", "")
        for entry in container.get("env", [])
        if entry["name"] in ("DCGM_EXPORTER_LISTEN", "METRICS_EXPORTER_PORT")
    )
    configured = next(addresses, "").rpartition(":")[2]
    if configured.isdigit():
        return int(configured)
    if ports := container.get("ports"):
        return int(ports[0]["containerPort"])
    return AMD_EXPORTER_PORT if _is_for_amd(template) else NVIDIA_EXPORTER_PORT


def serves_tls(template: Json) -> bool:
    """Whether an exporter is to be scraped over TLS.

    Its web configuration turns on TLS, or only a login. Its probes tell which, where it has any.
    """
    container = serving_container(template)
    probes = (container.get(kind, {}).get("httpGet") for kind in ("readinessProbe", "livenessProbe", "startupProbe"))
    if probe := next(filter(None, probes), None):
        return bool(probe.get("scheme") == "HTTPS")
    arguments = " ".join((*container.get("command", []), *container.get("args", [])))
    variables = (entry["name"] for entry in container.get("env", []) if entry.get("value") or entry.get("valueFrom"))
    return "-web-config-file" in arguments or "DCGM_EXPORTER_WEB_CONFIG_FILE" in variables


def has_aks_exporter(node: Json) -> bool:
    """Whether AKS runs its exporter as a service on the node. That names no pod, so it does not replace ours."""
    return labels_of(node).get(AKS_EXPORTER) == "enabled"


def runner_of(item: Json) -> Runner | None:
    template = {**item["spec"].get("template", item), VERDICT: is_ours(item)}
    part = part_of(template)
    # A DaemonSet speaks for its pods.
    return Runner(part, item, template) if part and controller_of(item).get("kind") != "DaemonSet" else None


def stranded_plugin(pod: Json, node: Json) -> Runner | None:
    """Another's plugin that runs on under a later taint. Its DaemonSet no longer speaks for that node."""
    if is_ours(pod) or is_leaving(pod) or not repelling_taints(pod["spec"], node):
        return None
    return Runner("plugin", pod, pod) if part_of(pod) == "plugin" else None
