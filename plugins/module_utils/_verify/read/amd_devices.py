"""Matching the devices of AMD's exporter to amd-smi's, by their index: they share no other name. No I/O."""

from __future__ import annotations

from ..._model.metrics.scrape import DeviceKey, Series
from ..._model.node.gpus import Gpu
from ..checks.gpu_readings import key_of
from ..model import Evidence


def _keys_by_uuid(gpu: Gpu) -> dict[str | None, DeviceKey]:
    if not gpu["mig_devices"]:
        return {gpu["uuid"]: key_of(gpu)}
    return {part["uuid"]: key_of(gpu, part) for part in gpu["mig_devices"]}


def aligned(evidence: Evidence, devices: dict[DeviceKey, Series]) -> dict[DeviceKey, Series]:
    """The devices under amd-smi's UUIDs, where it was read."""
    aliases = evidence.aliases
    if not aliases:
        return devices
    by_index = {
        aliases[uuid]["index"]: key
        for gpu in evidence.gpus or []
        for uuid, key in _keys_by_uuid(gpu).items()
        if uuid in aliases
    }
    return {by_index.get(series.index, key): series for key, series in devices.items()}
