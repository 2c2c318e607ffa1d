"""Stands in for a ROCm workload: a steady load on each GPU that it was given."""

import argparse
import sys
import time

from .amd_gpus import usable_gpus
from .gpus import end_on_sigterm


def main() -> None:
    end_on_sigterm()
    parser = argparse.ArgumentParser()
    parser.add_argument("seconds", type=float)
    seconds = parser.parse_args().seconds
    if not (gpus := usable_gpus()):
        sys.exit("hipErrorNoDevice: no ROCm-capable device is detected")
    for gpu in gpus:
        gpu.load()
    time.sleep(seconds)
