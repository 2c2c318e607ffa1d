"""What a node shows of its hardware, kernel, packages and runtime. It needs no driver, and writes nothing."""

from __future__ import annotations

import platform
import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict

from .. import commands, driver
from ..common import read_text
from . import runtime_setup, versions
from .apt import Apt
from .dnf import Dnf

if TYPE_CHECKING:
    from ....module_utils._model.node.driver import ModuleKind


WORKSPACE = Path("/var/cache/gpufleet")
SECURE_BOOT = Path("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c")
DKMS_KEYS = ("/var/lib/shim-signed/mok/MOK.der", "/var/lib/dkms/mok.pub")
NVSWITCH_CLASS = "0x0680"


class System(TypedDict):
    """The distribution, from /etc/os-release."""

    id: str
    like: list[str]
    version: str


class Facts(TypedDict):
    # The driver's versions: the loaded module, the one on disk, and the NVML library.
    loaded: str | None
    on_disk: str | None
    library: str | None
    system: System
    architecture: str
    manager: Literal["apt", "dnf"] | None
    kernel: str
    # Their PCI device ids.
    gpus: list[int]
    nvswitch: bool
    nvlink5: bool
    nouveau: bool
    # Whether Secure Boot would refuse a module that DKMS builds.
    unsigned_refused: bool
    # Whether an operator's driver container runs here.
    operator: bool
    modules: ModuleKind | None
    # Its version.
    fabric_manager: str | None
    fabric_manager_runs: bool
    persistenced: bool
    toolkit: bool
    # The versions of the driver's and the toolkit's packages, and whether the driver has any.
    packages: dict[str, str]
    packaged: bool
    unheld: list[str]
    runtime: runtime_setup.RuntimeFacts


def manager(folder: Path = WORKSPACE) -> Apt | Dnf:
    return Apt(folder) if _manager_name() == "apt" else Dnf(folder)


def _system() -> System:
    release = dict(re.findall(r"""^(\w+)=["']?(.*?)["']?$""", read_text(Path("/etc/os-release")), re.M))
    return {
        "id": release.get("ID", "linux"),
        "like": release.get("ID_LIKE", "").split(),
        "version": release.get("VERSION_ID", ""),
    }


def _manager_name() -> Literal["apt", "dnf"] | None:
    if Path("/run/ostree-booted").exists():
        return None
    system = _system()
    if {"debian", "ubuntu"} & {system["id"], *system["like"]}:
        return "apt" if shutil.which("apt-get") else None
    return "dnf" if shutil.which("dnf") else None


def running_kernel() -> str:
    return read_text(Path("/proc/sys/kernel/osrelease")).strip()


def next_kernel(coming: list[str]) -> str:
    """The newest kernel, which the boot loader takes unless it is told otherwise."""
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


def facts() -> Facts:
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
