"""Which handler of containerd or CRI-O gives a container its GPUs."""

from __future__ import annotations

import re
from pathlib import Path

from . import processes
from .common import Json, read_text

CONTAINERD_CONFIGS = (
    "/var/lib/rancher/k3s/agent/etc/containerd/config.toml",
    "/var/lib/rancher/rke2/agent/etc/containerd/config.toml",
    "/etc/containerd/config.toml",
)
DROP_INS = ("etc/containerd/conf.d/*.toml", "etc/k0s/containerd.d/*.toml", "etc/crio/crio.conf", "etc/crio/crio.conf.d/*")


def parse(config: str) -> Json:
    """Python 3.9 has no TOML reader, and only two kinds of line matter."""
    default, section, nvidia = None, None, []
    for line in (line.partition("#")[0].strip() for line in config.splitlines()):
        if line.startswith("["):
            header = re.search(r"""\.runtimes\.["']?([\w-]+)""", line)
            section = header[1] if header else None
        elif setting := re.match(r"""default_runtime(?:_name)?\s*=\s*["']([\w-]+)""", line):
            default = setting[1]
        elif section and re.match(r"(BinaryName|runtime_path)\s*=.*nvidia", line):
            nvidia.append(section)
    if default in nvidia:
        return {"toolkit": True, "handler": None}
    return {"toolkit": bool(nvidia), "handler": "nvidia" if "nvidia" in nvidia else next(iter(nvidia), None)}


def read() -> Json:
    named = processes.flag(processes.arguments_of("containerd"), "--config", "-c")
    main = next((Path(path) for path in (named, *CONTAINERD_CONFIGS) if path and Path(path).exists()), None)
    paths = ([main] if main else []) + [path for pattern in DROP_INS for path in sorted(Path("/").glob(pattern))]
    return parse("\n".join(map(read_text, paths)))
