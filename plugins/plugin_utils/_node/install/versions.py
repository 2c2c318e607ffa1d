"""Versions, and which packages belong to the driver. No I/O."""

from __future__ import annotations

import re

DRIVER_NAMES = "nvidia|cuda|^libnv|xnvctrl"
# Distributions ship these at a version of their own, also on machines that have no driver.
DESKTOP_TOOLS = ("libxnvctrl", "nvidia-settings", "nvidia-xconfig")
TOOLKIT = (
    "nvidia-container-toolkit",
    "nvidia-container-toolkit-base",
    "libnvidia-container-tools",
    "libnvidia-container1",
)


def upstream(version: str) -> str:
    """A version without the epoch and the packager's revision."""
    return version.rpartition(":")[2].partition("-")[0]


def numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version.rpartition(":")[2])]


def satisfies(version: str | None, wanted: str) -> bool:
    """Whether a version is the wanted one. 580 stands for any version of that branch."""
    return version is not None and numbers(upstream(version))[: len(numbers(wanted))] == numbers(wanted)


def is_drivers(name: str, version: str) -> bool:
    """Whether a package is the driver's. Names differ by distribution and branch, but all carry its version."""
    return bool(re.search(DRIVER_NAMES, name) and re.fullmatch(r"\d{3}\.\d+(\.\d+)?", upstream(version)))


def held_set(installed: dict[str, str]) -> dict[str, str]:
    """The packages that are held together: the driver's and the toolkit's."""
    found = {name: version for name, version in installed.items() if name in TOOLKIT or is_drivers(name, version)}
    core = {upstream(version) for name, version in found.items() if not name.startswith(DESKTOP_TOOLS)}
    return {name: version for name, version in found.items() if upstream(version) in core}
