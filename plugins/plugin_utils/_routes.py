"""The way to a node's agent, noted for the run's later tasks.

Each task is a new process, and loading a kubeconfig takes longer than most tasks.
"""

from __future__ import annotations

import os
from dataclasses import asdict
from typing import NamedTuple

from ..module_utils._base.types import Json, Params
from ..module_utils._clients.kube import agent
from ..module_utils._clients.kube.client import Client
from ..module_utils._clients.kube.credentials import Credentials, Login
from ..module_utils._clients.kube.transport import Configuration
from . import _run_notes

FILES = ("ssl_ca_cert", "cert_file", "key_file")


class Route(NamedTuple):
    client: Client
    pod: Json
    # Its token may have expired, and its pod may be gone.
    is_recalled: bool


def _key(options: Params, node: str) -> object:
    return options["kubeconfig"], options["context"], node


def _stamps(paths: list[str]) -> list[int | None]:
    return [os.stat(path).st_mtime_ns if os.path.exists(path) else None for path in paths]


def _keep_file(path: str) -> str:
    """The Kubernetes client removes its own copies when the task ends."""
    if os.path.dirname(path) == str(_run_notes.folder()) and not os.path.exists(f"{path}.kept"):
        os.link(path, f"{path}.kept")
    return f"{path}.kept" if os.path.exists(f"{path}.kept") else os.path.abspath(path)


def find(options: Params, node: str) -> Route:
    _run_notes.forget("route", _key(options, node))
    client = Client({**options, "scratch": str(_run_notes.folder())})
    metadata = agent.require(client, node)["metadata"]
    pod = {"metadata": {"namespace": metadata["namespace"], "name": metadata["name"]}}
    login = client.credentials.current()
    settings = asdict(login.configuration)
    settings |= {name: _keep_file(settings[name]) for name in FILES if settings[name]}
    sources = list(map(os.path.expanduser, (client.credentials.kubeconfig or "").split(os.pathsep)))
    note = {"settings": settings, "token": login.authorization, "pod": pod, "sources": sources}
    _run_notes.keep("route", _key(options, node), {**note, "stamps": _stamps(sources)})
    return Route(client, pod, is_recalled=False)


def recall(options: Params, node: str) -> Route | None:
    """The noted route, for exec alone. A kubeconfig that was written since may name another cluster."""
    note = _run_notes.recall("route", _key(options, node))
    if not note or note["stamps"] != _stamps(note["sources"]):
        return None
    login = Login(Configuration(**note["settings"]), note["token"])
    return Route(Client({"retry_for": 0}, Credentials(login)), note["pod"], is_recalled=True)
