"""The user's store, to which the shards write, and from which everything else reads."""

from __future__ import annotations

import base64
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from .._base import user_files
from .._base.errors import FleetError, not_none
from .._base.text import listed
from .._clients.kube.client import Client
from .._description.description import Fleet
from .._description.metric_source import Source
from .._model import shards
from .._model.names import MONITORING_NAMESPACE

NAME_IT = "Set gpufleet_prometheus_service or gpufleet_prometheus_url to the store that they write to."


@dataclass(frozen=True)
class Store:
    """The store as a pod reaches it. `authority` is the text of a certificate."""

    url: str
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    authority: str | None = None


def is_one_shard(source: Source) -> bool:
    """Whether the user names a Service of the bundled Prometheus."""
    if source.service:
        return bool(re.match(f"{MONITORING_NAMESPACE}/{shards.NAMES}:", source.service))
    return bool(re.match(rf"https?://{shards.NAMES}\.{MONITORING_NAMESPACE}(?![\w-])", source.url or ""))


def _refuse_gaps(fleet: Fleet) -> None:
    settings, source = fleet.monitoring, fleet.source
    cause = f"gpufleet_monitoring.shards is {settings.shards}, and each shard has only a part of the fleet."
    if not settings.remote_write:
        raise FleetError(f"{cause} Set remote_write to a store that collects the samples of all shards.")
    if not (source.url or source.service) or is_one_shard(source):
        raise FleetError(f"{cause} {NAME_IT}")
    if source.workspace:
        raise FleetError(
            f"{cause} The bundled Grafana cannot sign in to an Azure Monitor workspace to read them all. "
            "Remove shards, and let Azure Monitor scrape: see docs/managed-stores.md."
        )
    if taken := sorted({shards.SHARD, shards.SHARDS} & set(settings.external_labels)):
        raise FleetError(f"gpufleet_monitoring.external_labels: the shards set {listed(taken)} themselves. Remove it.")


def _at_service(client: Client, given: str) -> Store:
    namespace, name_and_port, *prefix = given.split("/")
    name, port = name_and_port.split(":")
    # The maintainer may list Services in any namespace, and get only ours.
    service = next(iter(client.each(f"/api/v1/namespaces/{namespace}/services", fields=f"metadata.name={name}")), None)
    if not service:
        raise FleetError(f"gpufleet_prometheus_service: there is no Service {namespace}/{name}. Check the name.")
    for entry in service["spec"].get("ports", []):
        if port in (entry.get("name"), str(entry["port"])):
            return Store("/".join([f"http://{name}.{namespace}.svc:{entry['port']}", *prefix]))
    raise FleetError(f"gpufleet_prometheus_service: the Service {namespace}/{name} has no port {port}. Check the port.")


def _at_url(source: Source) -> Store:
    url, headers = urlsplit(not_none(source.url)), dict(source.headers)
    if url.username:
        login = f"{unquote(url.username)}:{unquote(url.password or '')}"
        headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    authority = None
    if source.ca_cert:
        content = user_files.read(source.ca_cert, "The certificate file", user_files.CREDENTIALS)
        authority = content.decode(errors="replace")
    return Store(url._replace(netloc=url.netloc.rpartition("@")[2]).geturl(), headers, authority)


def find(client: Client, fleet: Fleet) -> Store | None:
    """The store of a fleet with shards. Shards that have none are refused."""
    if fleet.monitoring.shards == 1:
        return None
    _refuse_gaps(fleet)
    return _at_service(client, fleet.source.service) if fleet.source.service else _at_url(fleet.source)
