"""Finding and reading the fleet's Prometheus, and asking Grafana."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from dataclasses import replace

from .._common import MONITORING_NAMESPACE, FleetError
from .._fleet import plan
from .._fleet.description import Fleet
from .._kube.client import ApiError, Client
from .._metrics import prometheus
from .._metrics.prometheus import Prometheus, service_proxy
from .._metrics.scrape import DeviceKey, Series
from .access import Access
from .model import Check, Evidence, Gap, Stored

OURS_REMEDY = f"Look at its pod in {MONITORING_NAMESPACE}, or run the site playbook."
NONE_FOUND = Gap("skipped", "no Prometheus was found", "Set gpufleet_prometheus_url.")


def _places(evidence: Evidence) -> set[str]:
    """The names and addresses under which a series may come from this node."""
    exporters = (name for pod in evidence.exporters for name in (pod["metadata"]["name"], pod["status"].get("podIP")))
    return {evidence.name, *filter(None, exporters), *(entry["address"] for entry in evidence.node["status"].get("addresses", []))}


class Stores:
    def __init__(self, client: Client, fleet: Fleet, access: Access) -> None:
        self.client, self.fleet, self.access = client, fleet, access
        self.bundled = False
        # Credentials that may not look for ours can still find it as they would find anyone's.
        with contextlib.suppress(ApiError):
            self.bundled = plan.stack_of(client, fleet) == "bundled" and bool(fleet.pools or client.get(plan.OUR_PROMETHEUS))
        self.prometheus: Prometheus | None = None
        self.gap = NONE_FOUND
        if fleet.prometheus_url:
            self.prometheus = Prometheus(client, fleet.prometheus_url, "gpufleet_prometheus_url")
        elif self.bundled:
            self.prometheus = Prometheus(client, service_proxy("prometheus"), f"{MONITORING_NAMESPACE}/prometheus")
        else:
            self._discover()

    def _discover(self) -> None:
        """A cluster may have several. The one that has GPU series is the one to judge."""
        try:
            found = prometheus.candidates(self.client)
        except ApiError as error:
            self.gap = self.access.refusal(error, "list services", "no Prometheus was looked for") or Gap("unknown", str(error))
            return
        for candidate in found:
            with contextlib.suppress(FleetError):
                if candidate.witnesses():
                    found = [candidate]
                    break
        self.prometheus = next(iter(found), None)

    def _gap(self, error: FleetError, name: str, remedy: str) -> Gap:
        return self.access.refusal(error, "get services/proxy", "Prometheus and Grafana were not read") or Gap(
            "fail", f"{name} does not answer: {error}", remedy
        )

    def _read(self, source: Prometheus, fleet: list[Evidence]) -> list[Evidence]:
        stored = source.witnesses()
        # Prometheus may keep other metrics than the exporter's first.
        chosen = {entry.name: entry.scrape.witness for entry in fleet if not isinstance(entry.scrape, Gap) and entry.scrape.witness in stored}
        by_uuid: dict[str, dict[DeviceKey, Series]] = defaultdict(dict)
        by_place: dict[str, dict[DeviceKey, Series]] = defaultdict(dict)
        for witness in reversed([name for name in stored if name in chosen.values() or "temp" in name.lower() or name == stored[0]]):
            for key, series in source.devices(witness).items():
                by_uuid[key[0]][key] = series
                for place in series.places:
                    by_place[place][key] = series
        frozen = source.frozen_gpus()

        def own(entry: Evidence) -> dict[DeviceKey, Series]:
            if isinstance(entry.scrape, Gap) or not entry.scrape.devices:
                return {key: series for place in sorted(_places(entry)) for key, series in by_place[place].items()}
            return {key: series for uuid, _ in entry.scrape.devices for key, series in by_uuid[uuid].items()}

        devices = {entry.name: own(entry) for entry in fleet}
        errors: dict[str, str] = {}
        if not all(devices.values()):
            # Not every store that answers PromQL has targets.
            with contextlib.suppress(FleetError):
                errors = source.scrape_errors()

        def stored_of(entry: Evidence) -> Stored:
            series = devices[entry.name]
            error = next((errors[place] for place in sorted(_places(entry)) if place in errors), None)
            return Stored(series, None if series else error, bool(series) and all(uuid in frozen for uuid, _ in series))

        return [replace(entry, stored=stored_of(entry)) for entry in fleet]

    def add_series(self, fleet: list[Evidence]) -> tuple[list[Evidence], Check]:
        gap = self.gap
        if self.prometheus:
            try:
                return self._read(self.prometheus, fleet), Check("monitoring.prometheus", "pass", f"Prometheus answers, at {self.prometheus.title}")
            except FleetError as error:
                ours = self.bundled and not self.fleet.prometheus_url
                gap = self._gap(error, f"Prometheus at {self.prometheus.title}", OURS_REMEDY if ours else "Repair it, or set gpufleet_prometheus_url.")
        return [replace(entry, stored=gap) for entry in fleet], Check("monitoring.prometheus", gap.status, gap.reason, gap.remedy)

    def grafana(self) -> Check:
        if not self.bundled:
            return Check("monitoring.grafana", "skipped", "the collection runs no Grafana here")
        try:
            self.client.send("GET", f"{service_proxy('grafana')}/api/health", tries=2, timeout=20)
        except FleetError as error:
            gap = self._gap(error, "Grafana", OURS_REMEDY)
            return Check("monitoring.grafana", gap.status, gap.reason, gap.remedy)
        return Check("monitoring.grafana", "pass", "Grafana answers")
