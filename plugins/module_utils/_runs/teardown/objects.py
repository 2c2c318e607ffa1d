"""Removing our objects from the cluster, but for those that serve something that is kept."""

from __future__ import annotations

from collections.abc import Iterator

from ..._base.polling import attempts
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._capabilities.cache import claims
from ..._capabilities.monitoring import teardown as monitoring
from ..._capabilities.tenancy import teardown as tenancy
from ..._clients.kube.client import Client
from ..._model import object_predictions, predictions
from ..._model.consent import Kept
from ..._model.kube.documents import title
from ..._model.kube.objects import full_name, is_ours, is_ready, labels_of, name_of
from ..._model.names import APP, POOL, SYSTEM_NAMESPACE
from ..._model.predictions import Disruption
from ..._model.records import fleet_record, ledger_record
from ..._model.records.versioned import write_record
from ..._model.teardown import Removal, Report
from . import namespaces, object_plan, our_pods
from .findings import Findings
from .object_plan import is_fleet_record

STORAGE = ("PersistentVolumeClaim", "PersistentVolume")
LEDGER = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": ledger_record.NAME, "namespace": SYSTEM_NAMESPACE},
}


def _in_use(client: Client, items: list[Json]) -> dict[str, Kept]:
    """By title, the claims and volumes that others' unfinished pods use. Our own pods are going too."""

    def check(item: Json) -> Kept | None:
        users = [full_name(pod) for pod in claims.users(client, claims.claim_of(client, item)) if not is_ours(pod)]
        if not users:
            return None
        return Kept(f"the {title(item)}", labels_of(item).get(POOL), obstacle=f"{listed(users)} uses it")

    storage = [item for item in items if item["kind"] in STORAGE]
    return {title(item): kept for item, kept in zip(storage, concurrently(check, storage), strict=True) if kept}


def _divide(found: Findings, kept_on_nodes: list[Kept], kept: list[Kept]) -> tuple[list[Json], list[Json], Report]:
    """The objects that go, those that stay, and the report of the latter."""
    volume = monitoring.kept_volume(found.items, found.consent)
    report = Report(kept=[volume] if volume else [])
    with_agent = {entry.pool for entry in kept_on_nodes if entry.pool}
    with_cache = {entry.pool for entry in kept_on_nodes if entry.pool and entry.includes_cache}

    def is_needed(item: Json, anything: bool) -> bool:
        return object_plan.stays(item, with_agent, with_cache, bool(volume), anything)

    used = _in_use(found.client, [item for item in found.items if not is_needed(item, anything=True)])
    report.kept += used.values()
    keeps_anything = bool(kept or report.kept)
    going, staying = [], []
    for item in found.items:
        if title(item) in used or is_needed(item, keeps_anything):
            staying.append(item)
        else:
            going.append(item)
    serving = [title(item) for item in staying if title(item) not in used and not monitoring.is_volume_claim(item)]
    if serving:
        report.warnings.append(f"These stay until the rest is removed: {listed(serving, 20)}.")
    return going, staying, report


def _trim_record(found: Findings, kept: list[Kept], check_mode: bool) -> list[Removal]:
    """Takes the pools of which nothing is kept out of the fleet's record."""
    pools = found.record.get("pools", {})
    unfinished = {entry.pool for entry in kept}
    done = [name for name in pools if found.fleet.scope.has_pool(name) and name not in unfinished]
    if done and not check_mode:
        rest = {name: pool for name, pool in pools.items() if name not in done}
        patch = {"data": {fleet_record.KEY: write_record({**found.record, "pools": rest})}}
        found.client.request("PATCH", fleet_record.PATH, patch, kind="application/merge-patch+json")
    record = f"{SYSTEM_NAMESPACE}/{fleet_record.NAME}"
    parts = [f"the pool {name}" for name in done]
    return [Removal.of_part(f"{part} from the fleet's record", "ConfigMap", record, part) for part in parts]


def _await_deletion(found: Findings, items: list[Json], nodes: list[Json]) -> None:
    # A dead node's pods hold their namespace.
    seconds = found.fleet.rollout_timeout if all(map(is_ready, nodes)) else 0
    for __ in attempts(seconds, waiting_for="the deleted objects to go"):
        if not any(found.client.get(found.client.path_of(item)) for item in items):
            return


def _disruptions(going: list[Json]) -> Iterator[Disruption]:
    yield from object_predictions.lost_metrics(going)
    for item in going:
        if monitoring.is_volume_claim(item):
            yield predictions.disruption("delete_volume", full_name(item), ["the metrics"])
        if item["kind"] == "DaemonSet" and labels_of(item).get(APP) == "device-plugin":
            yield predictions.disruption("stop_plugin", labels_of(item)[POOL])


def remove(found: Findings, nodes: list[Json], kept_on_nodes: list[Kept], kept: list[Kept], check_mode: bool) -> Report:
    """Removes the objects. The fleet's record goes last, so that a run that is killed can be resumed.

    `kept` is all that the run keeps so far, and `kept_on_nodes` the part of it that needs an agent.
    """
    client, whole_fleet = found.client, found.fleet.scope.is_whole_fleet
    going, staying, report = _divide(found, kept_on_nodes, kept)
    record = list(filter(is_fleet_record, going))
    if not record:
        report.removed += _trim_record(found, [*kept, *report.kept], check_mode)
    unmarked = tenancy.unmark(client, check_mode) if whole_fleet else []

    if not check_mode:
        found.delete([item for item in going if not is_fleet_record(item)])
        if whole_fleet:
            # This run may have made the ledger, for its own slots.
            found.delete([LEDGER])
        keeping_agent = {entry.node for entry in kept_on_nodes}
        our_pods.await_end(found, ["node-agent"], [node for node in nodes if name_of(node) not in keeping_agent])

    emptied: list[Json] = []
    if whole_fleet:
        emptied, of_namespaces = namespaces.release(client, going, staying, check_mode)
        report.add(of_namespaces)
    if not check_mode:
        found.delete([*record, *emptied])
        _await_deletion(found, [*emptied, *filter(monitoring.is_volume_claim, going)], nodes)
    report.removed += [*map(Removal.of_object, [*going, *emptied]), *unmarked]
    report.disruptions += _disruptions(going)
    return report
