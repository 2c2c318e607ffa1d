"""The checks monitoring.pace, monitoring.memory and monitoring.disk, of each shard. They only read, and only warn."""

from __future__ import annotations

import contextlib
import re
import time
from collections import defaultdict

from ..._base import values
from ..._base.errors import FleetError
from ..._base.types import Json
from ..._clients.kube.client import ApiError, Client, selecting
from ..._clients.prometheus import Prometheus
from ..._model.checks.check import Check
from ..._model.checks.registry import CheckId
from ..._model.kube.objects import is_leaving, labels_of, name_of
from ..._model.names import APP, MONITORING_NAMESPACE, OURS
from ..._model.shards import server_name
from ..._verify.read.stores import Stores
from . import capacity
from .capacity import Finding, Vitals

PASSES: dict[CheckId, str] = {
    "monitoring.pace": "Prometheus keeps up with the rules",
    "monitoring.memory": "Prometheus has memory to spare",
    "monitoring.disk": "Prometheus has room for its retention",
}
REQUEST = {"tries": 2, "timeout": 20}


def _vitals(client: Client, server: Prometheus) -> Vitals:
    return capacity.read(client.send("GET", f"{server.address}/metrics", **REQUEST).decode(errors="replace"))


def _interval(client: Client, server: Prometheus) -> int:
    """The first in its configuration is the global one."""
    config = client.request("GET", f"{server.address}/api/v1/status/config", **REQUEST)["data"]["yaml"]
    return values.seconds(re.findall(r"scrape_interval: (\S+)", config)[0], "Prometheus's scrape_interval")


def _our_objects(client: Client, plural: str) -> list[Json]:
    with contextlib.suppress(ApiError):
        found = client.each(f"/api/v1/namespaces/{MONITORING_NAMESPACE}/{plural}", selecting(OURS))
        return [item for item in found if not is_leaving(item)]
    return []


def _memory_limit(pod: Json) -> str | None:
    containers = (container for container in pod["spec"]["containers"] if container["name"] == "prometheus")
    return next((container["resources"].get("limits", {}).get("memory") for container in containers), None)


class _Judgement:
    """The findings of all shards, and why a check could not be made of one."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.pods = {labels_of(pod).get(APP): pod for pod in _our_objects(client, "pods")}
        self.claims = {name_of(claim): claim for claim in _our_objects(client, "persistentvolumeclaims")}
        self.warnings: dict[CheckId, list[Check]] = defaultdict(list)
        self.gaps: dict[CheckId, str] = {}

    def _note(self, check_id: CheckId, server: Prometheus, findings: list[Finding]) -> None:
        self.warnings[check_id] += [_warning(check_id, server, finding) for finding in findings[:1]]

    def add(self, name: str, server: Prometheus) -> None:
        pod = self.pods.get(name)
        kills = list(capacity.of_kills(pod, time.time())) if pod else []
        try:
            vitals, interval = _vitals(self.client, server), _interval(self.client, server)
        except (FleetError, ValueError, LookupError):
            self.gaps |= dict.fromkeys(PASSES, f"{server.title} was not read")
            self._note("monitoring.memory", server, kills)
            return
        if not vitals.groups:
            self.gaps["monitoring.pace"] = f"{server.title} evaluates none of the collection's rules"
        self._note("monitoring.pace", server, list(capacity.of_pace(vitals, is_ours=True)))
        limit = _memory_limit(pod) if pod else None
        if not limit:
            self.gaps["monitoring.memory"] = f"{server.title} has no pod with a memory limit"
        self._note("monitoring.memory", server, [*kills, *(capacity.of_memory(vitals, limit) if limit else [])])
        volume = self.claims.get(name, {}).get("status", {}).get("capacity", {}).get("storage")
        self._note("monitoring.disk", server, list(capacity.of_disk(vitals, interval, volume)))

    def checks(self, check_id: CheckId) -> list[Check]:
        if self.warnings[check_id]:
            return self.warnings[check_id]
        if check_id in self.gaps:
            return [Check(check_id, "skipped", self.gaps[check_id])]
        return [Check(check_id, "pass", PASSES[check_id])]


def _warning(check_id: CheckId, server: Prometheus, finding: Finding) -> Check:
    return Check(check_id, "warn", f"{server.title} {finding.message}", finding.remedy)


def _of_anothers(client: Client, server: Prometheus) -> list[Check]:
    """Only the pace, since the rules are ours. A store that evaluates none has nothing to say."""
    try:
        vitals = _vitals(client, server)
    except (FleetError, ValueError):
        return []
    if finding := next(capacity.of_pace(vitals, is_ours=False), None):
        return [_warning("monitoring.pace", server, finding)]
    return [Check("monitoring.pace", "pass", PASSES["monitoring.pace"])] if vitals.groups else []


def of_servers(stores: Stores) -> list[Check]:
    """They belong to no pool, so a run that is limited leaves them out."""
    if not stores.fleet.scope.is_whole_fleet:
        return []
    if not stores.servers:
        other = stores.prometheus
        return _of_anothers(other.client, other) if other and other.client else []
    judgement = _Judgement(stores.client)
    for shard, server in enumerate(stores.servers):
        judgement.add(server_name(shard), server)
    return [check for check_id in PASSES for check in judgement.checks(check_id)]
