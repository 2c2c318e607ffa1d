"""One verification: gather the evidence or load it, judge it, and write the reports."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from .._azure.identity import AGENT_POOL
from .._common import POOL, SYSTEM_NAMESPACE, Json
from .._fleet import amd, elastic, survey
from .._fleet.description import Fleet
from .._fleet.pools import KARPENTER_POOL, Pool
from .._fleet.survey import Survey
from .._kube.client import NODES, PODS, ApiError, Client
from .._kube.objects import GPU_PREFIXES, labels_of, name_of
from . import aks_checks, junit, report, saved, tenant_checks, terminal, verdict
from .access import Access
from .evidence import Reader
from .model import Check
from .probe import Probes
from .saved import Case
from .settling import Settling
from .stores import Stores

POOL_LABELS = (POOL, AGENT_POOL, "cloud.google.com/gke-nodepool", "eks.amazonaws.com/nodegroup", KARPENTER_POOL)
GPU_LABELS = {"nvidia.com/gpu.present": "true", "kubernetes.azure.com/accelerator": "nvidia"}


def _shows_gpus(node: Json) -> bool:
    labelled = POOL in labels_of(node) or GPU_LABELS.items() & labels_of(node).items()
    return bool(labelled) or amd.shows_on(node) or any(name.startswith(GPU_PREFIXES) for name in node["status"].get("capacity", {}))


def _found_pool(node: Json) -> Pool:
    vendor = "amd" if amd.shows_on(node) else "nvidia"
    unnamed = "amd-nodes" if vendor == "amd" else "gpu-nodes"
    return Pool(next((labels_of(node)[key] for key in POOL_LABELS if key in labels_of(node)), unnamed), {}, vendor=vendor)


def _found_pools(nodes: list[Json]) -> dict[str, Pool]:
    """By node, for a run with no description."""
    return {name_of(node): _found_pool(node) for node in filter(_shows_gpus, nodes)}


def _in_reach(fleet: Fleet, pools: dict[str, Pool]) -> dict[str, Pool]:
    fleet.check_only_pools([pool.name for pool in (*fleet.pools, *pools.values())])
    pools = {name: pool for name, pool in pools.items() if pool.name in (fleet.only_pools or [pool.name])}
    fleet.check_only_nodes(list(pools))
    return {name: pool for name, pool in pools.items() if name in (fleet.only_nodes or [name])}


def _empty_pool(client: Client, found: Survey, pool: Pool) -> Check:
    no_match = survey.no_match(pool, found.nodes)
    if not pool.is_elastic:
        return Check("node.pool", "fail", no_match, "Correct the selector, or label the nodes.", pool.name)
    known = elastic.node_pools(client)
    if mistake := elastic.mistake(pool, known):
        return Check("node.pool", "fail", mistake, "Correct the selector.", pool.name)
    if elastic.is_confirmed(pool, known):
        return Check("node.pool", "skipped", "its NodePool has no node now, so no GPU was verified", None, pool.name)
    remedy = "If the pool is scaled to zero, verify it when it has a node. Otherwise correct the selector."
    return Check("node.pool", "warn", f"{no_match}, so no GPU was verified", remedy, pool.name)


def _pool_checks(client: Client, found: Survey, azure: aks_checks.Azure, pools: dict[str, Pool]) -> Iterator[Check]:
    for pool in found.fleet.pools:
        if pool.aks:
            yield from aks_checks.of_pool(azure, pool, found.nodes) if found.is_reached(pool) else ()
        elif not found.members(pool) and pool.name in (found.fleet.only_pools or [pool.name]):
            yield _empty_pool(client, found, pool)
    for name in found.departed_pools() if found.fleet.pools and not found.fleet.only_pools else ():
        yield Check("node.pool", "warn", "the pool has left the description, and was not verified", f"Run teardown with gpufleet_only_pools={name}.", name)
    if not pools and not found.fleet.pools:
        yield Check("node.pool", "unknown", "the cluster shows no GPU node, so nothing was verified", "Check the context, or describe the pools.")


def _may_start(client: Client, access: Access) -> bool:
    for path in (NODES, PODS):
        try:
            client.request("GET", path, limit=1)
        except ApiError as error:
            if not access.refusal(error, f"list {path.rpartition('/')[2]}", "nothing was verified"):
                raise
    return not access.missing


def _record(client: Client, fleet: Fleet, access: Access) -> Json:
    try:
        return survey.read_fleet_record(client, fleet)
    except ApiError as error:
        if not access.refusal(error, "get the ConfigMap gpufleet-system/gpufleet", "the fleet's name and MIG layouts were not compared"):
            raise
        return {}


def gather(client: Client, fleet: Fleet, check_mode: bool) -> Case:
    access = Access()
    if not _may_start(client, access):
        return Case(fleet.name, [], access.checks("unknown"))
    azure = aks_checks.read(client, fleet)
    fleet = azure.fleet
    found = Survey(fleet, _record(client, fleet, access), list(client.each(NODES)), [])
    found.check_claims()
    pools = _in_reach(fleet, {name_of(node): pool for pool in fleet.pools for node in found.members(pool)} if fleet.pools else _found_pools(found.nodes))
    stores = Stores(client, fleet, access)
    # A cancelled job still removes its probes.
    signal.signal(signal.SIGTERM, lambda number, __: signal.default_int_handler(number, None))
    probing = "none" if check_mode else fleet.verification.probe
    with Probes(stores, SYSTEM_NAMESPACE if found.record else "default", probing) as probes:
        nodes, observed = Settling(Reader(client, fleet, found.record, access), stores, probes).run(pools)
    # With no metrics at all there is nothing to hold the pods against, and that must not look like health.
    blind = bool(nodes) and bool(access.missing) and all(evidence.exported is None for evidence in nodes)
    observed += [*(check for evidence in nodes for check in aks_checks.image(azure, evidence)), *aks_checks.storage(client, access, nodes)]
    observed += tenant_checks.of_cluster(client, fleet, found.nodes, access, may_probe=probing != "none")
    checks = [*access.checks("unknown" if blind else "skipped"), *_pool_checks(client, found, azure, pools), *observed]
    return Case(fleet.name or found.record.get("name"), nodes, checks)


def _reopen(fleet: Fleet, path: str) -> Case:
    case = saved.load(path)
    names = _in_reach(fleet, {evidence.name: evidence.pool for evidence in case.nodes})
    return replace(case, nodes=[evidence for evidence in case.nodes if evidence.name in names])


def verify(params: Json, fleet: Fleet, check_mode: bool) -> Json:
    settings = fleet.verification
    case = _reopen(fleet, settings.from_evidence) if settings.from_evidence else gather(Client(params), fleet, check_mode)
    now = datetime.now(UTC)
    taken = datetime.fromtimestamp(max(evidence.time for evidence in case.nodes), UTC) if case.nodes else now
    document = report.build(case.fleet, taken, verdict.of_fleet(case, settings.own_checks, settings.waivers, now.date()))
    path = report.save(fleet.report_dir, "verify.json", report.dump(document))
    report.save(fleet.report_dir, "verify.junit.xml", junit.render(document))
    if settings.save_evidence:
        report.save(fleet.report_dir, "evidence.json", saved.dump(case))
    return {
        "summary": report.summary(document, path),
        "table": terminal.table(document),
        "verdict": f"{terminal.verdict(document)} Report: {path}",
        "acceptable": document["status"] not in settings.fail_on,
    }
