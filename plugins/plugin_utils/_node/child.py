"""An NVML call can hang for good, so all of them run in a child process with a deadline."""

from __future__ import annotations

import ctypes
import json
import os
import select
import signal
import threading
import time
from collections.abc import Callable

from . import driver
from .binding import Code, pynvml
from .common import Json, NodeError, TimedOut

Emit = Callable[[Json], None]
HINTS = {
    Code.LIBRARY_NOT_FOUND: "libnvidia-ml.so.1 is not on this node. Install the NVIDIA driver",
    Code.DRIVER_NOT_LOADED: "the NVIDIA kernel module is not loaded. Look at dmesg",
    Code.LIB_RM_VERSION_MISMATCH: "the NVIDIA library and the loaded kernel module differ in version. Reboot the node",
    Code.GPU_IS_LOST: "the GPU has fallen off the bus. Reboot the node, and replace the GPU if it stays lost",
    Code.NO_PERMISSION: "NVML needs root for this. Set become: true",
}


def explain(error: Exception) -> str:
    if isinstance(error, pynvml.NVMLError):
        return HINTS.get(error.value) or f"NVML answers {error} ({error.value})"
    return str(error) if isinstance(error, NodeError) else f"{type(error).__name__}: {error}"


def _serve(work: Callable[[Emit], None], pipe: int) -> None:
    lock = threading.Lock()

    def emit(message: Json) -> None:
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
            emit({"failure": explain(error), **getattr(error, "details", {})})


def messages(work: Callable[[Emit], None], seconds: float) -> list[Json]:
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


def result(work: Callable[[], Json], seconds: float) -> Json:
    answers = messages(lambda emit: emit(work()), seconds)
    if not answers:
        raise TimedOut(f"NVML did not answer in {seconds:.0f} s. Look at dmesg, and reboot the node")
    if "failure" in answers[0]:
        raise NodeError(answers[0].pop("failure"), **answers[0])
    return answers[0]
