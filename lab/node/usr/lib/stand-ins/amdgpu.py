"""Stands in for loading and unloading amdgpu.

Takes `load` or `unload`. The device files are the null device, under other names.
"""

import hashlib
import os
import shutil
import socket
import stat
import sys
from pathlib import Path

MODULE = Path("/sys/module/amdgpu")
BOUND = MODULE / "drivers/pci:amdgpu"


def make_device(path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    os.mknod(path, stat.S_IFCHR, os.makedev(1, 3))
    path.chmod(0o666)


def bind(index: int, device: Path) -> None:
    unique = hashlib.sha256(f"{socket.gethostname()} {index}".encode()).hexdigest()[:16]
    attributes = {
        "unique_id": unique,
        "serial_number": f"6924{int(unique, 16) % 10**8:08}",
        "product_name": "AMD Instinct MI300X OAM",
    }
    attributes |= {
        "current_compute_partition": "SPX",
        "current_memory_partition": "NPS1",
        "ras/umc_err_count": "ue: 0\nce: 0",
    }
    for name, value in attributes.items():
        (device / name).parent.mkdir(exist_ok=True)
        (device / name).write_text(f"{value}\n")
    # Each GPU keeps eight numbers, for its partitions.
    for name in (f"card{1 + 8 * index}", f"renderD{128 + 8 * index}"):
        (device / "drm" / name).mkdir(parents=True, exist_ok=True)
        make_device(Path("/dev/dri", name))
    (BOUND / device.name).symlink_to(device)


def load() -> None:
    if MODULE.exists():
        return
    BOUND.mkdir(parents=True)
    (MODULE / "version").write_text("6.14.14\n")
    (MODULE / "initstate").write_text("live\n")
    make_device(Path("/dev/kfd"))
    for index, device in enumerate(sorted(Path("/sys/bus/pci/devices").iterdir())):
        bind(index, device)


def unload() -> None:
    Path("/dev/kfd").unlink(missing_ok=True)
    for folder in (MODULE, Path("/dev/dri")):
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    {"load": load, "unload": unload}[sys.argv[1]]()
