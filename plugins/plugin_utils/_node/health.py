"""One GPU's readings and error state. What the GPU or the driver lacks is None."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from .binding import Code, Fabric, pynvml
from .common import Json
from .mig_gpu import unless

LACKING = (Code.NOT_SUPPORTED, Code.NO_PERMISSION, Code.FUNCTION_NOT_FOUND, Code.INVALID_ARGUMENT)
FABRIC_STATES = {Fabric.NOT_STARTED: "not started", Fabric.IN_PROGRESS: "in progress"}


def _fabric(gpu: Any) -> str | None:
    info = pynvml.c_nvmlGpuFabricInfo_t()
    pynvml.nvmlDeviceGetGpuFabricInfo(gpu, ctypes.byref(info))
    if info.state == pynvml.NVML_GPU_FABRIC_STATE_COMPLETED:
        return f"failed with error {info.status}" if info.status else "ready"
    return FABRIC_STATES.get(info.state)


def _clock_events(gpu: Any) -> int:
    # Drivers before R535 have only the old name.
    reasons = unless((pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,), pynvml.nvmlDeviceGetCurrentClocksEventReasons, gpu)
    return int(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(gpu) if reasons is None else reasons)


def _active_links(gpu: Any) -> int | None:
    states = [
        unless(LACKING, pynvml.nvmlDeviceGetNvLinkState, gpu, link) for link in range(pynvml.NVML_NVLINK_MAX_LINKS)
    ]
    return sum(map(bool, states)) if any(state is not None for state in states) else None


def _recovery_action(gpu: Any) -> int | None:
    # A driver that lacks the field answers the call, and refuses in the field's own status.
    (field,) = pynvml.nvmlDeviceGetFieldValues(gpu, [pynvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION])
    return int(field.value.uiVal) if field.nvmlReturn == pynvml.NVML_SUCCESS else None


READINGS: dict[str, Callable[[Any], object]] = {
    "temperature_c": lambda gpu: pynvml.nvmlDeviceGetTemperature(gpu, pynvml.NVML_TEMPERATURE_GPU),
    "power_w": lambda gpu: pynvml.nvmlDeviceGetPowerUsage(gpu) / 1000,
    "energy_j": lambda gpu: pynvml.nvmlDeviceGetTotalEnergyConsumption(gpu) / 1000,
    "utilisation": lambda gpu: pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu / 100,
    "memory_used_mib": lambda gpu: pynvml.nvmlDeviceGetMemoryInfo(gpu).used >> 20,
    "uncorrected_errors": lambda gpu: pynvml.nvmlDeviceGetTotalEccErrors(
        gpu, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, pynvml.NVML_VOLATILE_ECC
    ),
    "remap_pending": lambda gpu: pynvml.nvmlDeviceGetRemappedRows(gpu)[2],
    "remap_failed": lambda gpu: pynvml.nvmlDeviceGetRemappedRows(gpu)[3],
    "clock_events": _clock_events,
    "active_nvlinks": _active_links,
    "fabric": _fabric,
    "recovery_action": _recovery_action,
}


def read(gpu: Any) -> Json:
    return {name: unless(LACKING, reading, gpu) for name, reading in READINGS.items()}
