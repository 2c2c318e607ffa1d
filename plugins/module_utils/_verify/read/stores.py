"""Finding and reading the fleet's Prometheus, and asking Grafana."""

from __future__ import annotations

import contextlib
import time
from collections import defaultdict
from dataclasses import replace
from datetime import datetime

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.types import Json
from ..._clients.kube.client import ApiError, Client, selecting
from ..._clients.prometheus import Prometheus, service_proxy
from ..._description.description import Fleet
from ..._model.kube.objects import is_ours
from ..._model.metrics import amd
from ..._model.metrics.scrape import DeviceKey, Series
from ..._model.names import MONITORING_NAMESPACE, OURS
from ..._plan import operator_limits, prometheus_source
from ..model import BAD, Check, Evidence, Gap, Stored
from . import amd_devices, grafana
from .access import Access

OURS_REMEDY = f"Look at its pod in {MONITORING_NAMESPACE}, or run the site playbook."
LOADING = 240
NONE_FOUND = Gap("skipped", "no Prometheus was found", "Set gpufleet_prometheus_url.")


def _places(evidence: Evidence) -> set[str]:
    """The names and addresses under which a series may come from this node."""
    exporters = (name for pod in evidence.exporters for name in (pod["metadata"]["name"], pod["status"].get("podIP")))
    return {
        evidence.name,
        *filter(None, exporters),
        *(entry["address"] for entry in evidence.node["status"].get("addresses", [])),
    }


