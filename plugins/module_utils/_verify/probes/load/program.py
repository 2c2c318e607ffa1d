"""The load program: it keeps one GPU or MIG slice busy, and checks every result.

It is sent whole to `python3 -c`, so it imports only the standard library, and runs on Python 3.9.
It prints a JSON report if every result was right. Otherwise it ends with one sentence on stderr.
"""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import secrets
import signal
import struct
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from dataclasses import asdict, dataclass
from pathlib import Path

# The arguments of each function, under the symbol that cuda.h gives its name. All return a CUresult.
FUNCTIONS: dict[str, list[type]] = {
    "cuInit": [c_uint],
    "cuGetErrorName": [c_int, POINTER(c_char_p)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDeviceGetName": [c_char_p, c_int, c_int],
    "cuDeviceGetUuid_v2": [c_void_p, c_int],
    "cuDeviceGetAttribute": [POINTER(c_int), c_int, c_int],
    "cuDevicePrimaryCtxSetFlags_v2": [c_int, c_uint],
    "cuDevicePrimaryCtxRetain": [POINTER(c_void_p), c_int],
    "cuCtxSetCurrent": [c_void_p],
    "cuCtxSynchronize": [],
    "cuModuleLoadData": [POINTER(c_void_p), c_void_p],
    "cuModuleGetFunction": [POINTER(c_void_p), c_void_p, c_char_p],
    "cuMemAlloc_v2": [POINTER(c_uint64), c_size_t],
    "cuMemcpyDtoH_v2": [c_void_p, c_uint64, c_size_t],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), POINTER(c_void_p)],
}
CU_CTX_SCHED_BLOCKING_SYNC = 4
CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16
CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR = 39

BLOCK_THREADS = 256
WORD = 2**32
MULTIPLIER, INCREMENT = 1664525, 1013904223
# Long beside the pause between two launches, and short beside any watchdog.
LAUNCH_SECONDS = 0.1
MOST_ROUNDS = 2**30


class LoadError(Exception):
    """CUDA failed, or gave a wrong result."""


class Driver:
    """CUDA's driver API. A call that fails raises."""

    def __init__(self) -> None:
        try:
            library = ctypes.CDLL("libcuda.so.1")
            self.functions = {name: getattr(library, name) for name in FUNCTIONS}
        except (OSError, AttributeError) as error:
            raise LoadError(f"CUDA's library cannot be loaded: {error}") from None
        for name, arguments in FUNCTIONS.items():
            self.functions[name].argtypes = arguments

    def call(self, name: str, *arguments: object) -> None:
        status = self.functions[name](*arguments)
        if not status:
            return
        error = c_char_p()
        self.functions["cuGetErrorName"](status, byref(error))
        raise LoadError(f"{name} failed with {(error.value or b'an unknown error').decode()} ({status})")


class Device:
    """The first device that CUDA shows, with the kernels loaded. The end of the process frees it."""

    def __init__(self, driver: Driver) -> None:
        self.call = driver.call
        self.handle, self.module, context = c_int(), c_void_p(), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(self.handle), 0)
        # By default, waiting for a kernel takes a whole CPU.
        self.call("cuDevicePrimaryCtxSetFlags_v2", self.handle, CU_CTX_SCHED_BLOCKING_SYNC)
        self.call("cuDevicePrimaryCtxRetain", byref(context), self.handle)
        self.call("cuCtxSetCurrent", context)
        self.call("cuModuleLoadData", byref(self.module), PTX.encode())

    def identity(self) -> dict[str, str]:
        name, identifier = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        self.call("cuDeviceGetName", name, len(name), self.handle)
        self.call("cuDeviceGetUuid_v2", identifier, self.handle)
        return {"name": name.value.decode(), "uuid": str(uuid.UUID(bytes=identifier.raw))}

    def attribute(self, which: int) -> int:
        value = c_int()
        self.call("cuDeviceGetAttribute", byref(value), which, self.handle)
        return value.value

    def resident_blocks(self) -> int:
        """As many blocks as fill every multiprocessor at once."""
        each = self.attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) // BLOCK_THREADS
        return each * self.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)

    def kernel(self, name: str) -> c_void_p:
        function = c_void_p()
        self.call("cuModuleGetFunction", byref(function), self.module, name.encode())
        return function

    def allocate(self, size: int) -> c_uint64:
        address = c_uint64()
        self.call("cuMemAlloc_v2", byref(address), size)
        return address

    def launch(self, kernel: c_void_p, blocks: int, *arguments: c_uint | c_uint64) -> None:
        """Returns while the kernel runs."""
        pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        self.call("cuLaunchKernel", kernel, blocks, 1, 1, BLOCK_THREADS, 1, 1, 0, None, pointers, None)

    def read(self, address: c_uint64, size: int) -> bytes:
        """Waits for the kernels first."""
        copy = ctypes.create_string_buffer(size)
        self.call("cuCtxSynchronize")
        self.call("cuMemcpyDtoH_v2", copy, address, size)
        return copy.raw


