"""One GPU's MIG state, read and changed through NVML."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from .binding import Code, pynvml
from .common import NodeError, Value
from .mig_plan import Instance, Profile

NO_SUCH_PROFILE = (Code.NOT_SUPPORTED, Code.INVALID_ARGUMENT)


def unless(codes: tuple[int, ...], call: Callable[..., Value], *arguments: Any) -> Value | None:
    """The call's answer, or None where it fails with one of the codes."""
    try:
        return call(*arguments)
    except pynvml.NVMLError as error:
        if error.value in codes:
            return None
        raise


def _fill(call: Callable[..., Any], owner: Any, profile_id: int, kind: Any, room: int) -> list[Any]:
    """The items that an NVML call writes into an array."""
    array, count = (kind * room)(), ctypes.c_uint(room)
    call(owner, profile_id, array, ctypes.byref(count))
    return list(array[: count.value])


def _compute_profiles(instance: Any) -> Iterator[Any]:
    for index in range(pynvml.NVML_COMPUTE_INSTANCE_PROFILE_COUNT):
        if info := unless(NO_SUCH_PROFILE, pynvml.nvmlGpuInstanceGetComputeInstanceProfileInfo, instance, index, 0):
            yield info


def _computes(instance: Any) -> list[tuple[int, Any]]:
    """The slices and the handle of each compute instance."""
    call, kind = pynvml.nvmlGpuInstanceGetComputeInstances, pynvml.c_nvmlComputeInstance_t
    return [
        (info.sliceCount, handle)
        for info in _compute_profiles(instance)
        for handle in _fill(call, instance, info.id, kind, info.instanceCount)
    ]


def processes_on(device: Any) -> list[Any]:
    """The graphics and compute processes on a GPU or a MIG device, each once."""
    unsupported = (pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_INVALID_ARGUMENT)
    graphics = unless(unsupported, pynvml.nvmlDeviceGetGraphicsRunningProcesses, device) or []
    compute = pynvml.nvmlDeviceGetComputeRunningProcesses(device)
    return list({process.pid: process for process in graphics + compute}.values())


class MigGpu:
    def __init__(self, index: int) -> None:
        self.index = index
        self.handle = pynvml.nvmlDeviceGetHandleByIndex(index)

    def modes(self) -> tuple[bool, bool] | None:
        """The current mode and the pending one. None for a GPU without MIG."""
        modes = unless((pynvml.NVML_ERROR_NOT_SUPPORTED,), pynvml.nvmlDeviceGetMigMode, self.handle)
        return (bool(modes[0]), bool(modes[1])) if modes else None

    def is_enabled(self) -> bool:
        return (self.modes() or (False, False))[0]

    def set_mode(self, enabled: bool) -> bool:
        """Whether the mode took effect. NVML does not raise where it stays pending."""
        pynvml.nvmlDeviceSetMigMode(self.handle, int(enabled))
        self.handle = pynvml.nvmlDeviceGetHandleByIndex(self.index)
        self.__dict__.pop("profiles", None)
        return self.is_enabled() == enabled

    def _placements(self, profile_id: int) -> list[Any] | None:
        call, kind = pynvml.nvmlDeviceGetGpuInstancePossiblePlacements, pynvml.c_nvmlGpuInstancePlacement_t
        return unless(NO_SUCH_PROFILE, _fill, call, self.handle, profile_id, kind, 32)

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        """The GPU's profiles by name. Empty where an old driver cannot answer while MIG is off."""
        found = {}
        for index in range(pynvml.NVML_GPU_INSTANCE_PROFILE_COUNT):
            info = unless(NO_SUCH_PROFILE, pynvml.nvmlDeviceGetGpuInstanceProfileInfo, self.handle, index)
            if info and (places := self._placements(info.id)):
                name = info.name.replace("MIG ", "")
                starts = tuple(place.start for place in places)
                found[name] = Profile(name, info.id, info.sliceCount, info.instanceCount, places[0].size, starts)
        return found

    def devices(self) -> list[Any]:
        slots = range(pynvml.nvmlDeviceGetMaxMigDeviceCount(self.handle)) if self.is_enabled() else ()
        handles = (
            unless((pynvml.NVML_ERROR_NOT_FOUND,), pynvml.nvmlDeviceGetMigDeviceHandleByIndex, self.handle, slot)
            for slot in slots
        )
        return [handle for handle in handles if handle is not None]

    def gpu_instances(self) -> Iterator[tuple[Profile, Any, Any]]:
        """The profile, the handle and the info of each."""
        for profile in self.profiles.values() if self.is_enabled() else ():
            # NVML understates the most for the A30, so the array has room to spare.
            for handle in _fill(
                pynvml.nvmlDeviceGetGpuInstances, self.handle, profile.id, pynvml.c_nvmlGpuInstance_t, 16
            ):
                yield profile, handle, pynvml.nvmlGpuInstanceGetInfo(handle)

    def instances(self) -> list[Instance]:
        busy = {pynvml.nvmlDeviceGetGpuInstanceId(device) for device in self.devices() if processes_on(device)}
        found = [
            Instance(
                profile,
                info.placement.start,
                tuple(sorted((slices for slices, __ in _computes(handle)), reverse=True)),
                info.id in busy,
            )
            for profile, handle, info in self.gpu_instances()
        ]
        return sorted(found, key=lambda instance: instance.start)

    def create(self, instance: Instance) -> None:
        place = pynvml.c_nvmlGpuInstancePlacement_t(instance.start, instance.profile.size)
        handle = pynvml.nvmlDeviceCreateGpuInstanceWithPlacement(self.handle, instance.profile.id, ctypes.byref(place))
        for slices in instance.computes:
            fitting = [info for info in _compute_profiles(handle) if info.sliceCount == slices]
            if not fitting:
                raise NodeError(f"{instance.profile.name} has no compute instance of {slices} slices")
            best = fitting[0]
            if len(instance.computes) == 1:
                # A GPU may offer two of one size. The one with more multiprocessors fills the instance.
                best = max(fitting, key=lambda info: info.multiprocessorCount)
            pynvml.nvmlGpuInstanceCreateComputeInstance(handle, best.id)

    def destroy(self, instance: Instance) -> None:
        for _profile, handle, info in list(self.gpu_instances()):
            if info.placement.start == instance.start:
                for __, compute in _computes(handle):
                    pynvml.nvmlComputeInstanceDestroy(compute)
                pynvml.nvmlGpuInstanceDestroy(handle)
