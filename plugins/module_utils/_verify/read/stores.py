"""Finding the fleet's Prometheus, and reading each node's series from it."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace

from ..._base.errors import FleetError
from ..._clients.kube.client import ApiError, Client
from ..._clients.prometheus import Prometheus
from ..._description.description import Fleet
from ..._model.checks.check import Check
from ..._model.metrics import amd
from ..._model.metrics.scrape import DeviceKey, Series
from ..._model.names import MONITORING_NAMESPACE
from ..._plan import azure_monitor, prometheus_source, shard_store
from ..model import Evidence, Gap, Stored
from . import amd_devices
from .access import AUDITOR_HAS_IT, Access

OURS_REMEDY = f"Look at its pod in {MONITORING_NAMESPACE}, or run the site playbook."
NONE_FOUND = Gap("skipped", "no Prometheus was found", "Set gpufleet_prometheus_url.")
NO_WORKSPACE = Gap("skipped", prometheus_source.NO_WORKSPACE, prometheus_source.NAME_WORKSPACE)
WORKSPACE_REMEDY = "Check the address, the Azure sign-in and its role: see docs/managed-stores.md."


Devices = dict[DeviceKey, Series]


def _places(evidence: Evidence) -> list[str]:
    """The names and addresses under which a series may come from this node."""
    places = {evidence.name}
    places.update(entry["address"] for entry in evidence.node["status"].get("addresses", []))
    for pod in evidence.exporters:
        places.update(filter(None, (pod["metadata"]["name"], pod["status"].get("podIP"))))
    return sorted(places)


def _witnesses(stored: Sequence[str], nodes: list[Evidence]) -> list[str]:
    """Of the metrics that show which devices exist, and that Prometheus has, those to read."""
    # Prometheus may keep other metrics than the exporter's first.
    exporters_first = {entry.scrape.witness for entry in nodes if not isinstance(entry.scrape, Gap)}
    # Each exporter has one prefix or none, and a fleet may have both.
    of_amd = [name for name in stored if name in amd.WITNESSES]
    always = {*stored[:1], *amd.WITNESSES[:2], *of_amd[:1]}
    return [name for name in stored if name in exporters_first or name in always or "temp" in name.lower()]


class SeriesIndex:
    """The devices that Prometheus has, by their card's UUID in lower case, and by where they were scraped."""

    def __init__(self) -> None:
        self.by_uuid: dict[str, Devices] = defaultdict(dict)
        self.by_place: dict[str, Devices] = defaultdict(dict)

    def add(self, devices: Devices) -> None:
        for key, series in devices.items():
            self.by_uuid[key[0].lower()][key] = series
            for place in series.places:
                self.by_place[place][key] = series

    def of_node(self, evidence: Evidence) -> Devices:
        if isinstance(evidence.scrape, Gap) or not evidence.scrape.devices:
            return {key: series for place in _places(evidence) for key, series in self.by_place[place].items()}
        cards = dict.fromkeys(shown.amd_card or uuid for (uuid, __), shown in evidence.scrape.devices.items())
        return {(card, key[1]): series for card in cards for key, series in self.by_uuid[card.lower()].items()}


def _stored(evidence: Evidence, devices: Devices, frozen: Container[str], errors: dict[str, str]) -> Stored:
    if not devices:
        error = next((errors[place] for place in _places(evidence) if place in errors), None)
        return Stored({}, scrape_error=error)
    return Stored(amd_devices.aligned(evidence, devices), frozen=all(uuid.lower() in frozen for uuid, __ in devices))


def _scraped_by(servers: list[Prometheus]) -> dict[str, set[str]]:
    """The instances of each job. Nothing is known while a server does not answer."""
    instances = defaultdict(set)
    try:
        for target in (target for server in servers for target in server.targets()):
            instances[target["labels"]["job"]].add(target["labels"]["instance"])
    except FleetError:
        return {}
    return instances


def current_devices(prometheus: Prometheus, ours: list[Prometheus], witness: str) -> Devices:
    """A target that goes while our Prometheus restarts is never marked as ended, and shows for five more minutes."""
    devices = prometheus.devices(witness)
    if ours and any(len(series.targets) > 1 for series in devices.values()):
        return prometheus.devices(witness, _scraped_by(ours))
    return devices


