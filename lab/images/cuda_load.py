"""Stands in for dcgmproftester: a CUDA process with a steady load on each device that it sees."""

import argparse
import sys
import time

import pynvml

from .gpus import end_on_sigterm, read_gpus

MEMORY_MIB = 1024


def main() -> None:
    end_on_sigterm()
    parser = argparse.ArgumentParser()
    parser.add_argument("--no-dcgm-validation", action="store_true", required=True)
    parser.add_argument("--target-max-value", action="store_true")
    parser.add_argument("-t", "--fieldId", type=int, choices=range(1001, 1013), required=True)
    parser.add_argument("-d", "--duration", type=float, default=30)
    arguments = parser.parse_args()
    try:
        devices = [device for gpu in read_gpus() for device in (gpu.slices[:1] if gpu.mig_enabled else [gpu])]
        cuda = pynvml.nvmlSystemGetCudaDriverVersion() // 1000
    except pynvml.NVMLError as error:
        sys.exit(f"cuInit returned an error: {error}")
    if not sys.argv[0].endswith(str(cuda)):
        sys.exit(f"Wrong version of dcgmproftester is used. Installed Cuda version is {cuda}.")
    if not devices:
        sys.exit("cuInit returned CUDA_ERROR_NO_DEVICE")
    for device in devices:
        if status := pynvml.nvmlLib.labCreateContext(device.handle, MEMORY_MIB, 97 if arguments.target_max_value else 50):
            sys.exit(f"cuCtxCreate failed with {status}")
    time.sleep(arguments.duration)
