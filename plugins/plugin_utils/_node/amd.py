"""The node's AMD GPUs and their driver, from amd-smi and sysfs."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from . import amd_smi, commands, processes
from .common import Json, NodeError, TimedOut, read_text

SYS = Path("/sys")
ROCM = "/opt/rocm/bin"
# Display controllers and processing accelerators. A board's own graphics have another class.
GPU_CLASSES = ("0x0380", "0x1200")
NO_DRIVER = (
    "the AMD driver is missing: the kernel module amdgpu is not loaded. Use a node image that has it, or let AMD's GPU"
    " Operator install it"
)
NO_TOOL = f"amd-smi is neither on the PATH nor in {ROCM}. Install the package amd-smi-lib on the node"


def program() -> str | None:
    return shutil.which("amd-smi") or shutil.which("amd-smi", path=ROCM)


def is_loaded() -> bool:
    return (SYS / "module/amdgpu").exists()


def pci_gpus() -> int:
    """One that is passed to a virtual machine is not counted."""
    devices = (path.parent for path in SYS.glob("bus/pci/devices/*/vendor") if read_text(path).strip() == "0x1002")
    return sum(
        read_text(device / "class").startswith(GPU_CLASSES)
        and (device / "driver").resolve().name in ("amdgpu", "driver")
        for device in devices
    )


def _version_in(text: object) -> str | None:
    """The kernel's own amdgpu has no version, and amd-smi then gives the kernel's banner."""
    found = re.search(r"\d+(\.\d+)+", str(text))
    return found[0] if found else None


def driver() -> Json:
    """In the form of NVIDIA's facts."""
    loaded = _version_in(read_text(SYS / "module/amdgpu/version"))
    return {
        "loaded": loaded,
        "on_disk": None,
        "library": None,
        "fabric_manager": None,
        "pci_gpus": pci_gpus(),
        "uuids": [],
        "xids": None,
    }


def _ask(path: str, subcommand: str, deadline: float) -> dict[int, Json]:
    """Into a file, and with no wait after the kill: on a GPU that hangs, amd-smi cannot be ended."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            running = subprocess.Popen(
                [path, subcommand, "--json"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, **commands.QUIET},
            )
            running.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            running.kill()
            raise TimedOut("amd-smi did not answer in time. Look at dmesg, and reboot the node") from None
        except OSError as error:
            raise NodeError(f"{path} does not start: {error.strerror}. Install the package amd-smi-lib again") from None
        output.seek(0)
        text = output.read()
    try:
        return amd_smi.rows(text)
    except NodeError as error:
        raise NodeError(
            f"amd-smi {subcommand} failed: {commands.gist(text).replace('. ', '; ') or error}. Run it on the node, and"
            " look at dmesg"
        ) from None


def _plugin_id(device: amd_smi.Device) -> str | None:
    """What the ROCm device plugin calls it: the PCI address, or for a later partition the platform device with its render node."""
    if not device.partition:
        return device.address
    minor = re.search(
        r"drm_render_minor (\d+)",
        read_text(SYS / f"class/kfd/kfd/topology/nodes/{device.listed.get('node_id')}/properties"),
    )
    return (
        next(
            (path.parent.parent.name for path in SYS.glob(f"devices/platform/amdgpu_xcp*/drm/renderD{minor[1]}")), None
        )
        if minor
        else None
    )


def _jobs(listed: list[Json]) -> list[Json]:
    """The exporter's gpuagent has every GPU open, and runs nothing on any."""
    described = ({**processes.describe(process["pid"]), **process} for process in listed)
    return [process for process in described if process["memory_mib"] or process["name"] != "gpuagent"]


def _read(path: str, seconds: float) -> Json:
    deadline = time.monotonic() + seconds
    listed, static, metric = (_ask(path, subcommand, deadline) for subcommand in ("list", "static", "metric"))
    if not listed:
        raise NodeError("amd-smi lists no GPU. Look at dmesg and lspci")
    running = {}
    with contextlib.suppress(NodeError):
        running = {index: _jobs(own) for index, own in amd_smi.processes(_ask(path, "process", deadline)).items()}
    cards = amd_smi.cards(
        [
            amd_smi.Device(row, static.get(index, {}), metric.get(index, {}), running.get(index))
            for index, row in listed.items()
        ]
    )
    gpus = list(map(amd_smi.gpu, cards))
    aliases = {
        (gpu["mig_devices"] or [gpu])[position]["uuid"]: {"index": str(device.listed["gpu"]), "id": _plugin_id(device)}
        for gpu, card in zip(gpus, cards)
        for position, device in enumerate(card)
    }
    version = driver()["loaded"] or _version_in(amd_smi.at(cards[0][0].static, "driver", "version"))
    return {"error": None, "driver_version": version, "gpus": gpus, "aliases": aliases}


def read(seconds: float) -> Json:
    """`aliases` has each device's index in the exporter and its id in the kubelet, by UUID. `no_tool` says that only amd-smi is missing."""
    unread: Json = {"driver_version": None, "cuda_version": None, "gpus": []}
    path = program()
    try:
        if not path:
            raise NodeError(NO_TOOL)
        return {**unread, **_read(path, seconds)}
    except NodeError as error:
        if not is_loaded():
            return {**unread, "error": NO_DRIVER, "no_tool": False}
        return {**unread, "error": str(error), "no_tool": not path, "timed_out": isinstance(error, TimedOut)}
