"""Whether our Grafana answers, and can query its data source.

That question needs Grafana's login, and the API server's proxy strips the Authorization header. So it is asked inside
Grafana's container, which has the password. Credentials that may not exec there can still see a lost plugin.
"""

from __future__ import annotations

import re
from http import HTTPStatus

from ..._base.errors import FleetError
from ..._base.types import Json
from ..._clients.kube import pod_exec
from ..._clients.kube.client import ApiError, Client, selecting
from ..._clients.prometheus import service_proxy
from ..._model.checks.check import Check
from ..._model.kube.causes import Cause, has_cause
from ..._model.kube.objects import is_leaving, is_ours, is_ready
from ..._model.kube.pod_trouble import one_line
from ..._model.names import APP, DATA_SOURCE, MONITORING_NAMESPACE, OURS
from ..._model.status import BAD
from ..._verify.checks.remedies import RUN_VERIFY
from ..._verify.model import Gap
from ..._verify.read.access import IS_A_WRITE, Access
from ..._verify.read.stores import OURS_REMEDY, Stores

HEALTH_URL = f"http://127.0.0.1:3000/api/datasources/uid/{DATA_SOURCE}/health"
# Grafana's usual image is Alpine, which has busybox.
ASK_HEALTH = """
login=$(printf 'admin:%s' "$GF_SECURITY_ADMIN_PASSWORD" | busybox base64 | busybox tr -d '\\n')
exec busybox wget -q -Y off -O - --header "Authorization: Basic $login" "$0"
"""
SECONDS = 40
NO_SUCH_PROGRAM = (126, 127)
REFUSED_STATUS = re.compile(r"HTTP/[0-9.]+ ([0-9]{3})")

NO_TOOLS = Gap("skipped", "its image has no busybox to run the query")
# Each wrong login counts towards a lock-out, so this must not be a status that verify asks about again.
OTHER_PASSWORD = Gap("skipped", "the admin's password is no longer the one that its pod started with")
NO_PLUGIN = Gap(
    "fail",
    "it has lost its Prometheus plugin, so no dashboard shows data",
    "Run the site playbook, which keeps Grafana from updating its plugins.",
)


def _has_lost_plugin(client: Client) -> bool:
    # Grafana serves the files of its loaded plugins with no login.
    try:
        client.send("GET", f"{service_proxy('grafana')}/public/plugins/prometheus/plugin.json", tries=2, timeout=20)
    except ApiError as error:
        return error.status == HTTPStatus.NOT_FOUND
    return False


def _ready_pod(client: Client) -> Json | None:
    pods = client.each(f"/api/v1/namespaces/{MONITORING_NAMESPACE}/pods", selecting({APP: "grafana", **OURS}))
    return next((pod for pod in pods if is_ours(pod) and is_ready(pod) and not is_leaving(pod)), None)


def _fault_in(finished: pod_exec.Finished) -> Gap | None:
    if finished.status == 0:
        return None
    if finished.status in NO_SUCH_PROGRAM:
        return NO_TOOLS
    said = one_line(finished.stderr.decode(errors="replace"))
    refused = REFUSED_STATUS.search(said)
    if refused and int(refused[1]) == HTTPStatus.UNAUTHORIZED:
        return OTHER_PASSWORD
    remedy = "Read Grafana's log, and look at DNS and network policies between it and Prometheus."
    return Gap("fail", f"its data source is not healthy ({said})", remedy)


def _ask_health(client: Client, access: Access) -> Gap | None:
    try:
        pod = _ready_pod(client)
        if not pod:
            return Gap("unknown", "none of its pods is ready", RUN_VERIFY)
        command = ["sh", "-c", ASK_HEALTH, HEALTH_URL]
        return _fault_in(pod_exec.read(client, pod, command, seconds=SECONDS, container="grafana"))
    except FleetError as error:
        if has_cause(error, Cause.NO_PROGRAM):
            return NO_TOOLS
        permission = f"use pods/exec in {MONITORING_NAMESPACE}"
        refusal = access.refusal(error, permission, "Grafana's data source was not checked", IS_A_WRITE)
        return refusal or Gap("unknown", f"its data source could not be checked: {error}", RUN_VERIFY)


def _of_data_source(client: Client, access: Access) -> Check:
    """A pass only where Grafana has queried Prometheus."""
    fault = _ask_health(client, access)
    if not fault:
        return Check("monitoring.grafana", "pass", "Grafana answers, and its data source is healthy")
    if _has_lost_plugin(client):
        fault = NO_PLUGIN
    if fault.status == "skipped":
        message = f"Grafana answers, and its data source was not checked: {fault.reason}"
        return Check("monitoring.grafana", "skipped", message)
    return Check("monitoring.grafana", fault.status, f"Grafana answers, but {fault.reason}", fault.remedy)


def _ask(stores: Stores) -> Check:
    if not stores.bundled:
        return Check("monitoring.grafana", "skipped", "the collection runs no Grafana here")
    try:
        stores.client.send("GET", f"{service_proxy('grafana')}/api/health", tries=2, timeout=20)
    except FleetError as error:
        gap = stores.unanswered(error, "Grafana", OURS_REMEDY)
        return Check("monitoring.grafana", gap.status, gap.reason, gap.remedy)
    if stores.bundled_prometheus_fails:
        message = "Grafana answers, and has no Prometheus to query"
        return Check("monitoring.grafana", "unknown", message, behind="monitoring.prometheus")
    return _of_data_source(stores.client, stores.access)


class Grafana:
    """Our Grafana during one run. It is asked again only while something is wrong."""

    def __init__(self, stores: Stores) -> None:
        self.stores = stores
        self.latest: Check | None = None

    def check(self) -> Check:
        if not self.latest or self.latest.status in BAD:
            self.latest = _ask(self.stores)
        return self.latest
