#!/usr/bin/python3 -IS
"""Stands in for modprobe, rmmod and modinfo.

A module's file is text, and what is loaded shows in /sys/module and /proc/driver.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

LOADED = Path("/sys/module")
DRIVER = Path("/proc/driver/nvidia")
SWITCHES = Path("/proc/driver/nvidia-nvswitch")
PCI = Path("/sys/bus/pci/devices")
DEPENDENTS = ("nvidia_uvm", "nvidia_modeset", "nvidia_drm", "nvidia_peermem")


def gpuctl(*arguments: str) -> str:
    return subprocess.run(
        ["/usr/lib/stand-ins/gpuctl", "/dev/nvidiactl", *arguments], check=True, capture_output=True, text=True
    ).stdout


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def fields_of(name: str, kernel: str | None = None) -> dict[str, str]:
    kernel = kernel or Path("/proc/sys/kernel/osrelease").read_text().strip()
    path = Path("/lib/modules", kernel, "updates/dkms/nvidia.ko")
    if name not in ("nvidia", *DEPENDENTS) or not path.exists():
        sys.exit(f"FATAL: Module {name} not found in directory /lib/modules/{kernel}")
    return dict(line.split("=", 1) for line in path.read_text().splitlines())


def insert_driver(fields: dict[str, str]) -> None:
    if any(path.read_bytes().endswith(b"\1") for path in Path("/sys/firmware").glob("efi/efivars/SecureBoot-*")):
        sys.exit("modprobe: ERROR: could not insert 'nvidia': Key was rejected by service")
    if (LOADED / "nouveau").exists() or not Path("/dev/nvidiactl").exists():
        sys.exit("modprobe: ERROR: could not insert 'nvidia': No such device")
    for address, gpu, _ in map(str.split, gpuctl("boot", fields["version"]).splitlines()):
        write(DRIVER / "gpus" / address / "information", f"GPU UUID: \t {gpu}\nBus Location: \t {address}\n")
    kind = "Open Kernel Module for x86_64" if "GPL" in fields["license"] else "x86_64 Kernel Module"
    write(DRIVER / "version", f"NVRM version: NVIDIA UNIX {kind}  {fields['version']}  Release Build\n")
    with open("/dev/kmsg", "a") as log:
        print(f"4,1,{time.monotonic_ns() // 1000},-;NVRM: loading NVIDIA UNIX {kind}  {fields['version']}", file=log)
    for switch in (device for device in PCI.iterdir() if (device / "class").read_text().startswith("0x0680")):
        (SWITCHES / "devices" / switch.name).mkdir(parents=True, exist_ok=True)
    write(LOADED / "nvidia/version", f"{fields['version']}\n")
    (LOADED / "nvidia/holders").mkdir()


def modprobe(name: str) -> None:
    if name == "nouveau":
        (LOADED / name).mkdir(exist_ok=True)
    elif not (LOADED / name).exists():
        fields = fields_of(name)
        if not (LOADED / "nvidia").exists():
            insert_driver(fields)
        if name != "nvidia":
            (LOADED / name).mkdir()
            (LOADED / "nvidia/holders" / name).touch()


def is_open() -> bool:
    for process in Path("/proc").glob("[0-9]*/fd"):
        with contextlib.suppress(OSError):
            if any(os.readlink(descriptor).startswith("/dev/nvidia") for descriptor in process.iterdir()):
                return True
    return False


def rmmod(name: str) -> None:
    if not (LOADED / name).exists():
        sys.exit(f"rmmod: ERROR: Module {name} is not currently loaded")
    if name == "nouveau" or (name == "nvidia" and (any(LOADED.glob("nvidia/holders/*")) or is_open())):
        sys.exit(f"rmmod: ERROR: Module {name} is in use")
    shutil.rmtree(LOADED / name)
    (LOADED / "nvidia/holders" / name).unlink(missing_ok=True)
    if name == "nvidia":
        gpuctl("boot", "")
        for folder in (DRIVER, SWITCHES):
            shutil.rmtree(folder, ignore_errors=True)


def main(program: str, *arguments: str) -> None:
    if program.endswith("modinfo"):
        options = dict(zip(arguments[:-1:2], arguments[1::2], strict=True))
        print(fields_of(arguments[-1], options.get("-k")).get(options["-F"], ""))
        return
    for name in (argument.replace("-", "_") for argument in arguments if not argument.startswith("-")):
        (rmmod if program.endswith("rmmod") or "-r" in arguments else modprobe)(name)


if __name__ == "__main__":
    main(*sys.argv)
