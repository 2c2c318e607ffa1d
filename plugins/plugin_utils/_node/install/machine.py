"""What a node shows of its hardware, kernel, packages and runtime. It needs no driver, and writes nothing."""

from __future__ import annotations

import platform
import re
import shutil
from pathlib import Path

from .. import commands, driver
from ..common import Json, read_text
from . import runtime_setup, versions
from .apt import Apt
from .dnf import Dnf

WORKSPACE = Path("/var/cache/gpufleet")
SECURE_BOOT = Path("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c")
DKMS_KEYS = ("/var/lib/shim-signed/mok/MOK.der", "/var/lib/dkms/mok.pub")
NVSWITCH_CLASS = "0x0680"


def manager(folder: Path = WORKSPACE) -> Apt | Dnf:
    return Apt(folder) if _manager_name() == "apt" else Dnf(folder)


def _system() -> Json:
    release = dict(re.findall(r"""^(\w+)=["']?(.*?)["']?$""", read_text(Path("/etc/os-release")), re.M))
    return {
        "id": release.get("ID", "linux"),
        "like": release.get("ID_LIKE", "").split(),
        "version": release.get("VERSION_ID", ""),
    }


def _manager_name() -> str | None:
    system = _system()
    name, program = ("apt", "apt-get") if {"debian", "ubuntu"} & {system["id"], *system["like"]} else ("dnf", "dnf")
    return name if shutil.which(program) and not Path("/run/ostree-booted").exists() else None


def running_kernel() -> str:
    return read_text(Path("/proc/sys/kernel/osrelease")).strip()


def next_kernel(coming: list[str]) -> str:
    """The newest one, which the boot loader takes unless it is told otherwise."""
    present = [path.name.removeprefix("vmlinuz-") for path in Path("/boot").glob("vmlinuz-[1-9]*")]
    return max([running_kernel(), *present, *coming], key=versions.numbers)


def _refuses_unsigned_modules() -> bool:
    if not SECURE_BOOT.exists() or not SECURE_BOOT.read_bytes().endswith(b"\1"):
        return False
    return not any(
        "already enrolled" in commands.attempt("mokutil", "--test-key", key, seconds=15)[1] for key in DKMS_KEYS
    )


def _has_nvlink5() -> bool:
    return any("SW_MNG" in read_text(path) for path in Path("/sys/class/infiniband").glob("*/device/vpd"))


def facts() -> Json:
    name = _manager_name()
    packages = versions.held_set(manager().installed()) if name else {}
    nvlink5 = _has_nvlink5()
    return {
        **driver.versions(),
        "system": _system(),
        "architecture": platform.machine(),
        "manager": name,
        "kernel": running_kernel(),
        "gpus": [int(read_text(device / "device"), 16) for device in driver.pci_devices(driver.GPU_CLASS)],
        "nvswitch": nvlink5 or bool(driver.pci_devices(NVSWITCH_CLASS)) or driver.sees_nvswitches(),
        "nvlink5": nvlink5,
        "nouveau": Path("/sys/module/nouveau").exists(),
        "unsigned_refused": _refuses_unsigned_modules(),
        "operator": Path("/run/nvidia/driver/usr").exists(),
        "modules": driver.kind_on_disk(),
        "fabric_manager": driver.fabric_manager_version(),
        "fabric_manager_runs": driver.fabric_manager_runs(),
        "persistenced": bool(shutil.which("nvidia-persistenced")),
        "toolkit": bool(shutil.which("nvidia-container-runtime")) or Path("/usr/local/nvidia/toolkit").exists(),
        "packages": packages,
        "packaged": any(name not in versions.TOOLKIT for name in packages),
        "unheld": sorted(set(packages) - manager().held()) if packages else [],
        "runtime": runtime_setup.read(),
    }
