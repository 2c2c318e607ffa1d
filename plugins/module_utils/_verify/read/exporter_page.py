"""An exporter's page, through the API server's proxy."""

from __future__ import annotations

import threading
from dataclasses import replace
from http import HTTPStatus

from ..._base import replies
from ..._base.types import Json
from ..._clients.kube.client import NODES, ApiError, Client
from ..._model import owners
from ..._model.kube.causes import Cause
from ..._model.kube.objects import is_ours, name_of
from ..._model.metrics import scrape
from ..._model.metrics.scrape import Scrape
from ..model import ExporterPage
from . import exported_cards

# Go's servers answer plain HTTP on a TLS port with 400. Others hang up, which the proxy reports as 502 or 503.
MAY_BE_TLS = (HTTPStatus.BAD_REQUEST, HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE)
# Threads parse no faster together, and each would hold its page three times over.
ONE_AT_A_TIME = threading.Lock()


def parse(text: str) -> ExporterPage:
    families = scrape.families_on(text)
    page = scrape.of_families(families)
    cards = exported_cards.in_rows(families[page.witness]) if page.witness else {}
    return ExporterPage(page.witness, page.devices, page.driver_version, cards)


def _read(client: Client, target: str) -> Scrape:
    page = client.send("GET", f"{target}/proxy/metrics", tries=1, timeout=20, most=replies.EXPORTER)
    with ONE_AT_A_TIME:
        return parse(page.decode(errors="replace"))


def of_aks(client: Client, node: str) -> Scrape:
    return _read(client, f"{NODES}/{node}:{owners.AKS_EXPORTER_PORT}")


def of_pod(client: Client, pod: Json) -> Scrape:
    """The page over HTTP, or else over TLS: which an external exporter serves is in a file that we cannot read."""
    pods = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods"
    target = f"{name_of(pod)}:{owners.exporter_port(pod)}"
    try:
        return _read(client, f"{pods}/{target}")
    except ApiError as error:
        if is_ours(pod) or error.status not in MAY_BE_TLS or Cause.NO_ANSWER in error.causes:
            raise
        plain = error
    try:
        return _read(client, f"{pods}/https:{target}")
    except ApiError as error:
        if plain.status == HTTPStatus.BAD_REQUEST or error.status not in MAY_BE_TLS:
            raise
        raise plain from None


def with_activity(page: Scrape, profiling: Scrape) -> Scrape:
    """Each device of `page`, with its engine's activity as the other exporter has it."""
    devices = dict(page.devices)
    for key in devices.keys() & profiling.devices.keys():
        activity = profiling.devices[key].readings.get("engine_activity")
        if activity is not None:
            devices[key] = replace(devices[key], readings={**devices[key].readings, "engine_activity": activity})
    return replace(page, devices=devices)
