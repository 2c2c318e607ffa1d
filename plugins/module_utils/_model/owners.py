"""Who runs each part of a pool: the collection, or something that was there first. No I/O."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._base.common import APP, POOL, FleetError, Json, listed
from .._description.pools import Pool
from .kube.objects import allocatable_gpus, controller_of, full_name, is_ours, is_ready, labels_of, name_of, repelling_taints, selects_node
from .kube.ownership import VERDICT

OUR_APPS = {"device-plugin": "plugin", "gpu-exporter": "exporter"}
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
        return spec["nodeName"] == name_of(node) if spec.get("nodeName") else selects_node(spec, node) and not repelling_taints(spec, node)


def _part_and_container(template: Json) -> tuple[str, Json] | None:
    names = " ".join(labels_of(template).get(key, "") for key in (APP, "app", "name"))
    mounts_plugins = any(volume.get("hostPath", {}).get("path", "").rstrip("/").endswith("/device-plugins") for volume in template["spec"].get("volumes", []))
    for container in template["spec"]["containers"]:
        own_names = f"{container['image']} {container['name']}"
        if "dcgm-exporter" in own_names or AMD_EXPORTER.search(own_names):
            return "exporter", container
        # GPU feature discovery runs from the plugin's image, and has no such mount.
        identity = f"{own_names} {names}"
        if mounts_plugins and AMD_PLUGIN.search(identity):
            return "plugin", container
        if mounts_plugins and any(word in identity for word in ("nvidia-device-plugin", "nvidia/k8s-device-plugin", "nvidia-gpu-device-plugin")):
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
    identity = " ".join((container["image"], container["name"], *(labels_of(template).get(key, "") for key in (APP, "app", "name"))))
    return bool(AMD_EXPORTER.search(identity) or AMD_PLUGIN.search(identity))


def serves(template: Json, part: str, vendor: str) -> bool:
    """Another's DaemonSet may run on every node, and does nothing on the other vendor's."""
    return part_of(template) == part and (is_ours(template) or _is_amds(template) == (vendor == "amd"))


def exporter_port(template: Json) -> int:
    container = serving_container(template)
    settings = (entry.get("value", "") for entry in container.get("env", []) if entry["name"] in ("DCGM_EXPORTER_LISTEN", "METRICS_EXPORTER_PORT"))
    listen, usual = next(settings, "").rpartition(":")[2], AMD_EXPORTER_PORT if _is_amds(template) else 9400
    return int(listen) if listen.isdigit() else int(next((port["containerPort"] for port in container.get("ports", [])), usual))


def serves_tls(template: Json) -> bool:
    """An exporter's web configuration turns on TLS, or only a login. Its probes tell which, where it has any."""
    container = serving_container(template)
    probes = (container.get(kind, {}).get("httpGet") for kind in ("readinessProbe", "livenessProbe", "startupProbe"))
    if probe := next(filter(None, probes), None):
        return bool(probe.get("scheme") == "HTTPS")
    arguments = " ".join((*container.get("command", []), *container.get("args", [])))
    variables = (entry for entry in container.get("env", []) if entry.get("value") or entry.get("valueFrom"))
    return "-web-config-file" in arguments or any(entry["name"] == "DCGM_EXPORTER_WEB_CONFIG_FILE" for entry in variables)


def has_aks_exporter(node: Json) -> bool:
    """It is a service on the node. It names no pod, so it does not take the place of ours."""
    return labels_of(node).get(AKS_EXPORTER) == "enabled"


def runner_of(item: Json) -> Runner | None:
    template = {**item["spec"].get("template", item), VERDICT: is_ours(item)}
    part = part_of(template)
    # A DaemonSet speaks for its pods.
    return Runner(part, item, template) if part and controller_of(item).get("kind") != "DaemonSet" else None


def _advertises(node: Json) -> bool:
    """A node that is not Ready keeps its last count, whoever made that."""
    return is_ready(node) and bool(allocatable_gpus(node))


def _is_still_served(nodes: list[Json]) -> bool:
    """Where no node is Ready, nothing speaks against the last run's answer."""
    return any(map(allocatable_gpus, list(filter(is_ready, nodes)) or nodes))


def _other_owner(part: str, nodes: list[Json], runners: list[Runner]) -> str | None:
    for runner in runners:
        if runner.part == part and not is_ours(runner.item) and any(map(runner.runs_on, nodes)):
            return full_name(runner.item)
    ours = [runner for runner in runners if runner.part == part and is_ours(runner.item)]
    for node in nodes:
        if part == "mig" and OPERATOR_MIG in labels_of(node):
            return f"the GPU Operator's MIG manager, on {name_of(node)}"
        if part == "plugin" and _advertises(node) and POOL not in labels_of(node) and not any(runner.runs_on(node) for runner in ours):
            return f"a service on {name_of(node)}, which advertises GPUs already"
    return None


def resolve(pool: Pool, nodes: list[Json], runners: list[Runner], recorded: dict[str, str], awaited: str | None = None) -> dict[str, str]:
    """`gpufleet` or `external` for the plugin, the exporter and MIG. `recorded` is the last run's answer, and `awaited` an owner that Helm is to install."""
    owners: dict[str, str] = {}
    runners = [runner for runner in runners if serves(runner.template, runner.part, pool.vendor)]
    for part in ("plugin", "exporter", "mig"):
        chosen, other = pool.owners[part], _other_owner(part, nodes, runners) or awaited
        installed = any(runner.part == part and is_ours(runner.item) and labels_of(runner.item).get(POOL) == pool.name for runner in runners)
        if other and (chosen == "gpufleet" or (chosen == "auto" and installed)):
            raise FleetError(f"Pool {pool.name}: {other} runs the {part} too, and two must not. Remove it, or set owners: {{{part}: external}}.")
        # A plugin that is a service on the node shows only by what the node advertises.
        still_served = part == "plugin" and recorded.get(part) == "external" and _is_still_served(nodes)
        # The collection can pause only its own clients for a MIG change.
        foreign_clients = part == "mig" and ("external" in owners.values() or any(map(has_aks_exporter, nodes)))
        owners[part] = chosen if chosen != "auto" else "external" if other or still_served or foreign_clients else "gpufleet"
    return owners


def plugin_warnings(pool: Pool, nodes: list[Json], runners: list[Runner], owner: str) -> list[str]:
    """Where `auto` has chosen the plugin's owner, and a wrong choice would leave nodes with no plugin or with two."""
    if pool.owners["plugin"] != "auto" or not nodes:
        return []
    if owner == "gpufleet":
        unproven = [name_of(node) for node in nodes if allocatable_gpus(node) and POOL not in labels_of(node)]
        if not unproven or any(map(is_ready, nodes)):
            return []
        return [
            f"Pool {pool.name} gets our device plugin, since no node is Ready and the GPU count of {listed(unproven)} may be stale. "
            "If its nodes run a plugin of their own, set owners: {plugin: external}."
        ]
    plugins = [runner for runner in runners if serves(runner.template, "plugin", pool.vendor)]
    other = _other_owner("plugin", nodes, plugins) or "a service on its nodes"
    unserved = [name_of(node) for node in nodes if is_ready(node) and not allocatable_gpus(node)]
    without_gpus = f" No GPU is advertised on {listed(unserved)}." if unserved else ""
    return [
        f"Pool {pool.name} gets no device plugin of ours. It is left to {other}.{without_gpus} "
        "Set owners: {plugin: external} if that is meant. Otherwise remove that plugin, and run again."
    ]
