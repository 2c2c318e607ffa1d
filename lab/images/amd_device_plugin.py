"""Stands in for ROCm's k8s-device-plugin, on GPUs that are not partitioned. It finds them once, in sysfs."""

import argparse
import sys
import time
from collections.abc import Iterator
from typing import Any

from .amd_gpus import KFD, MODULE, Gpu, bound_gpus
from .gpus import end_on_sigterm
from .kubelet_plugin import SOCKETS, KubeletPlugin, keep_registered
from .wire import field, fields


class Plugin(KubeletPlugin):
    def __init__(self, name: str, gpus: list[Gpu]) -> None:
        super().__init__(f"amd.com/{name}", f"amd.com_{name}")
        self.files = {gpu.address: gpu.files for gpu in gpus}

    def list_and_watch(self, _: bytes, context: Any) -> Iterator[bytes]:
        yield b"".join(field(1, field(1, address) + field(2, "Healthy")) for address in self.files)
        while context.is_active():
            time.sleep(0.5)

    def allocate(self, request: bytes, context: Any) -> bytes:
        response = b""
        for container in fields(request)[1]:
            paths = [KFD, *(path for address in fields(container)[1] for path in self.files[address.decode()])]
            response += field(1, b"".join(field(3, field(1, str(path)) + field(2, str(path)) + field(3, "rw")) for path in paths))
        return response


def main() -> None:
    end_on_sigterm()
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in ("logtostderr", "stderrthreshold", "v", "pulse"):
        parser.add_argument(f"-{flag}")
    parser.add_argument("-resource_naming_strategy", choices=("single", "mixed"), default="single")
    name = "gpu" if parser.parse_args().resource_naming_strategy == "single" else "spx_nps1"
    if not MODULE.exists():
        print("amdgpu driver unavailable. exiting with exit code 2.", file=sys.stderr)
        sys.exit(2)
    if not SOCKETS.is_dir():
        sys.exit(f"Failed to watch {SOCKETS}: no such file or directory")
    keep_registered([Plugin(name, bound_gpus())])
