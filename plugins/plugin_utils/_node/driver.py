"""What the node shows of its NVIDIA driver without NVML, which may be the thing that is broken."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path

from . import processes
from .common import Json, read_text

VERSION = re.compile(r"\b\d{3}\.\d+(?:\.\d+)?\b")
LIBRARIES = ("usr/lib/*-linux-gnu/libnvidia-ml.so.1", "usr/lib64/libnvidia-ml.so.1", "usr/lib/libnvidia-ml.so.1")
UUID = re.compile(r"GPU-[0-9a-f-]{36}")
XID = re.compile(r"NVRM: Xid \((?:PCI:)?([0-9a-fA-F]+:[0-9a-fA-F]+:[0-9a-fA-F]+)[^)]*\): (\d+)")


def _version_in(text: str) -> str | None:
    found = VERSION.search(text)
    return found[0] if found else None


def _version_from(*command: str) -> str | None:
    try:
        return _version_in(subprocess.run(command, capture_output=True, text=True, timeout=5, check=False).stdout)
    except (OSError, subprocess.TimeoutExpired):
        return None


def _kernel_log() -> str | None:
    """Each read gives one record. The oldest ones are gone once the kernel's buffer has filled."""
    try:
        log = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    records = []
    while True:
        try:
            records.append(os.read(log, 8192))
        except BrokenPipeError:
            continue
        except OSError:
            break
        if not records[-1]:
            break
    os.close(log)
    return b"".join(records).decode(errors="replace")


def xids_in(log: str) -> dict[str, list[int]]:
    """By PCI address, in NVML's spelling. The rest of each line stays on the node: it names processes."""
    found: dict[str, set[int]] = {}
    for address, code in XID.findall(log):
        found.setdefault(f"{address.upper():0>14}.0", set()).add(int(code))
    return {address: sorted(codes) for address, codes in found.items()}


def _gpus_on_the_bus() -> int:
    devices = (path.parent for path in Path("/sys/bus/pci/devices").glob("*/vendor") if read_text(path).strip() == "0x10de")
    # One that is passed to a virtual machine is not the driver's.
    return sum(read_text(device / "class").startswith("0x030") and (device / "driver").resolve().name in ("nvidia", "driver") for device in devices)


def _fabric_manager() -> Json | None:
    """None on a machine without NVSwitches."""
    if not any(Path("/proc/driver/nvidia-nvswitch/devices").glob("*")):
        return None
    running = any(read_text(path).startswith("nv-fabricmanage") for path in processes.PROC.glob("[0-9]*/comm"))
    return {"running": running, "version": _version_from("nv-fabricmanager", "--version")}


def read() -> Json:
    library = next((path for pattern in LIBRARIES for path in Path("/").glob(pattern)), None)
    log = _kernel_log()
    return {
        "loaded": _version_in(read_text(Path("/sys/module/nvidia/version")) or read_text(Path("/proc/driver/nvidia/version"))),
        "on_disk": _version_from("modinfo", "-F", "version", "nvidia"),
        "library": _version_in(library.resolve().name.partition(".so.")[2]) if library else None,
        "fabric_manager": _fabric_manager(),
        "pci_gpus": _gpus_on_the_bus(),
        "uuids": sorted(uuid for path in Path("/proc/driver/nvidia/gpus").glob("*/information") for uuid in UUID.findall(read_text(path))),
        "xids": None if log is None else xids_in(log),
    }
