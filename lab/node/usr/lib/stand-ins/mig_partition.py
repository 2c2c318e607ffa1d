"""Stands in for AKS's boot service, which cuts every GPU alike. Takes a gpuInstanceProfile."""

import sys

import pynvml

# NVIDIA's profile id, and the instances on each GPU.
PROFILES = {"MIG1g": (19, 7), "MIG2g": (14, 3), "MIG3g": (9, 2), "MIG4g": (5, 1), "MIG7g": (0, 1)}


def main(name: str) -> None:
    profile, count = PROFILES[name]
    whole = getattr(pynvml, f"NVML_COMPUTE_INSTANCE_PROFILE_{name[3]}_SLICE")
    pynvml.nvmlInit()
    for gpu in map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount())):
        pynvml.nvmlDeviceSetMigMode(gpu, pynvml.NVML_DEVICE_MIG_ENABLE)
        for _ in range(count):
            instance = pynvml.nvmlDeviceCreateGpuInstance(gpu, profile)
            pynvml.nvmlGpuInstanceCreateComputeInstance(instance, pynvml.nvmlGpuInstanceGetComputeInstanceProfileInfo(instance, whole, 0).id)


if __name__ == "__main__":
    main(sys.argv[1])
