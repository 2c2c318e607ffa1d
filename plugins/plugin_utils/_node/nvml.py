"""The node's GPUs as NVML reports them. One GPU that hangs or is lost does not hide the others."""

from __future__ import annotations

import threading
from typing import Any

from . import child, health, processes
from .binding import Code, pynvml
from .common import Json
from .mig_gpu import MigGpu, processes_on, unless
from .mig_plan import device_name

# Without root, a GPU in MIG mode refuses these.
UNAVAILABLE = (Code.NOT_SUPPORTED, Code.NO_PERMISSION)
MODES = {None: None, False: "disabled", True: "enabled"}
UNREAD: Json = {
    "uuid": None,
    "name": None,
    "pci_bus_id": None,
    "memory_mib": None,
    "mig_mode": None,
    "mig_pending": None,
    "mig_devices": [],
    "processes": None,
    "health": None,
}


def _usage(device: Any) -> Json:
    memory = unless(UNAVAILABLE, pynvml.nvmlDeviceGetMemoryInfo, device)
    running = unless(UNAVAILABLE, processes_on, device)
    described = [
        {**processes.describe(p.pid), "memory_mib": None if p.usedGpuMemory is None else p.usedGpuMemory >> 20}
        for p in running or []
    ]
    return {"memory_mib": memory.total >> 20 if memory else None, "processes": None if running is None else described}


def _mig_devices(gpu: MigGpu) -> list[Json]:
    profiles = unless(UNAVAILABLE, lambda: {info.id: profile for profile, __, info in gpu.gpu_instances()}) or {}
    found = []
    for device in gpu.devices():
        instance = pynvml.nvmlDeviceGetGpuInstanceId(device)
        if instance in profiles:
            profile = device_name(profiles[instance], pynvml.nvmlDeviceGetAttributes(device).computeInstanceSliceCount)
        else:
            profile = pynvml.nvmlDeviceGetName(device).rpartition(" MIG ")[2]
        found.append(
            {
                "uuid": pynvml.nvmlDeviceGetUUID(device),
                "profile": profile,
                "gpu_instance_id": instance,
                **_usage(device),
            }
        )
    return found


def _emit_gpu(index: int, emit: child.Emit) -> None:
    try:
        gpu = MigGpu(index)
        identity = {"uuid": pynvml.nvmlDeviceGetUUID(gpu.handle), "name": pynvml.nvmlDeviceGetName(gpu.handle)}
        emit({"index": index, **identity, "pci_bus_id": pynvml.nvmlDeviceGetPciInfo(gpu.handle).busId})
        modes = [MODES[mode] for mode in gpu.modes() or (None, None)]
        emit(
            {
                "index": index,
                "mig_mode": modes[0],
                "mig_pending": modes[1],
                "mig_devices": _mig_devices(gpu),
                **_usage(gpu.handle),
            }
        )
        emit({"index": index, "health": health.read(gpu.handle), "error": None})
    except Exception as error:
        emit({"index": index, "error": child.explain(error)})


def _emit_all(emit: child.Emit) -> None:
    cuda, count = pynvml.nvmlSystemGetCudaDriverVersion(), pynvml.nvmlDeviceGetCount()
    emit(
        {
            "driver_version": pynvml.nvmlSystemGetDriverVersion(),
            "cuda_version": f"{cuda // 1000}.{cuda % 1000 // 10}",
            "count": count,
        }
    )
    threads = [threading.Thread(target=_emit_gpu, args=(index, emit)) for index in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def read(seconds: float) -> Json:
    silence = f"NVML did not answer in {seconds:.0f} s. Look at dmesg, and reboot the node"
    unread: Json = {"driver_version": None, "cuda_version": None, "gpus": []}
    messages = child.messages(_emit_all, seconds)
    if not messages:
        return {**unread, "error": silence, "timed_out": True}
    head, *updates = messages
    if "failure" in head:
        return {**unread, "error": head["failure"]}
    gpus = [{**UNREAD, "index": index, "error": silence} for index in range(head.pop("count"))]
    for update in updates:
        if "index" in update:
            gpus[update["index"]].update(update)
    finished = {update.get("index") for update in updates if "error" in update}
    return {**head, "error": None, "gpus": gpus, "timed_out": len(finished) < len(gpus)}
