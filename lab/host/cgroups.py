"""Every process of the lab is under one cgroup, so it can be found and ended after a crash too."""

import contextlib
import hashlib
import os
import signal
from pathlib import Path

from .layout import HOME, Node
from .system import wait_until


def hierarchy() -> Path | None:
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    return next((Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"), None)


def of_lab() -> Path:
    return (hierarchy() or Path("/sys/fs/cgroup")) / f"gpufleet-lab-{hashlib.sha256(bytes(HOME)).hexdigest()[:8]}"


def of_node(node: Node) -> Path:
    return of_lab() / f"node-{node.name}"


def entering(cgroup: Path) -> list[str]:
    """The start of a command line whose rest runs inside the cgroup."""
    cgroup.mkdir(parents=True, exist_ok=True)
    return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(cgroup / "cgroup.procs")]


def processes(cgroup: Path) -> list[int]:
    found: list[int] = []
    for folder, _, _ in os.walk(cgroup):
        with contextlib.suppress(OSError):
            found += map(int, Path(folder, "cgroup.procs").read_text().split())
    # A process outside our pid namespace is listed as 0, which kill() would take as our own group.
    return [pid for pid in found if pid]


def remove(cgroup: Path) -> None:
    def removed() -> bool:
        for pid in processes(cgroup):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for folder, _, _ in os.walk(cgroup, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(folder)
        return not cgroup.exists()

    wait_until(removed, f"the processes in {cgroup} to end", 60)
