"""A process beside the playbook, for one node's turn: it renews the slot, and ends the turn if the playbook will not.

A playbook that is killed says nothing, so its node keeps its phase and its slot expires.
"""

from __future__ import annotations

import os
import threading
from pathlib import Path

from .._base import clock
from .._base.types import Params
from .._clients.kube.client import Client
from . import failure, lease
from .budget import Run
from .turn import Slot

POLL_SECONDS = 0.1


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def _heartbeat(access: Params, node: str, run: Run, playbook_pid: int) -> None:
    """Renews the slot for as long as the playbook's process lives, since a maintenance outlasts each of its tasks."""
    client = Client(access)
    while _is_alive(playbook_pid) and lease.beat(client, run, node):
        clock.sleep(lease.RENEW_SECONDS)


def keep(access: Params, node: str, run: Params, playbook_pid: int, ended: str, fail_at_exit: bool) -> None:
    """The keeper's program. The playbook's process makes the file `ended` as it exits."""
    holder = Run(**run)
    beating = threading.Thread(target=_heartbeat, args=(access, node, holder, playbook_pid), daemon=True)
    beating.start()
    while beating.is_alive():
        if Path(ended).exists():
            if fail_at_exit:
                failure.abandon(Slot(Client(access), holder, node), failure.RUN_ENDED)
            return
        beating.join(POLL_SECONDS)
