"""Renews a slot for as long as the playbook's process lives, however long one of its tasks takes.

So a lease can be short, and the slot of a killed run is free to adopt soon.
"""

from __future__ import annotations

import contextlib
import os

from .. import _clock
from .._common import FleetError, Json
from .._kube.client import Client
from . import ledger
from .budget import Run


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def beat(credentials: Json, node: str, run: Json, playbook_pid: int) -> None:
    client = Client(credentials)
    while _is_alive(playbook_pid):
        with contextlib.suppress(FleetError):
            if not ledger.renew(client, node, Run(**run)):
                return
        _clock.sleep(ledger.LEASE_SECONDS / 6)
