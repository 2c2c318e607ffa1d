"""Who runs each part of a pool: the collection, or something that was there first. No I/O."""

from __future__ import annotations

from dataclasses import dataclass

from .._common import APP, POOL, FleetError, Json
from .._kube.objects import allocatable_gpus, controller_of, full_name, is_ours, labels_of, name_of, repelling_taints, selects_node
from .pools import Pool

OUR_APPS = {"device-plugin": "plugin", "gpu-exporter": "exporter"}
AKS_EXPORTER = "kubernetes.azure.com/dcgm-exporter"
AKS_EXPORTER_PORT = 19400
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
        if "dcgm-exporter" in f"{container['image']} {container['name']}":
            return "exporter", container
        # GPU feature discovery runs from the plugin's image, and has no such mount.
        identity = f"{container['image']} {container['name']} {names}"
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


def exporter_port(template: Json) -> int:
    container = serving_container(template)
    listen = next((entry.get("value", "") for entry in container.get("env", []) if entry["name"] == "DCGM_EXPORTER_LISTEN"), "").rpartition(":")[2]
    return int(listen) if listen.isdigit() else int(next((port["containerPort"] for port in container.get("ports", [])), 9400))


def runner_of(item: Json) -> Runner | None:
    template = item["spec"].get("template", item)
    part = part_of(template)
    # A DaemonSet speaks for its pods.
    return Runner(part, item, template) if part and controller_of(item).get("kind") != "DaemonSet" else None


def _other_owner(part: str, nodes: list[Json], runners: list[Runner]) -> str | None:
    for runner in runners:
        if runner.part == part and not is_ours(runner.item) and any(map(runner.runs_on, nodes)):
            return full_name(runner.item)
    ours = [runner for runner in runners if runner.part == part and is_ours(runner.item)]
    for node in nodes:
        if part == "exporter" and labels_of(node).get(AKS_EXPORTER) == "enabled":
            return f"AKS, on {name_of(node)}"
        if part == "mig" and OPERATOR_MIG in labels_of(node):
            return f"the GPU Operator's MIG manager, on {name_of(node)}"
        if part == "plugin" and allocatable_gpus(node) and POOL not in labels_of(node) and not any(runner.runs_on(node) for runner in ours):
            return f"a service on {name_of(node)}, which advertises GPUs already"
    return None


def resolve(pool: Pool, nodes: list[Json], runners: list[Runner], recorded: dict[str, str]) -> dict[str, str]:
    """`gpufleet` or `external` for the plugin, the exporter and MIG. `recorded` is the last run's answer."""
    owners: dict[str, str] = {}
    for part in ("plugin", "exporter", "mig"):
        chosen, other = pool.owners[part], _other_owner(part, nodes, runners)
        installed = any(runner.part == part and is_ours(runner.item) and labels_of(runner.item).get(POOL) == pool.name for runner in runners)
        if other and (chosen == "gpufleet" or (chosen == "auto" and installed)):
            raise FleetError(f"Pool {pool.name}: {other} runs the {part} too, and two must not. Remove it, or set owners: {{{part}: external}}.")
        # A plugin that is a service on the node shows only by what the node advertises.
        still_served = part == "plugin" and recorded.get(part) == "external" and any(map(allocatable_gpus, nodes))
        # The collection can pause only its own clients for a MIG change.
        foreign_clients = part == "mig" and "external" in owners.values()
        owners[part] = chosen if chosen != "auto" else "external" if other or still_served or foreign_clients else "gpufleet"
    return owners
