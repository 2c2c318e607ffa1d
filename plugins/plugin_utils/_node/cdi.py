"""The node's CDI specifications. They name each MIG device, so they go stale when the layout changes."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path

from .common import NodeError

SPECIFICATIONS = [
    Path(folder, f"nvidia.{suffix}") for folder in ("/etc/cdi", "/var/run/cdi") for suffix in ("yaml", "json")
]


def refresh() -> None:
    for path in SPECIFICATIONS:
        if path.exists() and shutil.which("nvidia-ctk"):
            done = subprocess.run(
                ["nvidia-ctk", "cdi", "generate", f"--output={path}"], capture_output=True, text=True, check=False
            )
            if done.returncode:
                raise NodeError(f"nvidia-ctk could not regenerate {path}: {' '.join(done.stderr.split())[-300:]}")
