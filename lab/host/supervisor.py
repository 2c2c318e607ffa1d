"""PID 1 of the lab.

It gets the API server's listener, then each node's SSH listener or else Azure's two, as file descriptors.
"""

import socket
import sys
import threading
import time
from pathlib import Path

from . import control_plane, power, relay, repository
from .aks import service
from .gpu_operator import controller
from .layout import API_PORT, GATEWAY, PROGRAMS, has_operator, is_aks, read_shape
from .system import run, wait_until

RESTART_SECONDS = 10


def make_network() -> None:
    for command in (
        "link set lo up",
        "link add lab0 address 02:77:00:00:00:00 type bridge",
        f"address add {GATEWAY}/24 dev lab0",
        "link set lab0 up",
    ):
        run("ip", *command.split())
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")


def keep_running(command: list[str]) -> None:
    """As the kubelet keeps a static pod."""
    while True:
        power.start(Path(command[0]).name, command).wait()
        time.sleep(RESTART_SECONDS)


def main() -> None:
    nodes = read_shape()
    make_network()
    listeners = [socket.socket(fileno=int(descriptor)) for descriptor in sys.argv[1:]]
    for address in [(GATEWAY, API_PORT), *((node.address, 22) for node in nodes)]:
        threading.Thread(target=relay.serve, args=(listeners.pop(0), address), daemon=True).start()
    threading.Thread(target=repository.serve, daemon=True).start()
    for command in control_plane.api():
        threading.Thread(target=keep_running, args=(command,), daemon=True).start()
    for node in nodes:
        power.switch_on(node)
    if is_aks():
        threading.Thread(target=service.serve, args=(listeners,), daemon=True).start()
    readiness = (PROGRAMS / "kubectl", f"--kubeconfig={control_plane.KUBECONFIG}", "get", "--raw=/readyz")
    wait_until(lambda: run(*readiness, check=False) == "ok", "the API server")
    for command in control_plane.clients():
        power.start(Path(command[0]).name, command)
    if has_operator():
        threading.Thread(target=controller.serve, args=(nodes,), daemon=True).start()
    threading.Event().wait()


if __name__ == "__main__":
    main()
