"""All that differs between the baseline and this run's report. No I/O."""

from __future__ import annotations

from collections.abc import Iterator

from ..report.document import Changes, DriverChange, NodeChange, Report
from . import findings, gpus, snapshot
from .snapshot import Snapshot


def _nodes(before: Snapshot, now: Snapshot) -> Iterator[NodeChange]:
    for node, pool in now.pools.items():
        if node not in before.pools and before.covers(node, pool):
            yield NodeChange(change="added", node=node, before=None, after=pool)
        elif node in before.pools and before.pools[node] != pool:
            yield NodeChange(change="moved", node=node, before=before.pools[node], after=pool)
    for node, pool in before.pools.items():
        if node not in now.pools and now.covers(node, pool):
            yield NodeChange(change="removed", node=node, before=pool, after=None)


def _drivers(before: Snapshot, now: Snapshot) -> Iterator[DriverChange]:
    for node, version in now.drivers.items():
        if before.drivers.get(node, version) != version:
            yield DriverChange(node=node, before=before.drivers[node], after=version)


def _notes(before: Snapshot, now: Snapshot) -> Iterator[str]:
    if before.fleet and now.fleet and before.fleet != now.fleet:
        yield f"The baseline is of the fleet {before.fleet}, and this is {now.fleet}."
    if before.time > now.time:
        yield "The baseline is newer than this report."
    unseen = [node for node in now.pools if node not in before.pools]
    if left_out := sum(not before.covers(node, now.pools[node]) for node in unseen):
        yield f"The baseline's run left out {left_out} of these nodes, so their findings count as new."
    elif unseen and not before.records_scope:
        yield "The baseline does not record its scope. If its run left nodes out, they count as added."
    if not before.scope.has_namespaces_of(now.scope):
        yield "The baseline's run left out namespaces, so their findings count as new."


def since(before: Snapshot, document: Report) -> Changes:
    now = snapshot.of_report(document)
    compared = findings.compare(before, now)
    return {
        "baseline": {"time": before.time, "status": before.status},
        "new": compared.new,
        "fixed": compared.fixed,
        "changed": compared.changed,
        "not_checked": compared.not_checked,
        "gpus": gpus.compare(before, now),
        "drivers": list(_drivers(before, now)),
        "nodes": list(_nodes(before, now)),
        "notes": list(_notes(before, now)),
    }
