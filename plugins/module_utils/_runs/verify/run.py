"""One verification: gather the evidence or load it, judge it, and write the reports."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._capabilities.aks import checks as aks_checks
from ..._capabilities.tenancy import checks as tenant_checks
from ..._clients.kube.client import NODES, PODS, UNFINISHED, ApiError, Client, selecting
from ..._description.description import Fleet
from ..._description.pools import Pool
from ..._model.kube.objects import is_ours, name_of
from ..._model.names import OURS, SYSTEM_NAMESPACE
from ..._model.work import is_held
from ..._plan import elastic, survey
from ..._plan.survey import Survey
from ..._verify import saved
from ..._verify.checks import verdict
from ..._verify.model import Case, Check
from ..._verify.probes.probe import Probes
from ..._verify.read import gpu_nodes
from ..._verify.read.access import Access
from ..._verify.read.evidence import Reader
from ..._verify.read.gpu_nodes import GpuNode
from ..._verify.read.stores import Stores
from ..._verify.report import junit, report, terminal
from ..._verify.settling import Settling


def _in_scope(fleet: Fleet, pool_of: dict[str, str | None]) -> set[str]:
    """The nodes that the run's limits leave. `pool_of` is by node, and has None for a GPU node that is in no pool."""
    scope = fleet.scope
    scope.check_pools({*(pool.name for pool in fleet.pools), *filter(None, pool_of.values())})
    scope.check_nodes([name for name, pool in pool_of.items() if scope.has_pool(pool)])
    return {name for name, pool in pool_of.items() if scope.has_node(name, pool)}


def _select(client: Client, found: Survey) -> tuple[dict[str, Pool], list[GpuNode]]:
    """The pool of each node to verify, and the GPU nodes that the description leaves out."""
    fleet = found.fleet
    our_pods = list(
        filter(is_ours, client.each(f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/pods", selecting(OURS), UNFINISHED))
    )
    with_gpus = gpu_nodes.find(found.nodes, our_pods, found.record)
    pools = {name_of(node): pool for pool in fleet.pools for node in found.members(pool)}
    if not fleet.pools:
        pools = {entry.name: entry.pool for entry in with_gpus}
    strays = [entry for entry in with_gpus if entry.name not in pools]
    pool_of = {entry.name: entry.our_pool for entry in strays} | {name: pool.name for name, pool in pools.items()}
    names = _in_scope(fleet, pool_of)
    return {name: pool for name, pool in pools.items() if name in names}, [
        entry for entry in strays if entry.name in names
    ]


def _stray_checks(client: Client, fleet: Fleet, strays: list[GpuNode]) -> list[Check]:
    """Only the pods of nodes that were ours are read: a shared cluster may have a thousand others."""

    def check(entry: GpuNode) -> Check:
        return gpu_nodes.stray(entry, fleet, client.pods_on(entry.name) if entry.our_pool else [])

    return concurrently(check, strays)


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
        elif not found.members(pool) and found.fleet.scope.has_pool(pool.name):
            yield _empty_pool(client, found, pool)
    for name in found.departed_pools() if found.fleet.pools and not found.fleet.scope.limits_pools else ():
        yield Check(
            "node.pool",
            "warn",
            "the pool has left the description, and was not verified",
            f"Run teardown with gpufleet_only_pools={name}.",
            name,
        )
    if not pools and not found.fleet.pools:
        yield Check(
            "node.pool",
            "unknown",
            "the cluster shows no GPU node, so nothing was verified",
            "Check the context, or describe the pools.",
        )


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
        if not access.refusal(
            error, "get the ConfigMap gpufleet-system/gpufleet", "the fleet's name and MIG layouts were not compared"
        ):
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
    pools, strays = _select(client, found)
    stores = Stores(client, fleet, access)
    # A cancelled job still removes its probes.
    signal.signal(signal.SIGTERM, lambda number, __: signal.default_int_handler(number, None))
    probing = "none" if check_mode else fleet.verification.probe
    with Probes(stores, SYSTEM_NAMESPACE if found.record else "default", probing) as probes:
        nodes, observed = Settling(Reader(client, fleet, found.record, access), stores, probes).run(pools)
    # With no metrics at all there is nothing to hold the pods against, and that must not look like health.
    blind = bool(nodes) and bool(access.missing) and all(evidence.exported is None for evidence in nodes)
    observed += [
        *(check for evidence in nodes for check in aks_checks.image(azure, evidence)),
        *aks_checks.storage(client, access, nodes),
    ]
    observed += tenant_checks.of_cluster(client, fleet, found.nodes, access, may_probe=probing != "none")
    checks = [*access.checks("unknown" if blind else "skipped"), *_pool_checks(client, found, azure, pools), *observed]
    checks += _stray_checks(client, fleet, strays)
    return Case(fleet.name or found.record.get("name"), nodes, checks)


def _reopen(fleet: Fleet, path: str) -> Case:
    case = saved.load(path)
    pool_of = {check.node: check.pool for check in case.observed if check.node}
    names = _in_scope(fleet, pool_of | {evidence.name: evidence.pool.name for evidence in case.nodes})
    nodes = [evidence for evidence in case.nodes if evidence.name in names]
    return replace(
        case, nodes=nodes, observed=[check for check in case.observed if not check.node or check.node in names]
    )


def _without_held(case: Case, document: Json) -> tuple[str, list[str]]:
    """The status of all but the nodes on hold, and a warning where that hides a worse one."""
    held = {evidence.name for evidence in case.nodes if is_held(evidence.node)}
    statuses = ["pass" if check["node"] in held else check["status"] for check in document["checks"]]
    status = report.worst(statuses)
    if status == document["status"]:
        return status, []
    return status, [
        f"The findings on {listed(sorted(held))} do not fail this run, since a hold keeps it from there. See the"
        " report."
    ]


def verify(params: Json, fleet: Fleet, check_mode: bool) -> Json:
    settings = fleet.verification
    case = (
        _reopen(fleet, settings.from_evidence) if settings.from_evidence else gather(Client(params), fleet, check_mode)
    )
    now = datetime.now(UTC)
    taken = datetime.fromtimestamp(max(evidence.time for evidence in case.nodes), UTC) if case.nodes else now
    document = report.build(
        case.fleet, taken, verdict.of_fleet(case, settings.own_checks, settings.waivers, now.date())
    )
    path = report.save(fleet.report_dir, "verify.json", report.dump(document))
    report.save(fleet.report_dir, "verify.junit.xml", junit.render(document))
    if settings.save_evidence:
        report.save(fleet.report_dir, "evidence.json", saved.dump(case))
    status, warnings = _without_held(case, document) if params.get("excuse_held") else (document["status"], [])
    return {
        "summary": report.summary(document, path),
        "table": terminal.table(document),
        "verdict": f"{terminal.verdict(document)} Report: {path}",
        "acceptable": status not in settings.fail_on,
        "warnings": warnings,
    }
