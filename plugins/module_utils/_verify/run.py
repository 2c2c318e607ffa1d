"""One verification: read, judge, and read again where the metrics may only be late."""

from __future__ import annotations

import signal
import time
from collections.abc import Iterator

from .._common import POOL, Json
from .._fleet import survey
from .._fleet.description import Fleet
from .._fleet.pools import Pool
from .._fleet.survey import Survey
from .._kube.client import NODES, Client
from .._kube.objects import GPU_PREFIXES, is_ready, labels_of, name_of
from . import judge, report
from .evidence import Reader
from .model import Check, Findings
from .probe import Probes

# Metrics and a node's status trail a change. The rest is as true now as later.
LAGGING = ("attribution.", "monitoring.", "plugin.allocatable")
POOL_LABELS = (POOL, "kubernetes.azure.com/agentpool", "cloud.google.com/gke-nodepool", "eks.amazonaws.com/nodegroup")


def _found_pools(nodes: list[Json]) -> dict[str, Pool]:
    """By node, for a run with no description."""
    pools = {}
    for node in nodes:
        labels = labels_of(node)
        if (
            POOL in labels
            or labels.get("nvidia.com/gpu.present") == "true"
            or any(name.startswith(GPU_PREFIXES[:2]) for name in node["status"].get("capacity", {}))
        ):
            pools[name_of(node)] = Pool(next((labels[key] for key in POOL_LABELS if key in labels), "gpu-nodes"), {})
    return pools


def pools_in_reach(found: Survey) -> dict[str, Pool]:
    fleet = found.fleet
    found.check_claims()
    pools = {name_of(node): pool for pool in fleet.pools for node in found.members(pool)} if fleet.pools else _found_pools(found.nodes)
    fleet.check_only_pools([pool.name for pool in fleet.pools or pools.values()])
    pools = {name: pool for name, pool in pools.items() if pool.name in (fleet.only_pools or [pool.name])}
    fleet.check_only_nodes(list(pools))
    return {name: pool for name, pool in pools.items() if name in (fleet.only_nodes or [name])}


def _pool_checks(found: Survey, pools: dict[str, Pool]) -> Iterator[Check]:
    for pool in found.fleet.pools:
        if not found.members(pool) and pool.name in (found.fleet.only_pools or [pool.name]):
            yield Check("node.pool", "fail", survey.no_match(pool, found.nodes), "Correct the selector, or label the nodes.", pool.name)
    for name in found.departed_pools() if found.fleet.pools and not found.fleet.only_pools else ():
        yield Check("node.pool", "warn", "the pool has left the description, and was not verified", f"Run teardown with gpufleet_only_pools={name}.", name)
    if not pools and not found.fleet.pools:
        yield Check("node.pool", "unknown", "the cluster shows no GPU node, so nothing was verified", "Check the context, or describe the pools.")


def _may_be_late(checks: list[Check]) -> bool:
    return any(check.status in ("fail", "unknown") and check.id.startswith(LAGGING) for check in checks)


def _settle(reader: Reader, probes: Probes, pools: dict[str, Pool]) -> tuple[list[Check], dict[str, Findings]]:
    deadline = time.monotonic() + reader.fleet.verification.settle
    results: dict[str, Findings] = {}
    while True:
        evidence, prometheus = reader.with_prometheus(reader.nodes(pools))
        shared = [prometheus, reader.grafana()]
        probes.start_where_needed(evidence)
        pools = {}
        for entry in evidence:
            findings = results[entry.name] = judge.node(entry)
            probe = probes.by_node.get(entry.name)
            if probe:
                findings.checks.append(probes.check(entry, findings))
            if is_ready(entry.node) and _may_be_late(findings.checks) and time.monotonic() < (probe.deadline if probe and probe.deadline else deadline):
                pools[entry.name] = entry.pool
        if not pools and not (_may_be_late(shared) and time.monotonic() < deadline):
            return shared, results
        time.sleep(2)


def verify(client: Client, fleet: Fleet, check_mode: bool) -> Json:
    found = Survey(fleet, survey.read_fleet_record(client, fleet), list(client.each(NODES)), [])
    pools = pools_in_reach(found)
    reader = Reader(client, fleet, found.record)
    # A cancelled job still removes its probes.
    signal.signal(signal.SIGTERM, lambda number, _: signal.default_int_handler(number, None))
    with Probes(reader, "none" if check_mode else fleet.verification.probe) as probes:
        shared, results = _settle(reader, probes, pools)
    checks = [*_pool_checks(found, pools), *(check for findings in results.values() for check in findings.checks), *shared]
    document = report.build(fleet.name or found.record.get("name"), Findings(checks, [row for findings in results.values() for row in findings.devices]))
    path = report.save(document, fleet.report_dir)
    return {
        "summary": report.summary(document, path),
        "table": report.table(document),
        "verdict": f"{report.verdict(document)} Report: {path}",
        "acceptable": document["status"] not in fleet.verification.fail_on,
    }
