"""Server-side apply and pruning: read, compare, and write only what differs."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from ..._base.errors import FleetError
from ..._base.threads import concurrently
from ..._base.types import Json, ModuleResult
from ..._model import object_predictions, predictions
from ..._model.kube import drift, ownership
from ..._model.kube.causes import Cause
from ..._model.kube.documents import WORKLOADS, diff_of, essence, title
from ..._model.kube.managers import OUR_MANAGER
from ..._model.kube.objects import is_leaving, labels_of, name_of
from ..._model.names import MONITORING_NAMESPACE, OURS, POOL, SCOPE, SYSTEM_NAMESPACE
from ..._model.predictions import Prediction
from ..._model.records import pod_security
from . import inventory, rollout
from .client import ApiError, Client, selecting

PRUNED_KINDS = (
    "apps/v1/DaemonSet",
    "apps/v1/Deployment",
    "apps/v1/StatefulSet",
    "v1/ConfigMap",
    "v1/Service",
    "v1/ServiceAccount",
    "rbac.authorization.k8s.io/v1/Role",
    "rbac.authorization.k8s.io/v1/RoleBinding",
    "rbac.authorization.k8s.io/v1/ClusterRole",
    "rbac.authorization.k8s.io/v1/ClusterRoleBinding",
)
NEVER_PRUNED = ("Namespace", "PersistentVolume", "PersistentVolumeClaim", "Secret")
# Not in the inventory: the fleet's record is state, a digest could betray a Secret,
# and site makes a RuntimeClass only once.
UNWATCHED = (f"ConfigMap {SYSTEM_NAMESPACE}/gpufleet", "Secret", "RuntimeClass")


@dataclass(frozen=True)
class Change:
    """`repair` is a JSON patch that removes what others added. It is sent before `wanted` is applied."""

    wanted: Json
    before: Json | None
    after: Json
    repair: list[Json] | None = None

    @property
    def is_needed(self) -> bool:
        return self.before is None or essence(self.before) != essence(self.after)


@dataclass(frozen=True)
class Whole:
    """The part of a scope for which a task has every object: that of these pools, or all of it."""

    scope: str
    pools: Collection[str] | None = None

    def covers(self, scope: str | None, pool: str | None) -> bool:
        return scope == self.scope and (self.pools is None or pool in (None, *self.pools))


def send(client: Client, item: Json, dry_run: bool = False) -> Json:
    options = {
        "fieldManager": OUR_MANAGER,
        "force": "true",
        "fieldValidation": "Strict",
        "dryRun": "All" if dry_run else None,
    }
    # The server answers a field of the wrong type with 500, which is not worth many retries.
    return client.request("PATCH", client.path_of(item), item, kind="application/apply-patch+yaml", tries=4, **options)


def _send_repair(client: Client, item: Json, repair: list[Json], dry_run: bool = False) -> Json:
    options = {"fieldManager": OUR_MANAGER, "dryRun": "All" if dry_run else None}
    return client.request("PATCH", client.path_of(item), repair, kind="application/json-patch+json", tries=4, **options)


def _is_managed(client: Client, live: Json) -> bool:
    """The inventory is read only where the object itself leaves a doubt."""
    return ownership.is_managed(live) or (ownership.has_our_label(live) and inventory.lists(client, live))


def is_our_namespace(live: Json) -> bool:
    """Taking our label off one is a user's way to keep it.

    One whose managers were cleared stays ours. It is never pruned, and teardown spares it if it holds others' objects.
    """
    return ownership.has_our_label(live) and (ownership.is_managed(live) or not live["metadata"].get("managedFields"))


def _claim(client: Client, item: Json, live: Json | None) -> Json:
    """The object as it may be applied over what is there."""
    if live and is_leaving(live):
        raise FleetError(f"{title(item)} is being deleted. Run again when it is gone.")
    if live and item["kind"] == "Namespace" and not is_our_namespace(live):
        # It stays its maker's, so that teardown leaves it.
        labels = {key: value for key, value in labels_of(item).items() if key not in OURS}
        return pod_security.noting({**item, "metadata": {**item["metadata"], "labels": labels}}, live)
    if live and not _is_managed(client, live):
        raise FleetError(
            f"{title(item)} exists and belongs to someone else. Remove it, or choose another name. "
            f"If gpufleet created it, and it was restored from a backup, run: {ownership.adoption_command(live)}"
        )
    if live and labels_of(live).get(SCOPE) not in (None, labels_of(item).get(SCOPE)):
        raise FleetError(
            f"{title(item)} exists and belongs to the scope {labels_of(live)[SCOPE]}. "
            "Remove it, or choose another name."
        )
    return ownership.stamped(item) if ownership.has_our_label(item) else item


def _is_watched(item: Json) -> bool:
    """Whether drift in it is found and repaired. Others may add what they like to the objects of users' own scopes."""
    if item["kind"] == "Namespace":
        return name_of(item) in (SYSTEM_NAMESPACE, MONITORING_NAMESPACE)
    return ownership.has_our_scope(item) and item["kind"] not in UNWATCHED and title(item) not in UNWATCHED


