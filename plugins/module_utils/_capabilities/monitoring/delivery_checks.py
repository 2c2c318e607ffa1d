"""Whether alerts reach anyone: as far as Prometheus knows, and on request by a test alert."""

from __future__ import annotations

import contextlib
import secrets
from datetime import UTC, datetime, timedelta

from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.text import listed
from ..._base.types import Json
from ..._clients.alertmanager import FAILED, TRIED, Alertmanager, Deliveries
from ..._clients.kube.client import Client
from ..._clients.prometheus import Prometheus
from ..._description.description import Fleet
from ..._model.checks.check import Check
from ..._model.names import MONITORING_NAMESPACE
from ..._model.status import Status
from ..._verify.read.access import IS_A_WRITE, Access
from ..._verify.read.stores import OURS_REMEDY, Stores
from . import alertmanager

NOWHERE = (
    "Set gpufleet_monitoring.receivers, or alertmanagers. "
    "If you do not want notifications, set gpufleet_verify_alerts=none."
)
NOT_THEIRS = (
    "Configure an Alertmanager in Prometheus. If another ruler sends the alerts, set gpufleet_verify_alerts=none."
)
READ_LOG = (
    "A receiver's number is its position in gpufleet_monitoring.receivers. "
    f"For the cause, run: kubectl -n {MONITORING_NAMESPACE} logs deployment/alertmanager"
)
# The proxy names the Service as it was asked for.
PERMISSION = f"create services/proxy for alertmanager:http in {MONITORING_NAMESPACE}"
TEST_SECONDS = 30


def _alerts(status: Status, message: str, remedy: str | None = None) -> Check:
    return Check("monitoring.alerts", status, message, remedy)


def _failing(prometheus: Prometheus) -> list[str]:
    """The receivers that have refused every request of the last day, and got at least one."""
    raw, job = prometheus.raw, f'job="{alertmanager.JOB}"'
    tried, failed = (f"sum by (receiver_name) (increase({raw.select(name, job)}[1d]))" for name in (TRIED, FAILED))
    return sorted(row["metric"]["receiver_name"] for row in prometheus.query(f"{failed} >= {tried} > 0"))


def _of_ours(prometheus: Prometheus) -> Check:
    # Prometheus scrapes the address that it sends alerts to.
    is_up = prometheus.raw.select("up", f'job="{alertmanager.JOB}"')
    if not prometheus.query(f"{is_up} == 1"):
        return _alerts("fail", "Prometheus cannot reach the bundled Alertmanager, so no alert is sent", OURS_REMEDY)
    if failing := _failing(prometheus):
        return _alerts("fail", f"{listed(failing)} has accepted none of the last day's notifications", READ_LOG)
    return _alerts("pass", "Prometheus reaches the bundled Alertmanager, and no receiver rejects all notifications")


def _of_destinations(stores: Stores, prometheus: Prometheus) -> Check:
    destinations = prometheus.alertmanagers()
    # An audit has no description, and then only what Prometheus has counts.
    if stores.bundled and (stores.fleet.monitoring.receivers or alertmanager.ADDRESS in destinations):
        return _of_ours(prometheus)
    if destinations:
        return _alerts("pass", f"Prometheus sends its alerts to {listed(destinations)}")
    if stores.bundled and stores.fleet.monitoring.alertmanagers:
        return _alerts("unknown", "Prometheus has found none of the described Alertmanagers", OURS_REMEDY)
    status: Status = "warn" if stores.fleet.pools else "skipped"
    remedy = NOWHERE if stores.bundled else NOT_THEIRS
    return _alerts(status, "Prometheus has no Alertmanager, so alerts reach no one", remedy)


def of_alerts(stores: Stores, answers: bool) -> Check:
    """The check monitoring.alerts. `answers` is whether Prometheus has just been read."""
    if stores.fleet.verification.alerts == "none":
        return _alerts("skipped", "gpufleet_verify_alerts is none")
    if not stores.prometheus or not answers:
        return _alerts("skipped", "Prometheus was not read")
    try:
        # Every shard has the same destinations, and the first scrapes our Alertmanager.
        return _of_destinations(stores, next(iter(stores.shards), stores.prometheus))
    except FleetError as error:
        # Not every store that answers PromQL evaluates alerts.
        return _alerts("skipped", f"the metrics store does not report its Alertmanagers: {error}")


def _test_alert(fleet: Fleet) -> Json:
    """It ends by itself if the run is killed. Its node keeps it out of every other group."""
    now = datetime.now(UTC)
    labels = {"alertname": alertmanager.TEST_ALERT, "severity": "critical", "node": f"test-{secrets.token_hex(3)}"}
    return {
        "labels": {**labels, **({"cluster": fleet.name} if fleet.name else {})},
        "annotations": {
            "summary": "This is a test.",
            "description": "The verify playbook has sent it. No GPU is at fault.",
        },
        "startsAt": now.isoformat(),
        "endsAt": (now + timedelta(seconds=4 * TEST_SECONDS)).isoformat(),
    }


def _await_receivers(server: Alertmanager, before: Deliveries) -> Check:
    for __ in attempts(TEST_SECONDS, waiting_for="the receivers to accept the test alert"):
        now = server.deliveries()
        waiting = sorted(name for name in before.accepted if now.accepted[name] <= before.accepted[name])
        if not waiting:
            return Check("monitoring.delivery", "pass", f"{listed(sorted(before.accepted))} accepted a test alert")
    if refusing := [name for name in waiting if now.refused[name] > before.refused[name]]:
        return Check("monitoring.delivery", "fail", f"the test alert could not be sent to {listed(refusing)}", READ_LOG)
    message = f"{listed(waiting)} has not accepted the test alert after {TEST_SECONDS} s"
    return Check("monitoring.delivery", "fail", message, f"Look for a silence that covers it. {READ_LOG}")


def _send(server: Alertmanager, fleet: Fleet) -> Check:
    before, alert = server.deliveries(), _test_alert(fleet)
    server.post(alert)
    try:
        return _await_receivers(server, before)
    finally:
        # That closes the incident which it has opened.
        with contextlib.suppress(FleetError):
            server.post({**alert, "endsAt": datetime.now(UTC).isoformat()})


def of_test_alert(client: Client, fleet: Fleet, access: Access, check_mode: bool) -> list[Check]:
    """The check monitoring.delivery, if it is asked for."""
    if fleet.verification.alerts != "send":
        return []
    if check_mode:
        return [Check("monitoring.delivery", "skipped", "check mode sends no test alert")]
    try:
        if not client.get(f"/api/v1/namespaces/{MONITORING_NAMESPACE}/services/alertmanager"):
            message = "no test alert was sent, since the collection runs no Alertmanager here"
            return [
                Check("monitoring.delivery", "unknown", message, "Set gpufleet_monitoring.receivers, and run site.")
            ]
        return [_send(Alertmanager(client), fleet)]
    except FleetError as error:
        if access.refusal(error, PERMISSION, "no test alert was sent", IS_A_WRITE):
            return [Check("monitoring.delivery", "unknown", f"these credentials may not {PERMISSION}", IS_A_WRITE)]
        return [Check("monitoring.delivery", "fail", f"the bundled Alertmanager does not answer: {error}", OURS_REMEDY)]
