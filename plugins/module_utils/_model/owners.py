"""The parts of the GPU stack, their owners, and how to recognise the pods that run one."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from .._base.types import Json
from .kube.objects import controller_of, is_ours, labels_of, name_of, repelling_taints, selects_node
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
OPERATOR_MIG = "nvidia.com/mig.config"


@dataclass(frozen=True)
class Runner:
    """A DaemonSet or a pod that runs a part."""

    part: str
    item: Json
    template: Json

    def runs_on(self, node: Json) -> bool:
        spec = self.template["spec"]
        return (
            spec["nodeName"] == name_of(node)
            if spec.get("nodeName")
            else selects_node(spec, node) and not repelling_taints(spec, node)
        )


def _part_and_container(template: Json) -> tuple[str, Json] | None:
    names = " ".join(labels_of(template).get(key, "") for key in (APP, "app", "name"))
    mounts_plugins = any(
        volume.get("hostPath", {}).get("path", "").rstrip("/").endswith("/device-plugins")
        for volume in template["spec"].get("volumes", [])
    )
    for container in template["spec"]["containers"]:
        own_names = f"{container['image']} {container['name']}"
        if "dcgm-exporter" in own_names or AMD_EXPORTER.search(own_names):
            return "exporter", container
        # GPU feature discovery runs from the plugin's image, and has no such mount.
        identity = f"{own_names} {names}"
        if mounts_plugins and AMD_PLUGIN.search(identity):
            return "plugin", container
        if mounts_plugins and any(
            word in identity
            for word in ("nvidia-device-plugin", "nvidia/k8s-device-plugin", "nvidia-gpu-device-plugin")
        ):
            return "plugin", container
    return ("exporter", template["spec"]["containers"][0]) if "dcgm-exporter" in names else None


def part_of(template: Json) -> str | None:
    """`plugin`, `exporter` or None, for a pod or a pod template."""
    if is_ours(template):
        return OUR_APPS.get(labels_of(template).get(APP, ""))
    return (_part_and_container(template) or (None,))[0]


def serving_container(template: Json) -> Json:
    return (_part_and_container(template) or ("", template["spec"]["containers"][0]))[1]


def _is_amds(template: Json) -> bool:
    container = serving_container(template)
    identity = " ".join(
        (container["image"], container["name"], *(labels_of(template).get(key, "") for key in (APP, "app", "name")))
    )
    return bool(AMD_EXPORTER.search(identity) or AMD_PLUGIN.search(identity))


def serves(template: Json, part: str, vendor: str) -> bool:
    """Another's DaemonSet may run on every node, and does nothing on the other vendor's."""
    return part_of(template) == part and (is_ours(template) or _is_amds(template) == (vendor == "amd"))


def exporter_port(template: Json) -> int:
    container = serving_container(template)
    settings = (
        entry.get("value", "")
        for entry in container.get("env", [])
        if entry["name"] in ("DCGM_EXPORTER_LISTEN", "METRICS_EXPORTER_PORT")
    )
    listen, usual = next(settings, "").rpartition(":")[2], AMD_EXPORTER_PORT if _is_amds(template) else 9400
    return (
        int(listen)
        if listen.isdigit()
        else int(next((port["containerPort"] for port in container.get("ports", [])), usual))
    )


def serves_tls(template: Json) -> bool:
    """An exporter's web configuration turns on TLS, or only a login. Its probes tell which, where it has any."""
    container = serving_container(template)
    probes = (container.get(kind, {}).get("httpGet") for kind in ("readinessProbe", "livenessProbe", "startupProbe"))
    if probe := next(filter(None, probes), None):
        return bool(probe.get("scheme") == "HTTPS")
    arguments = " ".join((*container.get("command", []), *container.get("args", [])))
    variables = (entry for entry in container.get("env", []) if entry.get("value") or entry.get("valueFrom"))
    return "-web-config-file" in arguments or any(
        entry["name"] == "DCGM_EXPORTER_WEB_CONFIG_FILE" for entry in variables
    )


def has_aks_exporter(node: Json) -> bool:
    """It is a service on the node. It names no pod, so it does not take the place of ours."""
    return labels_of(node).get(AKS_EXPORTER) == "enabled"


def runner_of(item: Json) -> Runner | None:
    template = {**item["spec"].get("template", item), VERDICT: is_ours(item)}
    part = part_of(template)
    # A DaemonSet speaks for its pods.
    return Runner(part, item, template) if part and controller_of(item).get("kind") != "DaemonSet" else None