def _replacing(client: Client, item: Json, live: Json, content: Json, metadata: Json) -> Change:
    """The change that gives the object this content."""
    repair = [{"op": "remove", "path": f"/{key}"} for key in drift.content(live) if key not in content]
    repair += [{"op": "add", "path": f"/{key}", "value": value} for key, value in content.items()]
    return Change(item, live, {**_send_repair(client, item, repair, dry_run=True), "metadata": metadata}, repair)


def _try(client: Client, item: Json, live: Json | None) -> Change:
    if not live or not _is_watched(item):
        return Change(item, live, send(client, item, dry_run=True))
    try:
        applied = send(client, item, dry_run=True)
    except ApiError as error:
        # An addition can clash with a field of ours, as a variable's valueFrom does with its value.
        if error.status != 422 or drift.without_additions(live, item) == drift.content(live):
            raise
        return _replacing(client, item, live, drift.content(item), live["metadata"])
    content = drift.without_additions(applied, item)
    if content == drift.content(applied):
        return Change(item, live, applied)
    repaired = _replacing(client, item, live, content, applied["metadata"])
    # What the server or a webhook puts back was no addition, whichever manager has it.
    return Change(item, live, applied) if essence(repaired.after) == essence(applied) else repaired


def _binds_one_of(item: Json, items: list[Json]) -> bool:
    role = item.get("roleRef", {})
    namespace = item["metadata"].get("namespace") if role.get("kind") == "Role" else None
    bound = (role.get("kind"), role.get("name"), namespace)
    return any((other["kind"], name_of(other), other["metadata"].get("namespace")) == bound for other in items)


def _lacks_namespace(error: ApiError) -> bool:
    return error.status == 404 and error.body.get("details", {}).get("kind") == "namespaces"


def _refusal(item: Json, live: Json | None, error: ApiError) -> FleetError:
    if item["kind"] == "Secret" and error.status not in (401, 403, 404):
        # The server's words may quote a value.
        return FleetError(f"{title(item)} was refused: status {error.status}")
    reason = str(error)
    if live and Cause.IMMUTABLE in error.causes and _is_watched(item) and item["kind"] not in NEVER_PRUNED:
        reason = f"{reason.rstrip('.')}. To have it recreated, run: kubectl delete {ownership.kubectl_target(item)}"
    return FleetError(f"{title(item)} was refused: {reason}")


def _compare(client: Client, items: list[Json], check_mode: bool) -> list[Change]:
    namespaces = {name_of(item) for item in items if item["kind"] == "Namespace"}

    def compare(item: Json) -> Change:
        path = client.path_of(item)
        namespace = item["metadata"].get("namespace")
        is_namespaced = (client.resource(item["apiVersion"], item["kind"]) or {}).get("namespaced")
        if is_namespaced and not namespace:
            raise FleetError(f"{title(item)} needs metadata.namespace.")
        if namespace and not is_namespaced:
            # The server drops it, and the stamp must name what is stored.
            item = {**item, "metadata": {key: value for key, value in item["metadata"].items() if key != "namespace"}}
        live = client.get(path)
        item = _claim(client, item, live)
        try:
            return _try(client, item, live)
        except ApiError as error:
            # Nothing can be tried in a namespace that is not made yet. In check mode, an earlier task may make it.
            if _lacks_namespace(error) and (check_mode or namespace in namespaces):
                return Change(item, None, item)
            # Only an account that may bind any role can try a binding whose role is not made yet.
            if error.status == 404 and _binds_one_of(item, items):
                return Change(item, live, item)
            raise _refusal(item, live, error) from None

    return concurrently(compare, items)


def plan(client: Client, items: list[Json], check_mode: bool) -> list[Change]:
    """The server judges every object in a dry run before anything is written."""
    return [change for change in _compare(client, items, check_mode) if change.is_needed]


def find_ours(client: Client, kinds: Iterable[str], labels: dict[str, str]) -> list[Json]:
    """What this collection wrote, in any scope. Our label only narrows the search."""

    def find(kind: str) -> list[Json]:
        api_version, __, name = kind.rpartition("/")
        labelled = client.all_of(api_version, name, labels=selecting(OURS | labels))
        # What a controller made from one of our objects may carry its labels.
        return [item for item in labelled if not item["metadata"].get("ownerReferences") and _is_managed(client, item)]

    return [item for found in concurrently(find, dict.fromkeys(kinds)) for item in found]


