"""The GPUs and MIG devices that a container sees."""

import os
import signal
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pynvml

CAP_SYS_ADMIN = 21


@dataclass
class Device:
    handle: Any
    uuid: str
    index: int
    profile: str = ""
    instance: int | None = None
    mig_enabled: bool = False
    slices: list["Device"] = field(default_factory=list)


def _slices(gpu: Device) -> list[Device]:
    found = []
    for slot in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu.handle)):
        try:
            handle = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu.handle, slot)
        except pynvml.NVMLError as error:
            if error.value != pynvml.NVML_ERROR_NOT_FOUND:
                raise
            continue
        profile = pynvml.nvmlDeviceGetName(handle).rpartition(" MIG ")[2]
        found.append(
            Device(
                handle, pynvml.nvmlDeviceGetUUID(handle), gpu.index, profile, pynvml.nvmlDeviceGetGpuInstanceId(handle)
            )
        )
    return found


def read_gpu(index: int) -> Device:
    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    gpu = Device(handle, pynvml.nvmlDeviceGetUUID(handle), index)
    try:
        gpu.mig_enabled = pynvml.nvmlDeviceGetMigMode(handle)[0] == 1
    except pynvml.NVMLError as error:
        if error.value != pynvml.NVML_ERROR_NOT_SUPPORTED:
            raise
    if gpu.mig_enabled:
        gpu.slices = _slices(gpu)
    return gpu


def read_gpus() -> list[Device]:
    pynvml.nvmlInit()
    return [read_gpu(index) for index in range(pynvml.nvmlDeviceGetCount())]


def is_true(variable: str) -> bool:
    """A boolean flag from the environment, as Go reads it."""
    value = os.environ.get(variable) or "false"
    if value not in ("1", "t", "T", "TRUE", "true", "True", "0", "f", "F", "FALSE", "false", "False"):
        sys.exit(f'could not parse "{value}" as bool value from environment variable "{variable}"')
    return value[0] in "1tT"


def is_admin() -> bool:
    effective = Path("/proc/self/status").read_text().partition("CapEff:")[2].split()[0]
    return bool(int(effective, 16) >> CAP_SYS_ADMIN & 1)


def end_on_sigterm() -> None:
    """PID 1 of a container ignores a signal that it does not handle."""
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
