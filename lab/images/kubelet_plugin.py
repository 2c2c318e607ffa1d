"""What every device plugin does: serve one resource on its own socket, and register it with the kubelet."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc

from .wire import call, field

SOCKETS = Path("/var/lib/kubelet/device-plugins")


class KubeletPlugin(ABC):
    def __init__(self, resource: str, socket: str) -> None:
        self.resource = resource
        self.socket = SOCKETS / socket
        self.server: Any = None

    @abstractmethod
    def list_and_watch(self, _: bytes, context: Any) -> Iterator[bytes]: ...

    @abstractmethod
    def allocate(self, request: bytes, context: Any) -> bytes: ...

    def serve(self) -> None:
        if self.server:
            self.server.stop(0).wait()
        self.socket.unlink(missing_ok=True)
        methods = {
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(self.list_and_watch),
            "Allocate": grpc.unary_unary_rpc_method_handler(self.allocate),
        }
        self.server = grpc.server(
            ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)]
        )
        self.server.add_insecure_port(f"unix://{self.socket}")
        self.server.start()
        try:
            call(
                str(SOCKETS / "kubelet.sock"),
                "/v1beta1.Registration/Register",
                field(1, "v1beta1") + field(2, self.socket.name) + field(3, self.resource),
            )
            print(f"Registered device plugin for '{self.resource}' with Kubelet")
        except grpc.RpcError:
            print("Could not contact Kubelet. Did you enable the device plugin feature gate?")
            self.socket.unlink(missing_ok=True)


def keep_registered(plugins: Sequence[KubeletPlugin]) -> None:
    while True:
        # A kubelet that starts removes every plugin's socket.
        for plugin in plugins:
            if not plugin.server or not plugin.socket.exists():
                plugin.serve()
        time.sleep(1)
