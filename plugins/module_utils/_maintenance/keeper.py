"""A process beside the playbook, for one node's turn: it renews the slot, and ends the turn if the playbook will not.

A playbook that is killed says nothing, so its node keeps its phase and its slot expires.
"""

from __future__ import annotations

import threading
from pathlib import Path

from .._base.types import Json
from .._clients.kube.client import Client
from . import failure, heartbeat
from .budget import Run
from .turn import Slot

POLL_SECONDS = 0.1


def keep(access: Json, node: str, run: Json, playbook_pid: int, ended: str, fail_at_exit: bool) -> None:
    """The playbook's process makes the file `ended` as it exits."""
    beating = threading.Thread(target=heartbeat.beat, args=(access, node, run, playbook_pid), daemon=True)
    beating.start()
    while beating.is_alive():
        if Path(ended).exists():
            if fail_at_exit:
                failure.abandon(Slot(Client(access), Run(**run), node), failure.RUN_ENDED)
            return
        beating.join(POLL_SECONDS)
