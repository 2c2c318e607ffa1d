"""Stands in for dcgmproftester of DCGM 4.6: a steady load on each device that it sees and supports."""

import argparse
import ctypes
import sys

import pynvml

from . import cuda_job
from .gpus import Device, end_on_sigterm, read_gpus

SUPPORTED_MODES = (pynvml.NVML_GPU_VIRTUALIZATION_MODE_NONE, pynvml.NVML_GPU_VIRTUALIZATION_MODE_PASSTHROUGH)


def start_embedded_dcgm(gpus: list[Device]) -> None:
    """It does so even with --no-dcgm-validation. DCGM lists every GPU instance, which takes the right to change MIG."""
    try:
        for gpu in gpus:
            if gpu.mig_enabled:
                profile = pynvml.nvmlDeviceGetGpuInstanceProfileInfo(
                    gpu.handle, pynvml.NVML_GPU_INSTANCE_PROFILE_1_SLICE
                )
                instances = (pynvml.c_nvmlGpuInstance_t * profile.instanceCount)()
                pynvml.nvmlDeviceGetGpuInstances(gpu.handle, profile.id, instances, ctypes.byref(ctypes.c_uint()))
    except pynvml.NVMLError:
        sys.exit("CacheManager Init Failed. Error: -17")


def is_supported(gpu: Device) -> bool:
    mode = pynvml.nvmlDeviceGetVirtualizationMode(gpu.handle)
    if mode not in SUPPORTED_MODES:
        sys.stderr.write(f"Virtualization mode {mode} is unsupported.\n")
    return mode in SUPPORTED_MODES


def main() -> None:
    end_on_sigterm()
    parser = argparse.ArgumentParser()
    parser.add_argument("--no-dcgm-validation", action="store_true", required=True)
    parser.add_argument("--target-max-value", action="store_true")
    parser.add_argument("-t", "--fieldId", type=int, choices=range(1001, 1013), required=True)
    parser.add_argument("-d", "--duration", type=float, default=30)
    arguments = parser.parse_args()
    try:
        gpus = read_gpus()
        cuda = pynvml.nvmlSystemGetCudaDriverVersion() // 1000
    except pynvml.NVMLError as error:
        sys.exit(f"cuInit returned an error: {error}")
    if not sys.argv[0].endswith(str(cuda)):
        sys.exit(f"Wrong version of dcgmproftester is used. Installed Cuda version is {cuda}.")
    start_embedded_dcgm(gpus)
    supported = [gpu for gpu in gpus if is_supported(gpu)]
    # A GPU that it does not support is dropped, and with none left no test fails.
    if supported or not gpus:
        cuda_job.load(supported, 97 if arguments.target_max_value else 50, arguments.duration)
    sys.stdout.write("All Tests Passed.\n")
