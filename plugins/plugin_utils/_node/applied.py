"""The record of what was applied to this node, and the device plugin's configuration that follows from it.

The description can change while a node is busy. The agent and the plugin follow this record, so that a restart brings no change.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from . import runtime
from .common import Json, read_record, write_json

RECORD = Path("/var/lib/gpufleet/applied.json")
RUN = Path("/run/gpufleet")
PLUGIN_CONFIG = RUN / "device-plugin.json"
Layouts = list["dict[str, int] | None"]


def read() -> Json | None:
    return read_record(RECORD)


def write(record: Json) -> None:
    """One that is there already is not written again, so a node with a full disk still gets its layout back at boot."""
    stored = {**record, "format": 1}
    if stored != read():
        write_json(RECORD, stored)


def merged(record: Json, wish: Json) -> Json:
    """What the wish leaves out stays as it is, and so does another owner's layout."""
    settings = ("mig", "strategy", "replicas") if wish["owns_mig"] else ("strategy", "replicas")
    return {**record, **{name: wish[name] for name in settings if wish[name] is not None}}


def fitting_strategy(layouts: Layouts) -> str:
    if all(layout is None for layout in layouts):
        return "none"
    return "single" if all(layouts) and len(_profiles(layouts)) == 1 else "mixed"


def _profiles(layouts: Iterable[dict[str, int] | None]) -> list[str]:
    return sorted({name for layout in layouts for name in layout or ()})


def resource_of(profile: str) -> str:
    """As on the controller, in _fleet/mig_layout.py."""
    return "nvidia.com/mig-" + profile.replace("+", ".").replace(",", ".")


def plugin_config(record: Json, layouts: Layouts) -> Json:
    strategy = record["strategy"] or fitting_strategy(layouts)
    config: Json = {"version": "v1", "flags": {"migStrategy": strategy}}
    if runtime.is_hardened():
        config["flags"]["plugin"] = {"deviceListStrategy": "volume-mounts"}
    if record["replicas"] > 1:
        slices = [resource_of(name) for name in _profiles(layouts) if strategy == "mixed"]
        config["sharing"] = {
            "timeSlicing": {
                "resources": [{"name": name, "replicas": record["replicas"]} for name in ("nvidia.com/gpu", *slices)]
            }
        }
    return config


def read_plugin_config() -> Json | None:
    return json.loads(PLUGIN_CONFIG.read_text()) if PLUGIN_CONFIG.exists() else None
