"""Switching nodes on and off, from inside the lab's namespaces."""

import os
import signal
import subprocess
import sys
import threading

from . import cgroups
from .layout import LOGS, Node
from .system import run, say


def start(name: str, command: list[str]) -> subprocess.Popen[bytes]:
    with (LOGS / f"{name}.log").open("ab") as log:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def _attach_disk(node: Node) -> tuple[str, int]:
    """A loop device that the kernel frees when the descriptor is closed, or this process ends, however it ends."""
    device = run("losetup", "--find", "--show", node.folder / "spare-disk").strip()
    descriptor = os.open(device, os.O_RDONLY)
    run("losetup", "--detach", device)
    return device, descriptor


def _keep_powered(node: Node, disk: str, descriptor: int) -> None:
    namespaces = ["unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--fork", "--kill-child"]
    # A reboot ends the node's PID 1 with SIGHUP.
    status = -signal.SIGHUP.value
    while status == -signal.SIGHUP:
        cgroups.remove(cgroups.of_node(node))
        status = start(
            node.name,
            [
                *cgroups.entering(cgroups.of_node(node)),
                *namespaces,
                sys.executable,
                "-m",
                "lab.host.boot",
                node.name,
                disk,
            ],
        ).wait()
    if disk:
        os.close(descriptor)
    say(f"{node.name} is off (status {status})")


def switch_on(node: Node) -> threading.Thread:
    run("ip", "route", "replace", node.pod_network, "via", node.address)
    supply = threading.Thread(
        target=_keep_powered, args=(node, *(_attach_disk(node) if node.spare_disk else ("", -1))), daemon=True
    )
    supply.start()
    return supply


def switch_off(node: Node, supply: threading.Thread) -> None:
    # A node that is just rebooting comes back once.
    while supply.is_alive() or cgroups.of_node(node).exists():
        cgroups.remove(cgroups.of_node(node))
        supply.join(0.2)
