"""gpufleet_gpu_resources: the names under which a cluster offers GPUs, beside those that we know."""

from __future__ import annotations

import re

from .._base import values
from .._base.errors import FleetError
from .._model import allocators
from .._model.kube.objects import BY_CLASS

MOST = 50
EXTENDED = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}/[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?")


def parse(value: object, where: str) -> list[str]:
    names = sorted(set(values.names(value, where)))
    if len(names) > MOST:
        raise FleetError(f"{where} has {len(names)} names. Keep it to {MOST}.")
    for name in names:
        is_native = "kubernetes.io/" in name and not name.startswith(BY_CLASS)
        if is_native or name.startswith(("requests.", "limits.")) or not EXTENDED.fullmatch(name):
            raise FleetError(
                f"{where}: {name} is not an extended resource name. "
                "Write it as a container's limit does, like example.com/a100."
            )
        if name in allocators.SHARES:
            raise FleetError(f"{where}: {name} is a share of a GPU, and counts no devices. Remove it.")
    return names
