"""Stands in for a user's CUDA job: a process with a steady load on each device that it was given."""

import argparse
import sys
import time

import pynvml

from .gpus import Device, end_on_sigterm, read_gpus

MEMORY_MIB = 1024


def load(gpus: list[Device], percent: int, seconds: float) -> None:
    devices = [device for gpu in gpus for device in (gpu.slices[:1] if gpu.mig_enabled else [gpu])]
    if not devices:
        sys.exit("cuInit returned CUDA_ERROR_NO_DEVICE")
    for device in devices:
        if status := pynvml.nvmlLib.labCreateContext(device.handle, MEMORY_MIB, percent):
            sys.exit(f"cuCtxCreate failed with {status}")
    time.sleep(seconds)


def main() -> None:
    end_on_sigterm()
    parser = argparse.ArgumentParser()
    parser.add_argument("--percent", type=int, default=97)
    parser.add_argument("seconds", type=float)
    arguments = parser.parse_args()
    try:
        gpus = read_gpus()
    except pynvml.NVMLError as error:
        sys.exit(f"cuInit returned an error: {error}")
    load(gpus, arguments.percent, arguments.seconds)
