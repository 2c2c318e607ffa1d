"""Waiting while the cloud still sets up a node that has just booted. Its GPUs must not be offered until that ends."""

from __future__ import annotations

import re
import time
from pathlib import Path

from . import commands
from .common import read_text

# logind's note of a `shutdown` that waits. AKS starts one on each new MIG node.
SCHEDULED_SHUTDOWN = Path("/run/systemd/shutdown/scheduled")
# AKS cuts the GPUs with this at every boot, and the kubelet does not wait for it.
AKS_MIG_UNIT = Path("/etc/systemd/system/mig-partition.service")


def _shuts_down_within(seconds: float) -> bool:
    found = re.search(r"^USEC=(\d+)", read_text(SCHEDULED_SHUTDOWN), re.MULTILINE)
    return bool(found and int(found[1]) / 1e6 < time.time() + seconds)


def _is_cutting_gpus() -> bool:
    if not AKS_MIG_UNIT.exists():
        return False
    state = commands.answer("systemctl", "show", "--property=ActiveState,Job", AKS_MIG_UNIT.name)
    return bool(re.search(r"^(ActiveState=activating|Job=[1-9])", state, re.MULTILINE))


def wait(seconds: float) -> None:
    """Waits for at most `seconds`, and not for a shutdown that is due later than that."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0 and (_shuts_down_within(left) or _is_cutting_gpus()):
        time.sleep(1)
