"""Judges one run of all_reduce_perf. No I/O."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..._base.reports import printable
from ..._model.status import Status
from . import nccl_output
from .nccl_output import Unreadable

# CUDA's words for the errors that only hardware causes.
HARDWARE_ERROR = re.compile(r"uncorrectable (?:ECC|NVLink) error[a-z ]*")
FIND_THE_GPU = "Run accept with the tests load and dcgm to find the faulty GPU or link, and have it repaired."
CHECK_IMAGE = "Check that gpufleet_images.nccl is compatible with the node's driver, and run accept again."
CHECK_SETTINGS = "See whether the image or /etc/nccl.conf sets NCCL_P2P_DISABLE or NCCL_SHM_DISABLE."


class Verdict(NamedTuple):
    status: Status
    message: str
    remedy: str | None = None
    # Only a run that passed has one.
    bus_bandwidth: float | None = None


def judge(exit_code: int, log: str) -> Verdict:
    if exit_code and (error := HARDWARE_ERROR.search(log)):
        return Verdict("fail", f"The all-reduce ended with: {printable(error[0], 100)}.", FIND_THE_GPU)
    try:
        result = nccl_output.read(log)
    except Unreadable as reason:
        return Verdict("unknown", f"all_reduce_perf gave no result: {reason} (exit code {exit_code}).", CHECK_IMAGE)
    if result.has_wrong_values:
        return Verdict("fail", "The all-reduce gave wrong values.", FIND_THE_GPU)
    if exit_code:
        message = f"all_reduce_perf ended with exit code {exit_code}, which its results do not explain."
        return Verdict("unknown", message, CHECK_IMAGE)
    if not result.is_validated:
        return Verdict("unknown", "all_reduce_perf did not check its results.", CHECK_IMAGE)
    if result.used_sockets:
        return Verdict("unknown", "NCCL fell back to sockets, so the GPUs' links were not tested.", CHECK_SETTINGS)
    if not result.bus_bandwidth:
        return Verdict("unknown", "all_reduce_perf measured no bandwidth.", CHECK_IMAGE)
    message = (
        f"An all-reduce of {result.size / 2**20:,.0f} MiB gave correct results, "
        f"at {result.bus_bandwidth:g} GB/s on the bus."
    )
    return Verdict("pass", message, bus_bandwidth=result.bus_bandwidth)
