"""Renews a node's slot for as long as the playbook's process lives, since a maintenance outlasts each of its tasks."""

from __future__ import annotations

import os

from .._base import clock
from .._base.types import Json
from .._clients.kube.client import Client
from . import lease
from .budget import Run


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def beat(credentials: Json, node: str, run: Json, playbook_pid: int) -> None:
    client = Client(credentials)
    while _is_alive(playbook_pid) and lease.beat(client, Run(**run), node):
        clock.sleep(lease.RENEW_SECONDS)
