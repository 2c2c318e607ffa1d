"""Server-side apply and pruning: read, compare, and write only what differs."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from .._common import OURS, POOL, SCOPE, FleetError, Json, concurrently
from . import pod_security, rollout
from .client import ApiError, Client, selecting
from .documents import WORKLOADS, diff_of, essence, title
from .objects import is_leaving, is_ours, labels_of, name_of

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


@dataclass(frozen=True)
class Change:
    wanted: Json
    before: Json | None
    after: Json


def send(client: Client, item: Json, dry_run: bool = False) -> Json:
    options = {"fieldManager": "gpufleet", "force": "true", "fieldValidation": "Strict", "dryRun": "All" if dry_run else None}
    # The server answers a field of the wrong type with 500, which is not worth many retries.
    return client.request("PATCH", client.path_of(item), item, kind="application/apply-patch+yaml", tries=4, **options)


def _claim(item: Json, live: Json | None) -> Json:
    """The object as it may be applied over what is there."""
    if live and is_leaving(live):
        raise FleetError(f"{title(item)} is being deleted. Run again when it is gone.")
    if live and item["kind"] == "Namespace" and not is_ours(live):
        # It stays its maker's, so that teardown leaves it.
        labels = {key: value for key, value in labels_of(item).items() if key not in OURS}
        return pod_security.noting({**item, "metadata": {**item["metadata"], "labels": labels}}, live)
    if live and (not is_ours(live) or labels_of(live).get(SCOPE) != labels_of(item).get(SCOPE)):
        owner = f"the scope {labels_of(live).get(SCOPE)}" if is_ours(live) else "someone else"
        raise FleetError(f"{title(item)} exists and belongs to {owner}. Remove it, or choose another name.")
    return item


def _binds_one_of(item: Json, items: list[Json]) -> bool:
    role = item.get("roleRef", {})
    namespace = item["metadata"].get("namespace") if role.get("kind") == "Role" else None
    return any((other["kind"], name_of(other), other["metadata"].get("namespace")) == (role.get("kind"), role.get("name"), namespace) for other in items)


def plan(client: Client, items: list[Json], check_mode: bool) -> list[Change]:
    """The server judges every object in a dry run before anything is written."""
    namespaces = {name_of(item) for item in items if item["kind"] == "Namespace"}

    def compare(item: Json) -> Change | None:
        path = client.path_of(item)
        namespace = item["metadata"].get("namespace")
        if not namespace and (client.resource(item["apiVersion"], item["kind"]) or {}).get("namespaced"):
            raise FleetError(f"{title(item)} needs metadata.namespace.")
        live = client.get(path)
        item = _claim(item, live)
        try:
            after = send(client, item, dry_run=True)
        except ApiError as error:
            # A namespace that is not made yet cannot be tried. In check mode, an earlier task may be the one to make it.
            if error.body.get("details", {}).get("kind") == "namespaces" and error.status == 404 and (check_mode or namespace in namespaces):
                return Change(item, None, item)
            # Only an account that may bind any role can try a binding whose role is not made yet.
            if error.status == 404 and _binds_one_of(item, items):
                return Change(item, live, item)
            reason = f"status {error.status}" if item["kind"] == "Secret" and error.status not in (401, 403, 404) else error
            raise FleetError(f"{title(item)} was refused: {reason}") from None
        return Change(item, live, after) if essence(live) != essence(after) else None

    return [change for change in concurrently(compare, items) if change]


def find_ours(client: Client, kinds: Iterable[str], labels: dict[str, str]) -> list[Json]:
    def find(kind: str) -> list[Json]:
        api_version, __, name = kind.rpartition("/")
        return client.all_of(api_version, name, labels=selecting(OURS | labels))

    # What a controller made from one of our objects may carry its labels.
    return [item for found in concurrently(find, dict.fromkeys(kinds)) for item in found if not item["metadata"].get("ownerReferences")]


def surplus(client: Client, items: list[Json], scope: str, pools: Collection[str] | None, kinds: Iterable[str]) -> list[Json]:
    searched = [*kinds, *(f"{item['apiVersion']}/{item['kind']}" for item in items)]
    wanted = {client.path_of(item) for item in items}
    return [
        item
        for item in find_ours(client, (kind for kind in searched if kind.rpartition("/")[2] not in NEVER_PRUNED), {SCOPE: scope})
        if client.path_of(item) not in wanted and not is_leaving(item) and (pools is None or labels_of(item).get(POOL) in (None, *pools))
    ]


def write(client: Client, items: list[Json], changes: list[Change], pruned: list[Json], wait_seconds: float | None) -> list[str]:
    """Returns the roll-outs' warnings."""
    for change in changes:
        send(client, change.wanted)
    # A workload that left may hold what its successor needs. The rest stays until no old pod uses it.
    for item in (item for item in pruned if item["kind"] in WORKLOADS):
        client.delete(client.path_of(item))
    warnings = [] if wait_seconds is None else rollout.wait(client, [item for item in items if item["kind"] in WORKLOADS], wait_seconds)
    for item in (item for item in pruned if item["kind"] not in WORKLOADS):
        client.delete(client.path_of(item))
    return warnings


def converge(client: Client, items: list[Json], pruned: list[Json], wait_seconds: float | None, check_mode: bool) -> Json:
    """The result of a task that applies these objects."""
    changes = plan(client, items, check_mode)
    return {
        "changed": bool(changes or pruned),
        "applied": [title(change.wanted) for change in changes],
        "pruned": list(map(title, pruned)),
        "diff": [diff_of(change.before, change.after) for change in changes] + [diff_of(item, None) for item in pruned],
        "warnings": [] if check_mode else write(client, items, changes, pruned, wait_seconds),
    }
