"""Which handler of containerd or CRI-O gives a container its GPUs."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from . import commands, processes
from .common import read_text

if TYPE_CHECKING:
    from ...module_utils._model.node.setup import Runtime


USUAL_CONFIG = Path("/etc/containerd/config.toml")
RANCHER_CONFIGS = (
    "/var/lib/rancher/k3s/agent/etc/containerd/config.toml",
    "/var/lib/rancher/rke2/agent/etc/containerd/config.toml",
)
TOOLKIT_CONFIG = Path("/etc/nvidia-container-runtime/config.toml")
HARDENED = {
    "accept-nvidia-visible-devices-envvar-when-unprivileged": False,
    "accept-nvidia-visible-devices-as-volume-mounts": True,
}
DROP_INS = (
    "etc/containerd/conf.d/*.toml",
    "etc/k0s/containerd.d/*.toml",
    "etc/crio/crio.conf",
    "etc/crio/crio.conf.d/*",
)


def _handler(default: str | None, nvidia: list[str]) -> str | None:
    """Which of the handlers with NVIDIA's runtime a pod must name, if any."""
    if not nvidia or default in nvidia:
        return None
    return "nvidia" if "nvidia" in nvidia else nvidia[0]


def parse(config: str) -> Runtime:
    """What a configuration says of NVIDIA's runtime."""
    # Python 3.9 has no TOML reader, and only two kinds of line matter.
    default, section, nvidia = None, None, []
    for line in (line.partition("#")[0].strip() for line in config.splitlines()):
        if line.startswith("["):
            header = re.search(r"""\.runtimes\.["']?([\w-]+)""", line)
            section = header[1] if header else None
        elif setting := re.match(r"""default_runtime(?:_name)?\s*=\s*["']([\w-]+)""", line):
            default = setting[1]
        elif section and re.match(r"(BinaryName|runtime_path)\s*=.*nvidia", line):
            nvidia.append(section)
    return {"toolkit": bool(nvidia), "handler": _handler(default, nvidia), "named_nvidia": "nvidia" in nvidia}


def other_settings(dump: str) -> set[tuple[str, str, str]]:
    """Each section, key and value of containerd's effective configuration that is not about the NVIDIA runtime."""
    section, found = "", set()
    for line in map(str.strip, dump.splitlines()):
        key, equals, value = line.partition(" = ")
        if line.startswith("["):
            section = line
        is_about_nvidia = re.search(r"\.runtimes\.nvidia\b", section) or key in ("imports", "default_runtime_name")
        if equals and not is_about_nvidia:
            found.add((section, key, value))
    return found


def containerd_config() -> Path:
    named = processes.flag(processes.arguments_of("containerd"), "--config", "-c")
    return next((Path(path) for path in (named, *RANCHER_CONFIGS) if path and Path(path).exists()), USUAL_CONFIG)


def read() -> Runtime:
    main = containerd_config()
    # Only containerd knows which drop-ins it imports, and which one wins. That of k3s or k0s is not on the PATH.
    can_dump = main == USUAL_CONFIG and processes.arguments_of("containerd")
    if can_dump and (effective := commands.answer("containerd", "--config", str(main), "config", "dump")):
        return parse(effective)
    drop_ins = [path for pattern in DROP_INS for path in sorted(Path("/").glob(pattern))]
    return parse("\n".join(map(read_text, [main, *drop_ins])))


def is_hardened() -> bool:
    config = read_text(TOOLKIT_CONFIG)
    return all(re.search(rf"^\s*{name}\s*=\s*{str(value).lower()}", config, re.M) for name, value in HARDENED.items())