def surplus(
    client: Client, items: list[Json], scope: str, pools: Collection[str] | None, kinds: Iterable[str]
) -> list[Json]:
    searched = [*kinds, *(f"{item['apiVersion']}/{item['kind']}" for item in items)]
    wanted = {client.path_of(item) for item in items}
    prunable = [kind for kind in searched if kind.rpartition("/")[2] not in NEVER_PRUNED]
    return [
        item
        for item in find_ours(client, prunable, {SCOPE: scope})
        if client.path_of(item) not in wanted
        and not is_leaving(item)
        and Whole(scope, pools).covers(scope, labels_of(item).get(POOL))
    ]


def _carry_out(client: Client, change: Change) -> Json:
    """Returns the object as it is stored."""
    if change.repair:
        _send_repair(client, change.wanted, change.repair)
    return send(client, change.wanted)


def write(
    client: Client, items: list[Json], changes: list[Change], pruned: list[Json], wait_seconds: float | None
) -> list[str]:
    """Returns the roll-outs' warnings."""
    for change in changes:
        _carry_out(client, change)
    # A workload that left may hold what its successor needs. The rest stays until no old pod uses it.
    for item in (item for item in pruned if item["kind"] in WORKLOADS):
        client.delete(client.path_of(item))
    warnings = []
    if wait_seconds is not None:
        warnings = rollout.wait(client, [item for item in items if item["kind"] in WORKLOADS], wait_seconds)
    for item in (item for item in pruned if item["kind"] not in WORKLOADS):
        client.delete(client.path_of(item))
    return warnings


def _record(
    client: Client, applied: list[Change], pruned: list[Json], whole: Whole | None, check_mode: bool
) -> list[str]:
    """Returns the titles whose entries in the inventory differ."""
    fresh = {}
    for change in applied:
        scope = labels_of(change.wanted).get(SCOPE, whole.scope if whole else "")
        if scope.startswith(ownership.OUR_SCOPES) and _is_watched(change.wanted):
            fresh[title(change.wanted)] = inventory.entry_for(change.wanted, change.after, scope), change.after
    if not fresh and not (whole and whole.scope.startswith(ownership.OUR_SCOPES)):
        return []
    gone = set(map(title, pruned))

    def edit(entries: inventory.Inventory) -> inventory.Inventory:
        kept = {
            name: entry
            for name, entry in entries.items()
            if name not in gone and not (whole and whole.covers(entry.scope, entry.pool))
        }
        for name, (entry, stored) in fresh.items():
            kept[name] = inventory.renewed(entries.get(name), entry, stored)
        return kept

    return inventory.update(client, edit, check_mode)


def predict(changes: list[Change], pruned: list[Json]) -> list[Prediction]:
    written = (found for change in changes for found in object_predictions.of_write(change.before, change.after))
    return [*written, *map(object_predictions.removal, pruned), *object_predictions.lost_metrics(pruned)]


def converge(
    client: Client,
    items: list[Json],
    pruned: list[Json],
    wait_seconds: float | None,
    check_mode: bool,
    whole: Whole | None = None,
) -> ModuleResult:
    """The result of a task that applies these objects."""
    compared = _compare(client, items, check_mode)
    changes = [change for change in compared if change.is_needed]
    diff = [diff_of(change.before, change.after) for change in changes] + [diff_of(item, None) for item in pruned]
    predicted = predict(changes, pruned) if check_mode else []
    if not check_mode:
        compared = [
            replace(change, after=_carry_out(client, change)) if change.is_needed else change for change in compared
        ]
    warnings, recorded = [], []
    # Before the wait, which may fail.
    try:
        recorded = _record(client, compared, pruned, whole, check_mode)
    except ApiError as error:
        if error.status != 403:
            raise
        warnings.append(
            f"verify cannot check these objects for drift, since this account may not write the {inventory.TITLE}. "
            "Grant that."
        )
    if recorded and not diff:
        lines = "".join(f"the record of {name}\n" for name in recorded)
        diff.append({"after_header": inventory.TITLE, "before": "", "after": lines})
        name = f"{SYSTEM_NAMESPACE}/{inventory.NAME}"
        predicted.append(predictions.change("change", "cluster", "ConfigMap", name, ["the record of applied objects"]))
    if not check_mode:
        warnings += write(client, items, [], pruned, wait_seconds)
    return {
        "changed": bool(diff),
        "applied": [title(change.wanted) for change in changes],
        "pruned": list(map(title, pruned)),
        "diff": diff,
        "predictions": predicted,
        "warnings": warnings,
    }
