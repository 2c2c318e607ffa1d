"""Stands in for Google's nvidia-gpu-device-plugin, on whole GPUs.

It gives ids such as nvidia0, and the driver's folder as a mount.
"""

import time
from collections.abc import Iterator
from typing import Any

import pynvml

from .gpus import end_on_sigterm, read_gpus
from .kubelet_plugin import KubeletPlugin, keep_registered
from .wire import field, fields

DRIVER_ON_HOST = "/home/kubernetes/bin/nvidia"
DRIVER_IN_CONTAINER = "/usr/local/nvidia"


class Plugin(KubeletPlugin):
    def __init__(self, names: list[str]) -> None:
        self.names = names
        super().__init__("nvidia.com/gpu", "nvidiaGPU.sock")

    def list_and_watch(self, _: bytes, context: Any) -> Iterator[bytes]:
        yield b"".join(field(1, field(1, name) + field(2, "Healthy")) for name in self.names)
        while context.is_active():
            time.sleep(1)

    def allocate(self, request: bytes, context: Any) -> bytes:
        """It sets no variable. The lab's device nodes are plain files, so they are mounts too."""
        response = b""
        for container in fields(request)[1]:
            devices = ["/dev/nvidiactl", *(f"/dev/{name.decode()}" for name in fields(container)[1])]
            mounts = {DRIVER_IN_CONTAINER: DRIVER_ON_HOST, **{path: path for path in devices}}
            response += field(
                1, b"".join(field(2, field(1, inside) + field(2, on_host)) for inside, on_host in mounts.items())
            )
        return response


def main() -> None:
    end_on_sigterm()
    keep_registered([Plugin([f"nvidia{pynvml.nvmlDeviceGetMinorNumber(gpu.handle)}" for gpu in read_gpus()])])
