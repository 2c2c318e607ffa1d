"""Whether Prometheus evaluates our recording rules and alerts."""

from __future__ import annotations

import contextlib
import time
from datetime import datetime

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.types import Json
from ..._clients.kube.client import ApiError, Client, selecting
from ..._clients.prometheus import Prometheus
from ..._model.checks.check import Check
from ..._model.kube.objects import is_ours
from ..._model.names import MONITORING_NAMESPACE, OURS
from ..._model.status import Status
from ..._plan import operator_limits
from ..._verify.checks.remedies import RUN_VERIFY
from ..._verify.read.stores import OURS_REMEDY, Stores
from . import azure_monitor

# New rules pass through the operator, the kubelet and a reload.
LOADING_SECONDS = 240
NOT_SELECTED = (
    "Compare the PrometheusRule gpufleet with the ruleSelector and ruleNamespaceSelector of your Prometheus,"
    " or run the site playbook."
)


def _rule_objects(client: Client) -> list[Json]:
    try:
        found = client.all_of("monitoring.coreos.com/v1", "PrometheusRule", labels=selecting(OURS))
        return list(filter(is_ours, found))
    except ApiError:
        return []


def _has_bundled_rules(client: Client) -> bool:
    try:
        config = client.get(f"/api/v1/namespaces/{MONITORING_NAMESPACE}/configmaps/prometheus") or {}
    except ApiError:
        return False
    return "rules.yml" in config.get("data", {})


def _seconds_to_load(stores: Stores) -> float:
    objects = _rule_objects(stores.client)
    if not objects or stores.fleet.verification.settle is not None:
        return 0
    newest = max(datetime.fromisoformat(item["metadata"]["creationTimestamp"]).timestamp() for item in objects)
    return min(newest + LOADING_SECONDS - time.time(), LOADING_SECONDS)


def _rule_errors(prometheus: Prometheus) -> list[str]:
    # Not every store that answers PromQL lists rules.
    with contextlib.suppress(FleetError):
        return prometheus.rule_errors()
    return []


def _not_loaded(stores: Stores) -> Check:
    """A failure where we delivered the rules. Otherwise they are the user's to add."""
    message = "Prometheus has none of the collection's rules, so no alert would fire"
    if _rule_objects(stores.client):
        return Check("monitoring.rules", "fail", message, NOT_SELECTED)
    if stores.bundled and _has_bundled_rules(stores.client):
        return Check("monitoring.rules", "fail", message, OURS_REMEDY)
    status: Status = "warn" if stores.fleet.pools else "skipped"
    remedy = "Run the site playbook, and give your Prometheus the rules.yml that it writes."
    if stores.fleet.source.workspace:
        remedy = f"Deploy the rules that the site playbook writes: {azure_monitor.how_to_deploy(stores.fleet)}"
    return Check("monitoring.rules", status, message, remedy)


def of_rules(stores: Stores, answers: bool) -> Check:
    """The check monitoring.rules. `answers` is whether Prometheus has just been read."""
    prometheus = stores.prometheus
    if not prometheus or not answers:
        return Check("monitoring.rules", "skipped", "Prometheus was not read")
    try:
        loaded = any(
            prometheus.has_our_rules()
            for __ in attempts(_seconds_to_load(stores), 5, waiting_for="Prometheus to load the rules")
        )
        confined_to = prometheus.namespace_of_rules()
    except FleetError as error:
        return Check("monitoring.rules", "unknown", f"Prometheus does not answer: {error}", RUN_VERIFY)
    if errors := [error for server in stores.shards or [prometheus] for error in _rule_errors(server)]:
        message = f"{len(errors)} of the rules fail, such as {errors[0][:300]}"
        return Check("monitoring.rules", "fail", message, "Check the labels of the series that the error names.")
    if confined_to:
        message = (
            f"Prometheus confines the rules to the namespace {confined_to},"
            " so the series and alerts of pods are wrong or absent"
        )
        return Check("monitoring.rules", "warn", message, operator_limits.how_to_exclude(confined_to))
    if not loaded:
        return _not_loaded(stores)
    if stores.fleet.source.workspace:
        return Check("monitoring.rules", "pass", "the workspace has the rules' series. Azure lists no rule's errors")
    return Check("monitoring.rules", "pass", "Prometheus evaluates the recording rules and the alerts")
