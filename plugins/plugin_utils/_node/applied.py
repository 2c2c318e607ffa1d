"""The record of what was applied to this node, and the device plugin's configuration that follows from it.

The description can change while a node is busy.
The agent and the plugin follow this record, so that a restart brings no change.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

from . import runtime
from .common import Json, read_record, write_json

if TYPE_CHECKING:
    from ...module_utils._model.node.partition import AppliedRecord, DesiredPartition, Layout, Strategy


RECORD = Path("/var/lib/gpufleet/applied.json")
RUN = Path("/run/gpufleet")
PLUGIN_CONFIG = RUN / "device-plugin.json"


def read() -> AppliedRecord | None:
    record: AppliedRecord | None = read_record(RECORD)
    return record


def write(record: AppliedRecord) -> None:
    """Writes the record only if it differs, so that a node with a full disk still gets its layout back at boot."""
    stored: AppliedRecord = {**record, "format": 1}
    if stored != read():
        write_json(RECORD, stored)


def merged(record: AppliedRecord, desired: DesiredPartition) -> AppliedRecord:
    """The record with the desired settings. What they leave out stays as it is, and so does another owner's layout."""
    result = record.copy()
    if desired["owns_mig"] and desired["mig"] is not None:
        result["mig"] = desired["mig"]
    if desired["strategy"] is not None:
        result["strategy"] = desired["strategy"]
    if desired["replicas"] is not None:
        result["replicas"] = desired["replicas"]
    return result


def fitting_strategy(layouts: list[Layout | None]) -> Strategy:
    if all(layout is None for layout in layouts):
        return "none"
    return "single" if all(layouts) and len(_profiles(layouts)) == 1 else "mixed"


def _profiles(layouts: list[Layout | None]) -> list[str]:
    return sorted({name for layout in layouts for name in layout or ()})


def resource_of(profile: str) -> str:
    """A slice's resource name, as on the controller in _description/mig_layout.py."""
    return "nvidia.com/mig-" + profile.replace("+", ".").replace(",", ".")


def plugin_config(record: AppliedRecord, layouts: list[Layout | None]) -> Json:
    strategy = record["strategy"] or fitting_strategy(layouts)
    config: Json = {"version": "v1", "flags": {"migStrategy": strategy}}
    if runtime.is_hardened():
        config["flags"]["plugin"] = {"deviceListStrategy": "volume-mounts"}
    if record["replicas"] > 1:
        names = ["nvidia.com/gpu"]
        if strategy == "mixed":
            names += map(resource_of, _profiles(layouts))
        resources = [{"name": name, "replicas": record["replicas"]} for name in names]
        config["sharing"] = {"timeSlicing": {"resources": resources}}
    return config


def read_plugin_config() -> Json | None:
    return json.loads(PLUGIN_CONFIG.read_text()) if PLUGIN_CONFIG.exists() else None
