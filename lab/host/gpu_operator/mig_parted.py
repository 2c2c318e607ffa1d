"""Stands in for mig-parted, as a process of its own, since a client holds the GPUs.

Takes `assert` or `apply`, and one config's entries as JSON.
"""

import contextlib
import ctypes
import itertools
import json
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pynvml

Entry = dict[str, Any]


def _check(entry: Entry) -> None:
    if set(entry) - {"device-filter", "mig-devices"} != {"devices", "mig-enabled"} or not isinstance(
        entry["mig-enabled"], bool
    ):
        sys.exit(f"missing or unexpected field in {entry}")
    counts = entry.get("mig-devices")
    if (counts is None and entry["mig-enabled"]) or (counts and not entry["mig-enabled"]):
        sys.exit("mig-devices is required when MIG is enabled, and must be empty otherwise")
    if counts and (min(counts.values()) < 0 or not any(counts.values())):
        sys.exit(f"invalid counts in {counts}")


def _matches(entry: Entry, index: int, gpu: Any) -> bool:
    filters = entry.get("device-filter") or []
    models = [model.lower() for model in ([filters] if isinstance(filters, str) else filters)]
    return (entry["devices"] == "all" or index in entry["devices"]) and (
        not models or f"{pynvml.nvmlDeviceGetPciInfo(gpu).pciDeviceId:#010x}" in models
    )


def _profiles(gpu: Any) -> dict[str, Any]:
    found = {}
    for index in range(pynvml.NVML_GPU_INSTANCE_PROFILE_COUNT):
        with contextlib.suppress(pynvml.NVMLError):
            profile = pynvml.nvmlDeviceGetGpuInstanceProfileInfo(gpu, index)
            found[profile.name.removeprefix("MIG ")] = profile
    return found


def _listed(function: Any, parent: Any, profile: Any, kind: Any) -> list[Any]:
    handles, count = (kind * profile.instanceCount)(), ctypes.c_uint()
    function(parent, profile.id, handles, ctypes.byref(count))
    return list(handles[: count.value])


def _instances(gpu: Any) -> Iterator[tuple[str, Any]]:
    for name, profile in _profiles(gpu).items() if pynvml.nvmlDeviceGetMigMode(gpu)[0] else ():
        for instance in _listed(pynvml.nvmlDeviceGetGpuInstances, gpu, profile, pynvml.c_nvmlGpuInstance_t):
            yield name, instance


def _compute_profiles(instance: Any) -> list[Any]:
    found = []
    for index in range(pynvml.NVML_COMPUTE_INSTANCE_PROFILE_COUNT):
        with contextlib.suppress(pynvml.NVMLError):
            found.append(pynvml.nvmlGpuInstanceGetComputeInstanceProfileInfo(instance, index, 0))
    return found


def _clear(gpu: Any) -> None:
    for _, instance in list(_instances(gpu)):
        for profile in _compute_profiles(instance):
            for part in _listed(
                pynvml.nvmlGpuInstanceGetComputeInstances, instance, profile, pynvml.c_nvmlComputeInstance_t
            ):
                pynvml.nvmlComputeInstanceDestroy(part)
        pynvml.nvmlGpuInstanceDestroy(instance)


def _is_applied(gpu: Any, entry: Entry) -> bool:
    counts = Counter(name for name, _ in _instances(gpu))
    return pynvml.nvmlDeviceGetMigMode(gpu)[0] == entry["mig-enabled"] and counts == Counter(entry.get("mig-devices"))


def _apply(gpu: Any, entry: Entry) -> None:
    _clear(gpu)
    if pynvml.nvmlDeviceSetMigMode(gpu, int(entry["mig-enabled"])):
        sys.exit("the mode change is pending: the GPU is in use by another client")
    profiles = _profiles(gpu)
    counts: Counter[str] = Counter(entry.get("mig-devices"))
    names = sorted(counts.elements(), key=lambda name: -profiles[name].sliceCount)
    # The driver places each instance, so the order matters. An impossible layout leaves the GPU empty.
    for order in dict.fromkeys(itertools.permutations(names)) if len(names) <= 7 else ():
        try:
            for name in order:
                instance = pynvml.nvmlDeviceCreateGpuInstance(gpu, profiles[name].id)
                pynvml.nvmlGpuInstanceCreateComputeInstance(
                    instance, max(_compute_profiles(instance), key=lambda part: part.sliceCount).id
                )
            return
        except pynvml.NVMLError:
            _clear(gpu)
    sys.exit("all orderings failed")


def main(action: str, text: str) -> None:
    entries = json.loads(text) or sys.exit("a config needs at least one entry")
    for entry in entries:
        _check(entry)
    pynvml.nvmlInit()
    gpus = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
    chosen = {index: entry for entry in entries for index, gpu in enumerate(gpus) if _matches(entry, index, gpu)}
    different = [index for index, entry in chosen.items() if not _is_applied(gpus[index], entry)]
    if action == "assert":
        print("different" if different or len(chosen) < len(gpus) else "applied")
        return
    for index in different:
        _apply(gpus[index], chosen[index])


if __name__ == "__main__":
    main(*sys.argv[1:])
