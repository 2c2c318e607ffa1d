"""Running nvidia-smi in the device plugin's container, which spares the controller a second exec for each node."""

from __future__ import annotations

import os

from . import commands

SECONDS = 5


def sees_gpus(container: str) -> bool:
    """Whether nvidia-smi ended well. False proves nothing: ctr may be missing, or the container gone.

    Like the kubelet's exec, ctr gives the command the container's own user, environment, privileges and cgroup.
    """
    exec_id = f"gpufleet-{os.urandom(8).hex()}"
    in_container = ("ctr", "--namespace=k8s.io", "tasks", "exec", f"--exec-id={exec_id}", container)
    status, __ = commands.attempt(*in_container, "nvidia-smi", "-L", seconds=SECONDS)
    return status == 0
