"""Whether the objects that site applied are still as it left them. It only reads, and makes no request for a node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._capabilities.tenancy import comparison
from ..._capabilities.tenancy import converge as tenants
from ..._clients.kube import inventory
from ..._clients.kube.client import ApiError, Client
from ..._clients.kube.inventory import Entry, Inventory
from ..._description.description import Fleet
from ..._model.checks.check import Check
from ..._model.kube import drift
from ..._model.kube.documents import title
from ..._model.kube.objects import is_leaving
from ..._model.records.fleet_record import FleetRecord
from ..._plan import survey
from ..._verify.checks.remedies import RUN_SITE
from ..._verify.read.access import AUDITOR_HAS_IT, MAINTAINER_HAS_IT, NOT_FOR_AUDITOR, Access

# With more namespaces than this, one list of the whole cluster is cheaper.
MOST_NAMESPACES = 4
# The remedies for the kinds that the auditor's role leaves out.
NOT_LISTED_BY_AUDITOR = {
    "ConfigMap": f"The auditor's role lacks this on purpose: it would open everyone's ConfigMaps. {MAINTAINER_HAS_IT}",
    "StorageClass": NOT_FOR_AUDITOR,
}


def _unread(error: FleetError, permission: str, remedy: str, access: Access) -> Check:
    if gap := access.refusal(error, permission, "not all of gpufleet's objects were checked for drift", remedy):
        return Check("node.objects", "skipped", gap.reason)
    message = f"not all of gpufleet's objects were checked for drift: {error}"
    return Check("node.objects", "unknown", message, "Fix the cause, and run verify again.")


def _is_due(entry: Entry, fleet: Fleet, pools: set[str]) -> bool:
    """Whether the object is compared here."""
    # Site would not put right what belongs to a pool that has left.
    if entry.pool and entry.pool not in pools:
        return False
    if entry.scope == tenants.SCOPE and fleet.pools:
        # The check tenant.namespace holds some kinds against the description itself.
        return fleet.tenants is not None and entry.kind not in comparison.KINDS
    return True


def _read_kind(client: Client, entries: list[Entry]) -> list[Json]:
    version, kind = entries[0].api_version, entries[0].kind
    if kind == "Namespace":
        return [item for entry in entries if (item := client.get(client.path(version, kind, name=entry.name)))]
    namespaces = {entry.namespace for entry in entries}
    if len(namespaces) > MOST_NAMESPACES:
        namespaces = {""}
    return [item for namespace in namespaces for item in client.all_of(version, kind, namespace)]


def _finding(name: str, entry: Entry, live: Json | None) -> Check | None:
    if not live or is_leaving(live):
        return Check("node.objects", "fail", f"the {name} was removed", RUN_SITE, entry.pool, object=name)
    if found := drift.differences(live, entry.baseline):
        message = f"the {name} has drifted: {listed(found)}"
        return Check("node.objects", "fail", message, RUN_SITE, entry.pool, object=name)
    return None


def _of_kind(client: Client, entries: Inventory, access: Access) -> list[Check]:
    kind = next(iter(entries.values())).kind
    try:
        live = {title(item): item for item in _read_kind(client, list(entries.values()))}
    except ApiError as error:
        remedy = NOT_LISTED_BY_AUDITOR.get(kind, AUDITOR_HAS_IT)
        return [_unread(error, f"read objects of the kind {kind}", remedy, access)]
    return [check for name, entry in entries.items() if (check := _finding(name, entry, live.get(name)))]


def _fleet_record(client: Client, fleet: Fleet) -> FleetRecord:
    try:
        return survey.read_fleet_record(client, fleet)
    except ApiError as error:
        # The run has named this refusal already.
        if error.status != 403:
            raise
        return {}


def _checks(client: Client, fleet: Fleet, recorded: Inventory, access: Access) -> Iterator[Check]:
    record = _fleet_record(client, fleet)
    if not recorded:
        if record:
            yield Check(
                "node.objects", "skipped", "there is no record of gpufleet's objects yet. The site playbook writes it"
            )
        return
    pools = {pool.name for pool in fleet.pools} or set(record.get("pools", {}))
    by_kind: dict[tuple[str, str], Inventory] = defaultdict(dict)
    for name, entry in recorded.items():
        if _is_due(entry, fleet, pools):
            by_kind[entry.api_version, entry.kind][name] = entry
    groups = list(by_kind.values())
    results = concurrently(lambda entries: _of_kind(client, entries, access), groups)
    checks = [check for found in results for check in found]
    yield from checks
    compared = sum(len(entries) for entries, found in zip(groups, results, strict=True) if not found)
    if compared and all(check.status == "skipped" for check in checks):
        yield Check("node.objects", "pass", f"{compared} objects are as site left them")


def of_objects(client: Client, fleet: Fleet, access: Access) -> tuple[list[Check], Inventory]:
    """The checks, and the inventory that they went by."""
    try:
        recorded = inventory.read(client)
    except FleetError as error:
        return [_unread(error, f"get the {inventory.TITLE}", AUDITOR_HAS_IT, access)], {}
    return list(_checks(client, fleet, recorded, access)), recorded
