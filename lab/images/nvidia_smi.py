"""Stands in for `nvidia-smi -L`."""

import pynvml

from .gpus import read_gpus


def main() -> None:
    try:
        gpus = read_gpus()
    except pynvml.NVMLError as error:
        print(f"Failed to initialize NVML: {error}")
        raise SystemExit(255) from None
    for gpu in gpus:
        print(f"GPU {gpu.index}: {pynvml.nvmlDeviceGetName(gpu.handle)} (UUID: {gpu.uuid})")
