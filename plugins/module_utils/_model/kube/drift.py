"""How an object differs from what we applied. No I/O.

Server-side apply puts back the fields that we set, and leaves those that someone added. Field managers tell the added
ones from the rest: a default, and what a mutating webhook injects, have no manager.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..._base.digests import digest
from ..._base.types import Json
from .managers import OUR_MANAGER
from .objects import annotations_of

# On an object of ours: the field managers, with commas, whose additions are wanted.
ALLOWED_MANAGERS = "gpufleet/allow-fields-of"
NOT_CONTENT = ("apiVersion", "kind", "metadata", "status")
# What others may add anywhere: labels and annotations, such as that of `kubectl rollout restart`.
SHARED = ("metadata", "spec.template.metadata")
# What controllers fill in.
FILLED_BY_CONTROLLERS = {
    "Service": ("spec.clusterIP", "spec.clusterIPs", "spec.ipFamilies", "spec.ipFamilyPolicy"),
    "ServiceAccount": ("secrets", "imagePullSecrets"),
    "Namespace": ("spec",),
    "PersistentVolume": ("spec",),
    "PersistentVolumeClaim": ("spec",),
}


@dataclass(frozen=True)
class Baseline:
    """A digest of each field, by path. `sent` are ours, and `filled` came from defaults and webhooks."""

    sent: dict[str, str]
    filled: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Place:
    """A path in an object. `claims` are the parts of other managers' field sets that lie there."""

    path: str
    claims: list[Json]

    def key(self, name: str) -> _Place:
        # An empty set claims the whole value.
        inner = [claim.get(f"f:{name}") if claim else claim for claim in self.claims]
        return _Place(f"{self.path}.{name}".lstrip("."), [claim for claim in inner if claim is not None])

    def entry(self, entry: Json) -> _Place:
        whole = [claim for claim in self.claims if not claim]
        keyed = [inner for claim in self.claims for key, inner in claim.items() if _is_key_of(key, entry)]
        return _Place(f"{self.path}[{entry.get('name', '')}]", whole + keyed)

    def is_within(self, paths: tuple[str, ...]) -> bool:
        return any(self.path == path or self.path.startswith((f"{path}.", f"{path}[")) for path in paths)


def _is_key_of(key: str, entry: Json) -> bool:
    """Whether a key of `managedFields` names this entry, which may lack a default such as a port's protocol."""
    return key.startswith("k:") and all(entry.get(name, value) == value for name, value in json.loads(key[2:]).items())


def _root(item: Json) -> _Place:
    entries = item["metadata"].get("managedFields")
    if not entries:
        # They were cleared, so any field may be another's.
        return _Place("", [{}])
    allowed = annotations_of(item).get(ALLOWED_MANAGERS, "").replace(",", " ").split()

    def is_external(entry: Json) -> bool:
        is_our_apply = (entry.get("manager"), entry["operation"]) == (OUR_MANAGER, "Apply")
        return not is_our_apply and entry.get("manager") not in allowed and entry.get("subresource") != "status"

    return _Place("", [entry["fieldsV1"] for entry in entries if is_external(entry) and entry.get("fieldsV1")])


def _open_paths(item: Json) -> tuple[str, ...]:
    return (*SHARED, *FILLED_BY_CONTROLLERS.get(item["kind"], ()))


def content(item: Json) -> Json:
    return {key: value for key, value in item.items() if key not in NOT_CONTENT}


def _has_named_entries(value: object) -> bool:
    if not isinstance(value, list) or not value:
        return False
    names = {entry.get("name") for entry in value if isinstance(entry, dict)} - {None}
    return len(names) == len(value)


def _walk(value: Any, place: _Place) -> Iterator[tuple[_Place, str]]:
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _walk(inner, place.key(key))
    elif _has_named_entries(value):
        for entry in value:
            yield from _walk(entry, place.entry(entry))
    elif place.path:
        yield place, digest(value)


def _fields(item: Json) -> list[tuple[_Place, str]]:
    marks = {key: item["metadata"][key] for key in ("labels", "annotations") if item["metadata"].get(key)}
    compared = content(item)
    if marks:
        compared["metadata"] = marks
    return list(_walk(compared, _root(item)))


def baseline(wanted: Json, stored: Json) -> Baseline:
    """What the object is later compared with. `stored` is what the server made of `wanted`."""
    ours = {place.path for place, __ in _fields(wanted)}
    fields, open_paths = _fields(stored), _open_paths(stored)
    return Baseline(
        sent={place.path: value for place, value in fields if place.path in ours},
        filled={
            place.path: value for place, value in fields if place.path not in ours and not place.is_within(open_paths)
        },
    )


def _named(paths: list[str], others: set[str]) -> list[str]:
    """The paths to report. A list's entry that came or went as a whole is named once, and not by each field."""

    def shortest(path: str) -> str:
        entries = (path[: index + 1] for index, character in enumerate(path) if character == "]")
        return next((entry for entry in entries if not any(other.startswith(entry) for other in others)), path)

    return sorted(set(map(shortest, paths)))


def differences(live: Json, expected: Baseline) -> list[str]:
    """What has drifted, in words. They name fields and never values, which may be secret."""
    fields, open_paths = _fields(live), _open_paths(live)
    present = {place.path for place, __ in fields}
    known = {**expected.filled, **expected.sent}
    changed, added = [], []
    for place, value in fields:
        is_edit = place.path in expected.sent or (place.claims and not place.is_within(open_paths))
        if not is_edit:
            continue
        if place.path not in known:
            added.append(place.path)
        elif known[place.path] != value:
            changed.append(place.path)
    # An empty map that has gained a key is not gone.
    removed = [
        path
        for path in expected.sent
        if path not in present and not any(other.startswith(f"{path}.") for other in present)
    ]
    return [
        *(f"{path} was changed" for path in sorted(changed)),
        *(f"{path} was added" for path in _named(added, set(known))),
        *(f"{path} was removed" for path in _named(removed, present)),
    ]


def _is_keyed(place: _Place) -> bool:
    return any(key.startswith("k:") for claim in place.claims for key in claim)


def _stripped_list(entries: list[Json], wanted: list[Json], place: _Place, open_paths: tuple[str, ...]) -> list[Json]:
    kept = []
    for entry in entries:
        keys = [key for claim in place.claims for key in claim if _is_key_of(key, entry)]
        if not keys:
            kept.append(entry)
        elif ours := next((other for other in wanted if _is_key_of(keys[0], other)), None):
            kept.append(_stripped(entry, ours, place.entry(entry), open_paths))
    return kept


def _stripped(value: Json, wanted: Json, place: _Place, open_paths: tuple[str, ...]) -> Json:
    kept = {}
    for key, inner in value.items():
        below = place.key(key)
        if not below.claims or below.is_within(open_paths):
            kept[key] = inner
        elif isinstance(inner, list) and _is_keyed(below):
            kept[key] = _stripped_list(inner, wanted.get(key) or [], below, open_paths)
        elif isinstance(inner, dict) and isinstance(wanted.get(key), dict):
            kept[key] = _stripped(inner, wanted[key], below, open_paths)
        elif key in wanted or any(path.startswith(f"{below.path}.") for path in open_paths):
            kept[key] = inner
    return kept


def without_additions(item: Json, wanted: Json) -> Json:
    """The item's content, less what other managers have set and `wanted` lacks."""
    return _stripped(content(item), wanted, _root(item), _open_paths(item))
