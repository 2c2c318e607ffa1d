"""The checks that a node must pass before it is given back."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime

from .._common import POOL, FleetError, attempts
from .._fleet import survey
from .._fleet.description import Fleet
from .._fleet.pools import Pool
from .._kube.client import Client
from .._kube.objects import is_ready, labels_of
from .._verify import causes, judge, monitoring_checks, node_checks, verdict
from .._verify.access import Access
from .._verify.evidence import Reader
from .._verify.model import BAD, Check, Evidence
from . import gpu_clients


def _checks(evidence: Evidence, parts: set[str]) -> Iterator[Check]:
    if not is_ready(evidence.node):
        yield node_checks.readiness(evidence)
        return
    yield from judge.machine(evidence)
    # During a first run of site, the plugin and the exporter are not installed yet.
    if "plugin" in parts:
        yield node_checks.allocatable(evidence)
    if "exporter" in parts:
        yield monitoring_checks.exporter(evidence)


def await_health(client: Client, fleet: Fleet, name: str, seconds: float) -> Evidence:
    stored = survey.read_fleet_record(client, fleet)
    node = client.node(name)
    pool_name = labels_of(node).get(POOL, "")
    pool = next((pool for pool in fleet.pools if pool.name == pool_name), Pool(pool_name, {}))
    reader = Reader(client, fleet, stored, Access())
    parts = gpu_clients.expected_on(client, node)
    for __ in attempts(seconds):
        read = reader.nodes({name: pool})
        if not read:
            raise FleetError(f"{name} has left the cluster.")
        checks = causes.collapse(list(_checks(read[0], parts)))
        waived = verdict.apply_waivers(checks, fleet.verification.waivers, datetime.now(UTC).date())
        problems = sorted((check for check in waived if check.status in BAD), key=lambda check: bool(check.behind))
        if not problems:
            return read[0]
    raise FleetError(f"{name} does not pass {problems[0].id} after {seconds:.0f} s: {problems[0].message}. {problems[0].remedy or ''}".strip())
