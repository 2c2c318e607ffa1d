"""The compiler that a kernel was built with. Its modules get that compiler's flags, which an older one refuses."""

from __future__ import annotations

import re
from pathlib import Path

from ..common import read_text

ROOT = Path("/")


def installed_config(kernel: str) -> str:
    """The kernel's configuration. Empty where neither the kernel nor its headers are installed."""
    return read_text(ROOT / f"lib/modules/{kernel}/build/.config") or read_text(ROOT / f"boot/config-{kernel}")


def package_in(config: str) -> str | None:
    """The compiler's Debian package. None for the distribution's default compiler, on which DKMS depends."""
    found = re.search(r'^CONFIG_CC_VERSION_TEXT="(?:\S+-)?(gcc-\d+) ', config, re.M)
    return found[1] if found else None