def block_after(seed: int, rounds: int) -> bytes:
    """What each block of the kernel `steady` must write. The steps add up to one, by the geometric series."""
    power = pow(MULTIPLIER, rounds, (MULTIPLIER - 1) * WORD)
    offset = INCREMENT * ((power - 1) // (MULTIPLIER - 1))
    words = [((seed + thread) * power + offset) % WORD for thread in range(BLOCK_THREADS)]
    return struct.pack(f"<{BLOCK_THREADS}I", *words)


def check(found: bytes, expected: bytes) -> None:
    if found == expected:
        return
    words = range(0, len(expected), 4)
    wrong = sum(found[start : start + 4] != expected[start : start + 4] for start in words)
    raise LoadError(f"the GPU computed {wrong} of {len(words)} results wrongly")


@dataclass
class Steady:
    """What the steady load has done so far."""

    results_checked: int = 0
    seconds: float = 0


def steady(device: Device, seconds: float) -> Iterator[Steady]:
    """Yields after each launch whose results were right."""
    kernel, blocks = device.kernel("steady"), device.resident_blocks()
    size = blocks * BLOCK_THREADS * 4
    results = device.allocate(size)

    def launch(rounds: int) -> tuple[bytes, float]:
        """Each has a new seed, so that an earlier result cannot pass."""
        seed, started = secrets.randbits(32), time.monotonic()
        device.launch(kernel, blocks, results, *map(c_uint, (seed, MULTIPLIER, INCREMENT, rounds)))
        return block_after(seed, rounds) * blocks, started

    progress, rounds, start = Steady(), 1, time.monotonic()
    expected, launched = launch(rounds)
    while True:
        found, due = device.read(results, size), expected
        now = time.monotonic()
        is_last = now - start >= seconds
        if now - launched < LAUNCH_SECONDS:
            rounds = min(2 * rounds, MOST_ROUNDS)
        # The GPU works on the next launch while this one is checked.
        if not is_last:
            expected, launched = launch(rounds)
        check(found, due)
        progress = Steady(progress.results_checked + blocks * BLOCK_THREADS, round(now - start, 3))
        yield progress
        if is_last:
            return


def run(seconds: float, publish: Callable[[str], object]) -> str:
    """Returns the report, which has a key for each test. An early one is published at the first right result."""
    device = Device(Driver())
    identity = device.identity()

    def report(progress: Steady) -> str:
        return json.dumps({"format": 1, "device": identity, "steady": asdict(progress)})

    launches = steady(device, seconds)
    latest = next(launches)
    publish(report(latest))
    for progress in launches:
        latest = progress
    return report(latest)


def main() -> None:
    parser = argparse.ArgumentParser(prog="load", description="Keep a GPU busy, and check every result.")
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--report", type=Path, default=os.devnull, help="holds the report while no result was wrong")
    options = parser.parse_args()
    # A container's first process ignores a signal that it does not handle.
    signal.signal(signal.SIGTERM, lambda *__: os._exit(128 + signal.SIGTERM))
    # The driver would keep the compiled kernels in the home folder.
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    try:
        report = run(options.seconds, options.report.write_text)
    except LoadError as error:
        options.report.write_text("")
        sys.exit(str(error))
    options.report.write_text(report)
    sys.stdout.write(f"{report}\n")


# `make ptx` writes this from kernels.cu.
PTX = """
.version 6.0
.target sm_50
.address_size 64
.visible .entry steady(
.param .u64 steady_param_0,
.param .u32 steady_param_1,
.param .u32 steady_param_2,
.param .u32 steady_param_3,
.param .u32 steady_param_4
)
{
.reg .pred %p<6>;
.reg .b32 %r<35>;
.reg .b64 %rd<5>;
ld.param.u64 %rd1, [steady_param_0];
ld.param.u32 %r19, [steady_param_1];
ld.param.u32 %r16, [steady_param_2];
ld.param.u32 %r17, [steady_param_3];
ld.param.u32 %r18, [steady_param_4];
mov.u32 %r1, %tid.x;
add.s32 %r34, %r1, %r19;
setp.eq.s32 %p1, %r18, 0;
@%p1 bra $L__BB0_7;
add.s32 %r21, %r18, -1;
and.b32 %r33, %r18, 3;
setp.lt.u32 %p2, %r21, 3;
@%p2 bra $L__BB0_4;
sub.s32 %r29, %r18, %r33;
$L__BB0_3:
.pragma "nounroll";
mad.lo.s32 %r22, %r34, %r16, %r17;
mad.lo.s32 %r23, %r22, %r16, %r17;
mad.lo.s32 %r24, %r23, %r16, %r17;
mad.lo.s32 %r34, %r24, %r16, %r17;
add.s32 %r29, %r29, -4;
setp.ne.s32 %p3, %r29, 0;
@%p3 bra $L__BB0_3;
$L__BB0_4:
setp.eq.s32 %p4, %r33, 0;
@%p4 bra $L__BB0_7;
$L__BB0_6:
.pragma "nounroll";
mad.lo.s32 %r34, %r34, %r16, %r17;
add.s32 %r33, %r33, -1;
setp.ne.s32 %p5, %r33, 0;
@%p5 bra $L__BB0_6;
$L__BB0_7:
mov.u32 %r25, %ntid.x;
mov.u32 %r26, %ctaid.x;
mad.lo.s32 %r27, %r26, %r25, %r1;
cvta.to.global.u64 %rd2, %rd1;
mul.wide.u32 %rd3, %r27, 4;
add.s64 %rd4, %rd2, %rd3;
st.global.u32 [%rd4], %r34;
ret;
}
"""

if __name__ == "__main__":
    main()
