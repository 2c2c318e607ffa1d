"""Stands in for ROCm's k8s-device-plugin, on GPUs that are not partitioned. It finds them once, in sysfs."""

import argparse
import sys
import time
from collections.abc import Iterator
from typing import Any

import grpc

from .amd_gpus import HEALTH_SERVICE, HEALTH_SOCKET, KFD, MODULE, Gpu, bound_gpus
from .gpus import end_on_sigterm
from .kubelet_plugin import SOCKETS, KubeletPlugin, keep_registered
from .wire import call, field, fields


def _unhealthy() -> set[str]:
    """The addresses that the exporter calls unhealthy. With no answer from it, there are none."""
    try:
        states = map(fields, fields(call(str(HEALTH_SOCKET), f"/{HEALTH_SERVICE}/List"))[1])
    except grpc.RpcError:
        return set()
    return {state[5][0].decode() for state in states if state[3] == [b"unhealthy"]}


class Plugin(KubeletPlugin):
    def __init__(self, name: str, gpus: list[Gpu], pulse: int) -> None:
        super().__init__(f"amd.com/{name}", f"amd.com_{name}")
        self.files = {gpu.address: gpu.files for gpu in gpus}
        self.pulse = pulse

    def _listing(self, unhealthy: set[str]) -> bytes:
        health = {address: "Unhealthy" if address in unhealthy else "Healthy" for address in self.files}
        return b"".join(field(1, field(1, address) + field(2, state)) for address, state in health.items())

    def list_and_watch(self, _: bytes, context: Any) -> Iterator[bytes]:
        yield self._listing(set())
        while context.is_active():
            time.sleep(self.pulse or 0.5)
            if self.pulse:
                yield self._listing(_unhealthy() if MODULE.exists() else set(self.files))

    def allocate(self, request: bytes, context: Any) -> bytes:
        response = b""
        for container in fields(request)[1]:
            paths = [KFD, *(path for address in fields(container)[1] for path in self.files[address.decode()])]
            response += field(
                1, b"".join(field(3, field(1, str(path)) + field(2, str(path)) + field(3, "rw")) for path in paths)
            )
        return response


def main() -> None:
    end_on_sigterm()
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in ("logtostderr", "stderrthreshold", "v"):
        parser.add_argument(f"-{flag}")
    parser.add_argument("-pulse", type=int, default=0)
    parser.add_argument("-resource_naming_strategy", choices=("single", "mixed"), default="single")
    flags = parser.parse_args()
    name = "gpu" if flags.resource_naming_strategy == "single" else "spx_nps1"
    if not MODULE.exists():
        print("amdgpu driver unavailable. exiting with exit code 2.", file=sys.stderr)
        sys.exit(2)
    if not SOCKETS.is_dir():
        sys.exit(f"Failed to watch {SOCKETS}: no such file or directory")
    keep_registered([Plugin(name, bound_gpus(), flags.pulse)])
