"""Teardown, as the order of its parts, for the whole fleet or for some pools.

Check mode takes the same path, and skips the writes.
"""

from __future__ import annotations

from ..._base.types import Json, ModuleResult
from ..._capabilities.aks import teardown as aks
from ..._capabilities.operator import teardown as operator
from ..._clients.kube import apply
from ..._clients.kube.client import Client
from ..._description.description import Fleet
from ..._maintenance import teardown_guard
from ..._maintenance.teardown_guard import Guard
from ..._model import consent, predictions
from ..._model.azure.identity import AGENT_POOL
from ..._model.kube.objects import labels_of, name_of
from ..._model.predictions import Prediction
from ..._model.teardown import Report
from .. import capabilities
from . import agents, findings, nodes, objects, our_pods
from .findings import Findings

# The kinds among which our objects are looked for.
KINDS = (
    *capabilities.KINDS,
    *apply.PRUNED_KINDS,
    "v1/Secret",
    "v1/PersistentVolumeClaim",
    "v1/PersistentVolume",
    "v1/Pod",
    "node.k8s.io/v1/RuntimeClass",
    "scheduling.k8s.io/v1/PriorityClass",
)


def _plan_azure(found: Findings) -> aks.Plan | None:
    return aks.plan(found.azure, found.consent.pools) if found.azure else None


def _remaining_nodes(found: Findings, in_azure: aks.Plan | None) -> list[Json]:
    """The nodes that do not go with their AKS pool."""
    deleted = in_azure.deleted if in_azure else []
    return [node for node in found.nodes if labels_of(node).get(AGENT_POOL) not in deleted]


def _tear_down(found: Findings, guard: Guard, check_mode: bool) -> Report:
    client, report = found.client, Report()

    # Our plugin stops, and the confirmed AKS pools go.
    in_azure = _plan_azure(found)
    azure_storage = in_azure.storage_removals() if in_azure else []
    if not check_mode:
        our_pods.stop_gpu_clients(found)
        # A job may have started meanwhile.
        in_azure = _plan_azure(found)
        if in_azure:
            in_azure.delete()
    remaining = _remaining_nodes(found, in_azure)
    pool_of = {name: found.pool_of[name] for name in map(name_of, remaining) if name in found.pool_of}

    # What is on the machines. An agent stays wherever something is kept there.
    report.add(operator.run(guard, found.fleet, pool_of, found.consent.pools, check_mode))
    report.add(nodes.clear(found, guard, remaining, check_mode))
    report.removed += nodes.lift_leftover_cordons(guard, remaining, check_mode)
    kept_on_nodes = list(report.kept)
    report.removed += agents.confine_all(client, found.items, kept_on_nodes, check_mode)

    # The marks, and then the objects in the cluster.
    if in_azure and not check_mode:
        in_azure.release()
    for unmark in capabilities.UNMARKS:
        report.add(unmark(client, remaining, pool_of, check_mode))
    report.add(objects.remove(found, remaining, kept_on_nodes, report.kept, check_mode))

    # Reported last: Azure knows the pools that are kept by their names, so they hold nothing back in the cluster.
    if in_azure:
        report.add(in_azure.report())
        report.removed += azure_storage
    return report


def _predict(report: Report) -> list[Prediction]:
    kept = [predictions.skipped(entry.what, entry.node or "", consent.why_kept(entry)) for entry in report.kept]
    return [*(removal.change for removal in report.removed), *report.disruptions, *kept]


def run(client: Client, fleet: Fleet, check_mode: bool) -> ModuleResult:
    found = findings.read(client, fleet, KINDS)
    # Whatever cannot be read or is refused shows here, before the first write.
    report = _tear_down(found, Guard(client), check_mode=True)
    if report.removed and not check_mode:
        with teardown_guard.holding(client, set(map(name_of, found.nodes)), fleet.scope.is_whole_fleet) as guard:
            report = _tear_down(found, guard, check_mode=False)
    removed = [removal.line for removal in report.removed]
    return {
        "changed": bool(removed),
        "removed": removed,
        "predictions": _predict(report),
        "kept": consent.sentences(report.kept),
        "warnings": [*consent.sentences(report.kept, 10, "Will keep" if check_mode else "Kept"), *report.warnings],
        "diff": {"before": "".join(f"{line}\n" for line in removed), "after": ""},
    }