def _with_series(prometheus: Prometheus, ours: list[Prometheus], nodes: list[Evidence]) -> list[Evidence]:
    index = SeriesIndex()
    # Reversed, so that the first metric wins.
    for witness in reversed(_witnesses(prometheus.witnesses(), nodes)):
        index.add(current_devices(prometheus, ours, witness))
    frozen = prometheus.frozen_gpus()
    devices = {entry.name: index.of_node(entry) for entry in nodes}
    errors: dict[str, str] = {}
    if not all(devices.values()):
        for scraper in ours if len(ours) > 1 else [prometheus]:
            # Not every store that answers PromQL has targets.
            with contextlib.suppress(FleetError):
                errors |= scraper.scrape_errors()
    return [replace(entry, stored=_stored(entry, devices[entry.name], frozen, errors)) for entry in nodes]


def _without_series(nodes: list[Evidence], gap: Gap) -> tuple[list[Evidence], Check]:
    check = Check("monitoring.prometheus", gap.status, gap.reason, gap.remedy)
    return [replace(entry, stored=gap) for entry in nodes], check


class Stores:
    """Where the fleet's metrics are stored. `bundled` is whether we run a Prometheus and a Grafana."""

    def __init__(self, client: Client, fleet: Fleet, access: Access) -> None:
        self.client = client
        self.fleet = fleet
        self.access = access
        self.bundled = prometheus_source.is_bundled(client, fleet)
        self.servers = prometheus_source.bundled_servers(client, fleet) if self.bundled else []
        self.prometheus: Prometheus | None = None
        # Why there is no Prometheus, if there is none.
        self.gap = NONE_FOUND
        self.bundled_prometheus_fails = False
        try:
            self.prometheus = prometheus_source.locate(client, fleet, self.bundled)
            if not self.prometheus and azure_monitor.is_installed(client):
                self.gap = NO_WORKSPACE
        except prometheus_source.OnlyShards as error:
            # An audit knows of no store. A description with none is at odds with the cluster.
            self.gap = Gap("unknown" if fleet.pools else "skipped", error.cause, shard_store.NAME_IT)
        except ApiError as error:
            refusal = access.refusal(error, "list services", "no Prometheus was looked for", AUDITOR_HAS_IT)
            self.gap = refusal or Gap("unknown", str(error))

    @property
    def shards(self) -> list[Prometheus]:
        """The servers behind the store, which scrape and evaluate the rules. Empty without sharding."""
        return self.servers if len(self.servers) > 1 else []

    def unanswered(self, error: FleetError, name: str, remedy: str) -> Gap:
        """The gap for a request to Prometheus or Grafana that failed."""
        refusal = self.access.refusal(
            error, "get services/proxy", "Prometheus and Grafana were not read", AUDITOR_HAS_IT
        )
        return refusal or Gap("fail", f"{name} does not answer: {error}", remedy)

    def add_series(self, nodes: list[Evidence]) -> tuple[list[Evidence], Check]:
        """The nodes with what Prometheus holds of them, and the check of whether it answers."""
        self.bundled_prometheus_fails = False
        if not self.prometheus:
            unread, check = _without_series(nodes, self.gap)
            # A skipped check would not be seen, and site has just installed no Prometheus.
            is_due = self.gap == NO_WORKSPACE and self.fleet.pools
            return unread, replace(check, status="warn") if is_due else check
        try:
            with_series = _with_series(self.prometheus, self.servers, nodes)
        except FleetError as error:
            is_bundled = self.bundled and not (self.fleet.source.url or self.fleet.source.service)
            remedy = OURS_REMEDY if is_bundled else "Repair it, or set gpufleet_prometheus_url."
            if self.fleet.source.workspace:
                remedy = WORKSPACE_REMEDY
            gap = self.unanswered(error, f"Prometheus at {self.prometheus.title}", remedy)
            self.bundled_prometheus_fails = is_bundled and gap.status == "fail"
            return _without_series(nodes, gap)
        return with_series, Check("monitoring.prometheus", "pass", f"Prometheus answers, at {self.prometheus.title}")
