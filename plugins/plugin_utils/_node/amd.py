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
from typing import TYPE_CHECKING

from . import amd_smi, commands, processes
from .common import GpuError, Json, NodeError, TimedOut, not_none, read_text

if TYPE_CHECKING:
    from ...module_utils._model.node.evidence import DriverState
    from ...module_utils._model.node.gpus import Alias, Gpu, GpuProcess, GpuReading


SYS = Path("/sys")
ROCM = "/opt/rocm/bin"
# Display controllers and processing accelerators. A board's own graphics have another class.
GPU_CLASSES = ("0x0380", "0x1200")
# The cause and the remedy.
NO_DRIVER = (
    "the AMD driver is missing: the kernel module amdgpu is not loaded",
    "Use a node image that has it, or let AMD's GPU Operator install it",
)
NO_TOOL = (f"amd-smi is neither on the PATH nor in {ROCM}", "Install the package amd-smi-lib on the node")


def program() -> str | None:
    return shutil.which("amd-smi") or shutil.which("amd-smi", path=ROCM)


def is_loaded() -> bool:
    return (SYS / "module/amdgpu").exists()


def pci_gpus() -> int:
    """The GPUs on the PCI bus, without those that are passed to a virtual machine."""
    devices = (path.parent for path in SYS.glob("bus/pci/devices/*/vendor") if read_text(path).strip() == "0x1002")
    return sum(
        read_text(device / "class").startswith(GPU_CLASSES)
        and (device / "driver").resolve().name in ("amdgpu", "driver")
        for device in devices
    )


def _version_in(text: object) -> str | None:
    # The kernel's own amdgpu has no version, and amd-smi then gives the kernel's banner.
    found = re.search(r"\d+(\.\d+)+", str(text))
    return found[0] if found else None


def driver() -> DriverState:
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
    """A subcommand's rows, by GPU."""
    # A file, and no wait after the kill: on a GPU that hangs, amd-smi cannot be ended.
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
            raise TimedOut("amd-smi did not answer in time", "Look at dmesg, and reboot the node") from None
        except OSError as error:
            raise GpuError(
                f"{path} does not start: {error.strerror}", "Install the package amd-smi-lib again"
            ) from None
        output.seek(0)
        text = output.read()
    try:
        return amd_smi.rows(text)
    except NodeError as error:
        reason = commands.gist(text).replace(". ", "; ") or str(error)
        raise GpuError(f"amd-smi {subcommand} failed: {reason}", "Run it on the node, and look at dmesg") from None


def _plugin_id(device: amd_smi.Device) -> str | None:
    """The device's name in the ROCm device plugin: its PCI address, or for a later partition its platform device."""
    if not device.partition:
        return device.address
    properties = read_text(SYS / f"class/kfd/kfd/topology/nodes/{device.listed.get('node_id')}/properties")
    minor = re.search(r"drm_render_minor (\d+)", properties)
    if not minor:
        return None
    render_nodes = SYS.glob(f"devices/platform/amdgpu_xcp*/drm/renderD{minor[1]}")
    return next((path.parent.parent.name for path in render_nodes), None)


def _jobs(listed: list[amd_smi.ListedProcess]) -> list[GpuProcess]:
    """The processes without the exporter's gpuagent, which has every GPU open and runs nothing on any."""
    described: list[GpuProcess] = [{**processes.describe(process["pid"]), **process} for process in listed]
    return [process for process in described if process["memory_mib"] or process["name"] != "gpuagent"]


def _devices(path: str, seconds: float) -> list[amd_smi.Device]:
    deadline = time.monotonic() + seconds
    listed = _ask(path, "list", deadline)
    static = _ask(path, "static", deadline)
    metric = _ask(path, "metric", deadline)
    if not listed:
        raise GpuError("amd-smi lists no GPU", "Look at dmesg and lspci")
    running = {}
    with contextlib.suppress(NodeError):
        by_gpu = amd_smi.processes(_ask(path, "process", deadline))
        running = {index: _jobs(own) for index, own in by_gpu.items()}
    return [
        amd_smi.Device(row, static.get(index, {}), metric.get(index, {}), running.get(index))
        for index, row in listed.items()
    ]


def _aliases(gpus: list[Gpu], cards: list[list[amd_smi.Device]]) -> dict[str, Alias]:
    aliases: dict[str, Alias] = {}
    for gpu, card in zip(gpus, cards):
        uuids = [part["uuid"] for part in gpu["mig_devices"]] or [not_none(gpu["uuid"])]
        for uuid, device in zip(uuids, card):
            aliases[uuid] = {"index": str(device.listed["gpu"]), "id": _plugin_id(device)}
    return aliases


def _read(path: str, seconds: float) -> GpuReading:
    cards = amd_smi.cards(_devices(path, seconds))
    gpus = [amd_smi.gpu(card) for card in cards]
    version = driver()["loaded"] or _version_in(amd_smi.at(cards[0][0].static, "driver", "version"))
    return {
        "driver_version": version,
        "cuda_version": None,
        "gpus": gpus,
        "error": None,
        "aliases": _aliases(gpus, cards),
    }


def read(seconds: float) -> GpuReading:
    path = program()
    try:
        if not path:
            raise GpuError(*NO_TOOL)
        return _read(path, seconds)
    except GpuError as error:
        if not is_loaded():
            return {**GpuError(*NO_DRIVER).as_reading(), "no_tool": False}
        return {**error.as_reading(), "no_tool": not path, "timed_out": isinstance(error, TimedOut)}