class Stores:
    def __init__(self, client: Client, fleet: Fleet, access: Access) -> None:
        self.client, self.fleet, self.access = client, fleet, access
        self.bundled = prometheus_source.is_bundled(client, fleet)
        self.prometheus: Prometheus | None = None
        self.gap = NONE_FOUND
        self.prometheus_fails = False
        self.grafana_verdict: Check | None = None
        try:
            self.prometheus = prometheus_source.locate(client, fleet, self.bundled)
        except ApiError as error:
            self.gap = self.access.refusal(error, "list services", "no Prometheus was looked for") or Gap(
                "unknown", str(error)
            )

    def _gap(self, error: FleetError, name: str, remedy: str) -> Gap:
        return self.access.refusal(error, "get services/proxy", "Prometheus and Grafana were not read") or Gap(
            "fail", f"{name} does not answer: {error}", remedy
        )

    def _read(self, store: Prometheus, fleet: list[Evidence]) -> list[Evidence]:
        stored = store.witnesses()
        # Prometheus may keep other metrics than the exporter's first.
        chosen = {
            entry.name: entry.scrape.witness
            for entry in fleet
            if not isinstance(entry.scrape, Gap) and entry.scrape.witness in stored
        }
        by_uuid: dict[str, dict[DeviceKey, Series]] = defaultdict(dict)
        by_place: dict[str, dict[DeviceKey, Series]] = defaultdict(dict)
        # Each exporter has one prefix or none, and a fleet may have both.
        always = (*stored[:1], *amd.WITNESSES[:2], *[name for name in stored if name in amd.WITNESSES][:1])
        for witness in reversed(
            [name for name in stored if name in chosen.values() or "temp" in name.lower() or name in always]
        ):
            for key, series in store.devices(witness).items():
                by_uuid[key[0]][key] = series
                for place in series.places:
                    by_place[place][key] = series
        frozen = store.frozen_gpus()

        def own(entry: Evidence) -> dict[DeviceKey, Series]:
            if isinstance(entry.scrape, Gap) or not entry.scrape.devices:
                return {key: series for place in sorted(_places(entry)) for key, series in by_place[place].items()}
            return {
                key: series
                for (uuid, __), shown in entry.scrape.devices.items()
                for key, series in by_uuid[shown.amd_card or uuid].items()
            }

        devices = {entry.name: own(entry) for entry in fleet}
        errors: dict[str, str] = {}
        if not all(devices.values()):
            # Not every store that answers PromQL has targets.
            with contextlib.suppress(FleetError):
                errors = store.scrape_errors()

        def stored_of(entry: Evidence) -> Stored:
            series = devices[entry.name]
            error = next((errors[place] for place in sorted(_places(entry)) if place in errors), None)
            return Stored(
                amd_devices.aligned(entry, series),
                None if series else error,
                bool(series) and all(uuid in frozen for uuid, __ in series),
            )

        return [replace(entry, stored=stored_of(entry)) for entry in fleet]

    def add_series(self, fleet: list[Evidence]) -> tuple[list[Evidence], Check]:
        gap = self.gap
        self.prometheus_fails = False
        if self.prometheus:
            try:
                return self._read(self.prometheus, fleet), Check(
                    "monitoring.prometheus", "pass", f"Prometheus answers, at {self.prometheus.title}"
                )
            except FleetError as error:
                ours = self.bundled and not (self.fleet.source.url or self.fleet.source.service)
                gap = self._gap(
                    error,
                    f"Prometheus at {self.prometheus.title}",
                    OURS_REMEDY if ours else "Repair it, or set gpufleet_prometheus_url.",
                )
                self.prometheus_fails = ours and gap.status == "fail"
        return [replace(entry, stored=gap) for entry in fleet], Check(
            "monitoring.prometheus", gap.status, gap.reason, gap.remedy
        )

    def _rule_objects(self) -> list[Json]:
        with contextlib.suppress(ApiError):
            return list(
                filter(
                    is_ours, self.client.all_of("monitoring.coreos.com/v1", "PrometheusRule", labels=selecting(OURS))
                )
            )
        return []

    def _time_to_load(self) -> float:
        """New rules pass through the operator, the kubelet and a reload."""
        made = [
            datetime.fromisoformat(item["metadata"]["creationTimestamp"]).timestamp() for item in self._rule_objects()
        ]
        return min(max(made) + LOADING - time.time(), LOADING) if made and self.fleet.verification.settle is None else 0

    def _delivered(self) -> str | None:
        """What to do if the rules that we gave to a Prometheus are not in force. None where we gave none."""
        with contextlib.suppress(ApiError):
            if self._rule_objects():
                return (
                    "Compare the PrometheusRule gpufleet with the ruleSelector and ruleNamespaceSelector of your"
                    " Prometheus, or run the site playbook."
                )
            if self.bundled and "rules.yml" in (
                self.client.get(f"/api/v1/namespaces/{MONITORING_NAMESPACE}/configmaps/prometheus") or {}
            ).get("data", {}):
                return OURS_REMEDY
        return None

    def rules(self, answers: bool) -> Check:
        if not self.prometheus or not answers:
            return Check("monitoring.rules", "skipped", "Prometheus was not read")
        try:
            loaded = any(self.prometheus.has_our_rules() for __ in attempts(self._time_to_load(), 5))
            confined_to = self.prometheus.namespace_of_rules()
        except FleetError as error:
            return Check("monitoring.rules", "unknown", f"Prometheus does not answer: {error}", "Run verify again.")
        errors = []
        # Not every store that answers PromQL lists rules.
        with contextlib.suppress(FleetError):
            errors = self.prometheus.rule_errors()
        if errors:
            return Check(
                "monitoring.rules",
                "fail",
                f"{len(errors)} of the rules fail, such as {errors[0][:300]}",
                "Look at the labels of the series that it names.",
            )
        if confined_to:
            message = (
                f"Prometheus confines the rules to the namespace {confined_to}, so the series and alerts of pods are"
                " wrong or absent"
            )
            return Check("monitoring.rules", "warn", message, operator_limits.how_to_exclude(confined_to))
        if loaded:
            return Check("monitoring.rules", "pass", "Prometheus evaluates the recording rules and the alerts")
        remedy = self._delivered()
        status = "fail" if remedy else "warn" if self.fleet.pools else "skipped"
        advice = remedy or "Run the site playbook, and give your Prometheus the rules.yml that it writes."
        return Check(
            "monitoring.rules", status, "Prometheus has none of the collection's rules, so no alert would fire", advice
        )

    def grafana(self) -> Check:
        """It is asked again only while something is wrong."""
        if not self.grafana_verdict or self.grafana_verdict.status in BAD:
            self.grafana_verdict = self._ask_grafana()
        return self.grafana_verdict

    def _ask_grafana(self) -> Check:
        if not self.bundled:
            return Check("monitoring.grafana", "skipped", "the collection runs no Grafana here")
        try:
            self.client.send("GET", f"{service_proxy('grafana')}/api/health", tries=2, timeout=20)
        except FleetError as error:
            gap = self._gap(error, "Grafana", OURS_REMEDY)
            return Check("monitoring.grafana", gap.status, gap.reason, gap.remedy)
        if self.prometheus_fails:
            return Check(
                "monitoring.grafana",
                "unknown",
                "Grafana answers, and has no Prometheus to query",
                behind="monitoring.prometheus",
            )
        fault = grafana.data_source_fault(self.client, self.access)
        if not fault:
            return Check("monitoring.grafana", "pass", "Grafana answers, and its data source is healthy")
        if fault.status == "skipped":
            return Check(
                "monitoring.grafana", "skipped", f"Grafana answers, and its data source was not asked: {fault.reason}"
            )
        return Check("monitoring.grafana", fault.status, f"Grafana answers, but {fault.reason}", fault.remedy)
