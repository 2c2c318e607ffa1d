"""A tenant's labels and annotations on its namespace, and the record of what they replaced. No I/O."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypedDict, cast

from ..._base.errors import FleetError
from ..._base.types import Diff, Json
from ..._description.tenancy import POD_SECURITY, Tenant
from ..._model.kube.managers import OUR_MANAGER
from ..._model.kube.objects import annotations_of, labels_of, name_of
from ..._model.records.versioned import Versioned, read_record, write_record
from . import objects

RECORD = "gpufleet/marks"
Part = Literal["labels", "annotations"]
PARTS: tuple[Part, ...] = ("labels", "annotations")


class Mark(TypedDict):
    """A key of ours: the value that we set, and the one that it replaced, if any."""

    value: str
    replaced: str | None


class NamespaceRecord(Versioned, total=False):
    """What the annotation RECORD stores."""

    labels: dict[str, Mark]
    annotations: dict[str, Mark]


@dataclass(frozen=True)
class Marks:
    """The changes to a tenant's namespace.

    `namespace` is to be applied. `given_back` is a merge patch of its metadata, which must come first.
    """

    namespace: Json
    given_back: Json


def _record(live: Json) -> NamespaceRecord:
    text = annotations_of(live).get(RECORD)
    if not text:
        return {}
    return cast(NamespaceRecord, read_record(text, f"The annotation {RECORD} of namespace {name_of(live)}"))


def _present(live: Json, part: str) -> dict[str, str]:
    return live.get("metadata", {}).get(part) or {}


def _only_we_applied(live: Json, part: Part, key: str) -> bool:
    """Whether we are the key's only manager. That tells our keys where an earlier release kept no record."""
    entries = live["metadata"].get("managedFields") or []
    setters = [
        entry for entry in entries if f"f:{key}" in entry.get("fieldsV1", {}).get("f:metadata", {}).get(f"f:{part}", {})
    ]
    return [(entry.get("manager"), entry["operation"]) for entry in setters] == [(OUR_MANAGER, "Apply")]


def _replaced(tenant: Tenant, live: Json, part: Part, key: str) -> str | None:
    """Another owner's value of a key that we are about to set."""
    present = _present(live, part).get(key)
    if present is None or _only_we_applied(live, part, key):
        return None
    # The key pod_security asks for just this.
    if not tenant.take_over and key != POD_SECURITY:
        what = f"the {part.removesuffix('s')} {key} with another owner's value"
        if part == "labels":
            what += f", {present!r}"
        raise FleetError(f"The namespace {tenant.name} has {what}. Use that value, or give the tenant take_over: true.")
    return present


def _our_keys(tenant: Tenant, live: Json, part: Part, wanted: dict[str, str]) -> dict[str, Mark]:
    recorded = _record(live).get(part, {})
    ours: dict[str, Mark] = {}
    for key, value in wanted.items():
        if key in recorded:
            ours[key] = {"value": value, "replaced": recorded[key]["replaced"]}
        # A key that had the wanted value already stays its owner's.
        elif _present(live, part).get(key) != value or _only_we_applied(live, part, key):
            ours[key] = {"value": value, "replaced": _replaced(tenant, live, part, key)}
    return ours


def _given_back(live: Json, still_wanted: dict[Part, dict[str, str]]) -> Json:
    """The patch that restores what our unwanted keys replaced. A value that someone has set since stays."""
    patch: Json = {}
    for part in PARTS:
        for key, mark in _record(live).get(part, {}).items():
            if key in still_wanted.get(part, {}) or mark["replaced"] is None:
                continue
            if _present(live, part).get(key) == mark["value"]:
                patch.setdefault(part, {})[key] = mark["replaced"]
    return patch


def plan(tenant: Tenant, live: Json | None) -> Marks:
    live = live or {"metadata": {"name": tenant.name}}
    wanted: dict[Part, dict[str, str]] = {"labels": tenant.labels, "annotations": tenant.annotations}
    given_back = _given_back(live, wanted)
    namespace = objects.namespace(tenant, {**labels_of(live), **given_back.get("labels", {})})
    record: dict[str, dict[str, Mark]] = {part: _our_keys(tenant, live, part, wanted[part]) for part in PARTS}
    if any(record.values()):
        namespace["metadata"]["annotations"] = {**tenant.annotations, RECORD: write_record(record)}
    return Marks(namespace, given_back)


def release(live: Json) -> Json:
    """The merge patch of the metadata that ends a tenancy.

    What replaced nothing stays: without it logs would go astray, and the Pod Security level would drop.
    """
    given_back = _given_back(live, {})
    return {
        "labels": {**given_back.get("labels", {}), objects.TENANT: None},
        "annotations": {**given_back.get("annotations", {}), RECORD: None},
    }


def diff_of(live: Json, patch: Json) -> Diff:
    header = f"Namespace {name_of(live)}"
    before = {
        part: {key: _present(live, part)[key] for key in keys if key in _present(live, part)}
        for part, keys in patch.items()
    }
    after = {part: {key: value for key, value in keys.items() if value is not None} for part, keys in patch.items()}
    return {"before_header": header, "after_header": header, "before": before, "after": after}
