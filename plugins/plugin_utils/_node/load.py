"""Running the load program on the host, where it needs no device plugin and reaches every MIG slice."""

from __future__ import annotations

import json
import os
import pkgutil
import re
import select
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import IO, TYPE_CHECKING

from . import commands, driver, nvml
from .common import NodeError, not_none

if TYPE_CHECKING:
    from ...module_utils._model.node.gpus import Gpu
    from ...module_utils._model.node.load import LoadAnswer

# The zip has the program beside this file.
PROGRAM = "load_program.py"
NVML_SECONDS = 20
# The program gives up on a GPU that hangs a minute after its time.
GRACE_SECONDS = 120
# The driver starts one process after another, so each further one may keep the rest waiting this long.
START_SECONDS = 3
EXIT_SECONDS = 15
REPORT = re.compile(rb'^\{"format".*\n', re.MULTILINE)


def _device_lists(gpus: list[Gpu]) -> list[list[str]]:
    """The devices of each process. CUDA shows a process either whole GPUs or one slice."""
    whole = [not_none(gpu["uuid"]) for gpu in gpus if gpu["mig_mode"] != "enabled"]
    slices = [[device["uuid"]] for gpu in gpus for device in gpu["mig_devices"]]
    return [whole, *slices] if whole else slices


def _read(stream: IO[bytes], seconds: float) -> bytes:
    """Up to the end of the report, of the stream, or of the time."""
    deadline = time.monotonic() + seconds
    output = b""
    while not REPORT.search(output) and select.select([stream], [], [], max(deadline - time.monotonic(), 0))[0]:
        data = os.read(stream.fileno(), 65536)
        if not data:
            break
        output += data
    return output


def _end(process: subprocess.Popen[bytes], seconds: float) -> int | None:
    """Its status, if it frees the GPUs in time. One that is stuck on a hung GPU outlives even the kill."""
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        process.kill()
        return None


def _run(devices: list[str], seconds: int, extra_seconds: int, environment: dict[str, str]) -> LoadAnswer:
    source = not_none(pkgutil.get_data(__package__, PROGRAM)).decode()
    options = ["--measure", f"--seconds={seconds}", f"--extra-seconds={extra_seconds}"]
    limit = seconds + GRACE_SECONDS + extra_seconds
    process = subprocess.Popen(
        [sys.executable, "-I", "-c", source, *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**environment, "CUDA_VISIBLE_DEVICES": ",".join(devices)},
    )
    with not_none(process.stdout) as stream:
        output = _read(stream, limit)
        status = _end(process, EXIT_SECONDS + extra_seconds)
    if report := REPORT.search(output):
        found = json.loads(report[0])["devices"]
        return {"devices": found, "errors": [device["gap"] for device in found if device["gap"]]}
    ending = f"did not end in {limit} s" if status is None else f"ended with the status {status}"
    return {"devices": [], "errors": [commands.gist(output.decode(errors="replace")) or f"the load {ending}"]}


def measure(seconds: int) -> LoadAnswer:
    """Loads every GPU that answers, all at once. It refuses while a process uses one."""
    reading = nvml.read(NVML_SECONDS)
    if reading["error"]:
        raise NodeError(reading["error"])
    gpus = [gpu for gpu in reading["gpus"] if not gpu["error"]]
    if any(device["processes"] for gpu in gpus for device in (gpu, *gpu["mig_devices"])):
        raise NodeError("a process uses the GPUs")
    lists = _device_lists(gpus)
    if not lists:
        raise NodeError("there is nothing to test: every GPU is unreadable, or has MIG on and no slices")
    extra_seconds = START_SECONDS * (len(lists) - 1)
    with driver.environment() as environment, ThreadPoolExecutor(len(lists)) as pool:
        answers = list(pool.map(lambda devices: _run(devices, seconds, extra_seconds, environment), lists))
    return {
        "devices": [device for answer in answers for device in answer["devices"]],
        "errors": sorted({error for answer in answers for error in answer["errors"]}),
    }
