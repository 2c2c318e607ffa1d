"""Starts the stand-in. With no datacenter it needs neither a cluster nor root, and its pools have no nodes."""

import contextlib
import socket
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..host.credentials import loopback_tls
from ..host.system import write
from . import cluster, controls, gateway
from .entra import Entra
from .state import CLUSTER, RESOURCE_GROUP, Cloud, Datacenter
from .web import Json, Refusal, Reply, Request, serving, url_of

# `lab/ctl azure` posts its words here, with the client secret as its authorization.
CONTROL_PATH = "/lab/control"


@dataclass
class Azure:
    cloud: Cloud
    entra: Entra
    settings: dict[str, str]
    requests: list[Json] = field(default_factory=list)

    def control(self, name: str, *arguments: str) -> None:
        controls.control(self.cloud, name, *arguments)

    def _remote_control(self, words: list[str]) -> Reply:
        if words == ["requests"]:
            return Reply(200, list(self.requests))
        try:
            self.control(*words)
        except ValueError as error:
            return Reply(400, str(error))
        return Reply(200, [])

    def answer(self, request: Request) -> Reply:
        if request.path == CONTROL_PATH and request.headers.get("authorization") == self.entra.secret:
            return self._remote_control(request.body)
        with self.cloud.lock:
            try:
                self.entra.authenticate(request)
                reply = gateway.route(self.cloud, request)
            except Refusal as refusal:
                reply = refusal.reply
            self.requests.append(
                {name: getattr(request, name) for name in ("method", "path", "query", "headers", "body")}
                | {"status": reply.status}
            )
        return reply


@contextlib.contextmanager
def running(
    folder: Path,
    datacenter: Datacenter | None = None,
    listeners: list[socket.socket] | None = None,
    subscription: str = "",
) -> Iterator[Azure]:
    manager, login = listeners or [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
    entra = Entra(url_of(login), url_of(manager))
    cloud = Cloud(url_of(manager), subscription or str(uuid.uuid4()), datacenter or Datacenter())
    cluster.create(cloud)
    tls = loopback_tls(folder)
    write(folder / "federated-token", entra.federated_token, 0o600)
    settings = {
        "endpoint": cloud.endpoint,
        "authority": entra.authority,
        "ca_cert": str(folder / "ca.crt"),
        "subscription_id": cloud.subscription,
        "tenant_id": entra.tenant,
        "client_id": entra.client,
        "client_secret": entra.secret,
        "federated_token_file": str(folder / "federated-token"),
        "resource_group": RESOURCE_GROUP,
        "cluster": CLUSTER,
    }
    azure = Azure(cloud, entra, settings)
    with serving(manager, tls, azure.answer), serving(login, tls, entra.answer):
        yield azure
