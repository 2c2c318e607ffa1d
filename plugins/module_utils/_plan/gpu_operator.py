"""NVIDIA's GPU Operator in a cluster, and which parts of a node are its own."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._base.errors import FleetError
from .._base.text import listed
from .._base.types import Json
from .._clients.kube.client import Client
from .._description.charts import Chart
from .._model.kube.objects import labels_of, name_of

KINDS = (("nvidia.com/v1", "ClusterPolicy"), ("nvidia.com/v1alpha1", "GPUCluster"))
# For each part, its section of a ClusterPolicy and its name in a node's labels.
PARTS = {
    "driver": ("driver", "driver"),
    "toolkit": ("toolkit", "container-toolkit"),
    "plugin": ("devicePlugin", "device-plugin"),
    "mig": ("migManager", "mig-manager"),
    "exporter": ("dcgmExporter", "dcgm-exporter"),
}
DEPLOY = "nvidia.com/gpu.deploy."
MIG_CONFIG, MIG_STATE, PLUGIN_CONFIG = (
    "nvidia.com/mig.config",
    "nvidia.com/mig.config.state",
    "nvidia.com/device-plugin.config",
)
UPGRADE_STATE, SKIP = "nvidia.com/gpu-driver-upgrade-state", "nvidia.com/gpu-driver-upgrade.skip"
# On the operator's object: by path, the value before ours.
REPLACED = "gpufleet/replaced"


@dataclass(frozen=True)
class Operator:
    """One that Helm has yet to install has the chart's values as its spec."""

    item: Json
    has_driver_objects: bool = False

    @property
    def title(self) -> str:
        return f"the GPU Operator ({self.item['kind']} {name_of(self.item)})"

    @property
    def namespace(self) -> str | None:
        return self.item.get("status", {}).get("namespace") or None

    @property
    def uses_dra(self) -> bool:
        return bool(self.item["kind"] == "GPUCluster")

    def setting(self, path: str) -> Any:
        value: Any = self.item["spec"]
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def _is_enabled(self, part: str) -> bool:
        if self.uses_dra and part in ("driver", "toolkit"):
            return self.has_driver_objects
        return self.setting(f"{PARTS[part][0]}.enabled") is not False

    def parts_on(self, node: Json) -> set[str]:
        """A node that it has not labelled yet is about to be. A part that is paused is still its own."""
        labels = labels_of(node)
        if labels.get(f"{DEPLOY}operands") == "false":
            return set()
        return {
            part
            for part, (__, name) in PARTS.items()
            if self._is_enabled(part) and labels.get(DEPLOY + name) not in ("false", "pre-installed")
        }

    def can_drive(self, part: str) -> bool:
        """Under DRA, claims cut and share the GPUs. An NVIDIADriver object has its own version."""
        return part == "exporter" or not (
            self.uses_dra or (part == "driver" and self.setting("driver.useNvidiaDriverCRD"))
        )


def detect(client: Client, chart: Chart | None = None) -> Operator | None:
    """Helm leaves definitions behind, so only an object counts."""
    items = [
        item
        for version, kind in KINDS
        for item in client.all_of(version, kind)
        if item.get("status", {}).get("state") != "ignored"
    ]
    if len(items) > 1:
        names = listed(f"{item['kind']} {name_of(item)}" for item in items)
        raise FleetError(f"The GPU Operator has more than one configuration: {names}. Remove all but one.")
    if items:
        return Operator(items[0], bool(client.all_of("nvidia.com/v1alpha1", "NVIDIADriver")))
    return (
        Operator({"kind": "Helm release", "metadata": {"name": chart.release}, "spec": chart.values}) if chart else None
    )
