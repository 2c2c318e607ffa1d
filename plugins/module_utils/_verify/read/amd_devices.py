"""AMD's exporter and amd-smi share no name for a device but its index. No I/O."""

from __future__ import annotations

from ..._base.types import Json
from ..._model.metrics.scrape import DeviceKey, Series
from ..model import Evidence


def _keys_of(gpu: Json) -> dict[str, DeviceKey]:
    return {part["uuid"]: (gpu["uuid"], part["gpu_instance_id"]) for part in gpu["mig_devices"]} or {
        gpu["uuid"]: (gpu["uuid"], None)
    }


def aligned(evidence: Evidence, devices: dict[DeviceKey, Series]) -> dict[DeviceKey, Series]:
    """The devices under amd-smi's UUIDs, where it was read."""
    aliases = evidence.aliases
    by_index = {
        aliases[uuid]["index"]: key
        for gpu in evidence.gpus or []
        for uuid, key in _keys_of(gpu).items()
        if uuid in aliases
    }
    return {by_index.get(series.index, key): series for key, series in devices.items()}
