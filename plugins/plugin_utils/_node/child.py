"""A child process with a deadline, in which all NVML calls run, since one can hang for good."""

from __future__ import annotations

import ctypes
import json
import os
import select
import signal
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from . import driver
from .binding import Code, pynvml
from .common import GpuError, NodeError, TimedOut

Emit = Callable[[Mapping[str, object]], None]
Result = TypeVar("Result", bound=Mapping[str, object])
# The cause and the remedy.
HINTS = {
    Code.LIBRARY_NOT_FOUND: ("libnvidia-ml.so.1 is not on this node", "Install the NVIDIA driver"),
    Code.DRIVER_NOT_LOADED: ("the NVIDIA kernel module is not loaded", "Look at dmesg"),
    Code.LIB_RM_VERSION_MISMATCH: (
        "the NVIDIA library and the loaded kernel module differ in version",
        "Reboot the node",
    ),
    Code.GPU_IS_LOST: ("the GPU has fallen off the bus", "Reboot the node, and replace the GPU if it stays lost"),
    Code.NO_PERMISSION: ("NVML needs root for this", "Set become: true"),
}


def explain(error: Exception) -> GpuError:
    """Any error, in words for the user."""
    if isinstance(error, NodeError):
        return GpuError(str(error))
    if not isinstance(error, pynvml.NVMLError):
        return GpuError(f"{type(error).__name__}: {error}")
    if error.value in HINTS:
        return GpuError(*HINTS[error.value])
    return GpuError(f"NVML returned {error} ({error.value})")


def timed_out(seconds: float) -> TimedOut:
    return TimedOut(f"NVML did not answer in {seconds:.0f} s", "Look at dmesg, and reboot the node")


def _serve(work: Callable[[Emit], None], pipe: int) -> None:
    lock = threading.Lock()

    def emit(message: Mapping[str, object]) -> None:
        with lock:
            stream.write(json.dumps(message) + "\n")
            stream.flush()

    # A child that cannot be killed must not hold the caller's streams open.
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(null, descriptor)
    with os.fdopen(pipe, "w") as stream:
        try:
            if library := driver.container_library():
                # pynvml asks for it by name, and the loader answers with one that is loaded already.
                ctypes.CDLL(str(library))
            pynvml.nvmlInit()
            work(emit)
        except Exception as error:
            explained = explain(error)
            emit({"failure": [explained.cause, explained.remedy], "details": getattr(error, "details", {})})


def failure_in(message: Mapping[str, Any]) -> GpuError | None:
    """The error that ended the work, if the message reports one."""
    if "failure" not in message:
        return None
    error = GpuError(*message["failure"])
    error.details = message["details"]
    return error


def messages(work: Callable[[Emit], None], seconds: float) -> list[Any]:
    """What the work emitted in time, with NVML initialised."""
    reader, writer = os.pipe()
    pid = os.fork()
    if not pid:
        try:
            _serve(work, writer)
        finally:
            os._exit(0)
    os.close(writer)
    deadline = time.monotonic() + seconds
    received = b""
    while select.select([reader], [], [], max(deadline - time.monotonic(), 0))[0]:
        data = os.read(reader, 65536)
        if not data:
            os.waitpid(pid, 0)
            break
        received += data
    else:
        os.kill(pid, signal.SIGKILL)
    os.close(reader)
    return [json.loads(line) for line in received.split(b"\n")[:-1]]


def result(work: Callable[[], Result], seconds: float) -> Result:
    """What the work returns, with NVML initialised. Its error is raised here."""
    answers: list[Result] = messages(lambda emit: emit(work()), seconds)
    if not answers:
        raise timed_out(seconds)
    if error := failure_in(answers[0]):
        raise error
    return answers[0]
