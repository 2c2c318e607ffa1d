#!/usr/bin/python3 -ES
"""runc on an AMD node.

It gives a container with a GPU what a real kernel and containerd would: one driver, its sysfs entries and a pod's
cgroup.
"""

from pathlib import Path
from typing import Any

import runc_wrapper
from add_gpus import enter_pod_cgroup


def edit(config: dict[str, Any], container: str) -> None:
    shared = [
        device["path"]
        for device in config["linux"].get("devices", [])
        if device["path"].startswith(("/dev/kfd", "/dev/dri/"))
    ]
    if not shared:
        return
    enter_pod_cgroup(config, container)
    # Locks belong to an inode, and runc would make new ones.
    config["linux"]["devices"] = [device for device in config["linux"]["devices"] if device["path"] not in shared]
    # A privileged container gets every device unasked. It must mount /sys itself, as AMD's manifests do.
    if config["linux"].get("maskedPaths"):
        shared += ["/sys/module", "/sys/bus/pci/devices"]
    mounted = tuple(mount["destination"] for mount in config["mounts"] if mount.get("type") == "bind")
    for path in shared:
        if not any(Path(path).is_relative_to(folder) for folder in mounted):
            config["mounts"].append(
                {
                    "destination": path,
                    "source": path,
                    "type": "bind",
                    "options": ["bind", "ro" if path.startswith("/sys") else "rw"],
                }
            )


if __name__ == "__main__":
    runc_wrapper.run(edit)
