"""Runs the stand-in for Azure in the lab's supervisor, and reaches it from outside."""

import contextlib
import functools
import http.client
import json
import socket
import ssl
import threading
import uuid

from ...azure.server import CONTROL_PATH, running
from ...azure.web import Json, serving, url_of
from ..credentials import PKI, loopback_tls
from ..layout import AZURE, LabError
from ..system import say, write
from . import webhook
from .scale_sets import ScaleSets


def serve(listeners: list[socket.socket]) -> None:
    scale_sets = ScaleSets(subscription=str(uuid.uuid4()))
    # This loopback is the lab's own, which the API server shares.
    inside = socket.create_server(("127.0.0.1", 0))
    try:
        with (
            running(PKI / "azure", scale_sets, listeners, scale_sets.subscription) as azure,
            serving(inside, loopback_tls(PKI / "webhook"), functools.partial(webhook.review, scale_sets)),
        ):
            webhook.register(url_of(inside), PKI / "webhook/ca.crt")
            write(AZURE, json.dumps(azure.settings, indent=2), 0o600)
            threading.Event().wait()
    finally:
        say("Azure is off (it failed)")


def control(words: list[str]) -> list[Json]:
    if not AZURE.exists():
        raise LabError("This lab has no Azure. Start it with `--shape lab/shapes/aks.yml`.")
    settings = json.loads(AZURE.read_text())
    tls = ssl.create_default_context(cafile=settings["ca_cert"])
    with contextlib.closing(
        http.client.HTTPSConnection(settings["endpoint"].removeprefix("https://"), context=tls)
    ) as connection:
        connection.request("POST", CONTROL_PATH, json.dumps(words), {"Authorization": settings["client_secret"]})
        reply = connection.getresponse()
        answer = json.load(reply)
    if reply.status != 200:
        raise LabError(answer)
    return list(answer)
