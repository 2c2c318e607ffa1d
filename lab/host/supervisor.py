"""PID 1 of the lab. It gets the API server's listener, then each node's SSH listener, as file descriptors."""

import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

from . import cgroups, control_plane, relay, repository
from .layout import API_PORT, GATEWAY, LOGS, PROGRAMS, Node, read_shape
from .system import run, say, wait_until


def start(name: str, command: list[str]) -> subprocess.Popen[bytes]:
    with (LOGS / f"{name}.log").open("ab") as log:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def make_network(nodes: list[Node]) -> None:
    commands = ["link set lo up", "link add lab0 address 02:77:00:00:00:00 type bridge", f"address add {GATEWAY}/24 dev lab0", "link set lab0 up"]
    for command in commands + [f"route add {node.pod_network} via {node.address}" for node in nodes]:
        run("ip", *command.split())
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")


def attach_disk(node: Node) -> str:
    """A loop device that the kernel frees when this process ends, however it ends."""
    device = run("losetup", "--find", "--show", node.folder / "spare-disk").strip()
    os.open(device, os.O_RDONLY)
    run("losetup", "--detach", device)
    return device


def keep_powered(node: Node, disk: str) -> None:
    namespaces = ["unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--fork", "--kill-child"]
    # A reboot ends the node's PID 1 with SIGHUP.
    status = -signal.SIGHUP.value
    while status == -signal.SIGHUP:
        cgroups.remove(cgroups.of_node(node))
        status = start(node.name, [*cgroups.entering(cgroups.of_node(node)), *namespaces, sys.executable, "-m", "lab.host.boot", node.name, disk]).wait()
    say(f"{node.name} is off (status {status})")


def main() -> None:
    nodes = read_shape()
    make_network(nodes)
    addresses = [(GATEWAY, API_PORT), *((node.address, 22) for node in nodes)]
    for descriptor, address in zip(sys.argv[1:], addresses, strict=True):
        threading.Thread(target=relay.serve, args=(socket.socket(fileno=int(descriptor)), address), daemon=True).start()
    threading.Thread(target=repository.serve, daemon=True).start()
    for command in control_plane.api():
        start(Path(command[0]).name, command)
    for node in nodes:
        threading.Thread(target=keep_powered, args=(node, attach_disk(node) if node.spare_disk else ""), daemon=True).start()
    readiness = (PROGRAMS / "kubectl", f"--kubeconfig={control_plane.KUBECONFIG}", "get", "--raw=/readyz")
    wait_until(lambda: run(*readiness, check=False) == "ok", "the API server")
    for command in control_plane.clients():
        start(Path(command[0]).name, command)
    threading.Event().wait()


if __name__ == "__main__":
    main()
