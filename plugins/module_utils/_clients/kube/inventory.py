"""The record of the objects that we applied. By it `verify` finds drift and removals with nothing but reads."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, cast

from ..._base.digests import digest
from ..._base.errors import FleetError
from ..._base.types import Json
from ..._model.kube import drift, ownership
from ..._model.kube.documents import title
from ..._model.kube.objects import is_leaving, labels_of, name_of
from ..._model.names import OURS, POOL, SCOPE, SYSTEM_NAMESPACE
from ..._model.records.versioned import Versioned, read_record, write_record
from .client import ApiError, Client, attempts_at_conflict

NAME = "gpufleet-objects"
NAMESPACE_PATH = f"/api/v1/namespaces/{SYSTEM_NAMESPACE}"
PATH = f"{NAMESPACE_PATH}/configmaps/{NAME}"
TITLE = f"ConfigMap {SYSTEM_NAMESPACE}/{NAME}"
KEY = "objects.json.zlib"


@dataclass(frozen=True)
class Entry:
    """One applied object. `source` is a digest of the content that we sent."""

    api_version: str
    kind: str
    namespace: str
    name: str
    scope: str
    pool: str | None
    source: str
    sent: dict[str, str]
    filled: dict[str, str]

    @property
    def baseline(self) -> drift.Baseline:
        return drift.Baseline(self.sent, self.filled)


# By the object's title.
Inventory = dict[str, Entry]


class StoredInventory(Versioned):
    """The record in the ConfigMap. `objects` has the fields of each `Entry`."""

    objects: dict[str, dict[str, Any]]


def source_of(wanted: Json) -> str:
    return digest(drift.content(wanted))


def entry_for(wanted: Json, stored: Json, scope: str) -> Entry:
    baseline = drift.baseline(wanted, stored)
    return Entry(
        api_version=wanted["apiVersion"],
        kind=wanted["kind"],
        namespace=wanted["metadata"].get("namespace", ""),
        name=name_of(wanted),
        scope=scope,
        pool=labels_of(wanted).get(POOL),
        source=source_of(wanted),
        sent=baseline.sent,
        filled=baseline.filled,
    )


def renewed(recorded: Entry | None, fresh: Entry, stored: Json) -> Entry:
    """The entry to store. One that still holds is kept, so that a new default or an allowed addition is no change."""
    if not recorded or replace(recorded, filled=fresh.filled) != fresh:
        return fresh
    return fresh if drift.differences(stored, recorded.baseline) else recorded


def _decode(stored: Json | None) -> Inventory:
    if not stored:
        return {}
    try:
        text = zlib.decompress(base64.b64decode(stored["binaryData"][KEY]))
        record = cast(StoredInventory, read_record(text, f"The {TITLE}"))
        return {name: Entry(**fields) for name, fields in record["objects"].items()}
    except (KeyError, TypeError, ValueError, zlib.error):
        raise FleetError(f"The {TITLE} is damaged. Remove it, and run the site playbook.") from None


def _encode(entries: Inventory) -> dict[str, str]:
    """Compressed, since a ConfigMap holds 1 MiB and the paths repeat."""
    text = write_record({"objects": {name: asdict(entry) for name, entry in entries.items()}})
    return {KEY: base64.b64encode(zlib.compress(text.encode())).decode()}


def read(client: Client) -> Inventory:
    return _decode(client.get(PATH))


def lists(client: Client, item: Json) -> bool:
    """Whether we applied an object of this name. An account that may not read the record goes by the object alone."""
    try:
        return title(item) in read(client)
    except ApiError as error:
        if error.status != 403:
            raise
        return False


def _write(client: Client, stored: Json | None, entries: Inventory) -> None:
    if stored:
        patch = {"metadata": {"resourceVersion": stored["metadata"]["resourceVersion"]}, "binaryData": _encode(entries)}
        client.request("PATCH", PATH, patch, kind="application/merge-patch+json")
        return
    metadata = {"name": NAME, "namespace": SYSTEM_NAMESPACE, "labels": {**OURS, SCOPE: "gpufleet.objects"}}
    config_map = ownership.stamped({"metadata": metadata, "binaryData": _encode(entries)})
    client.request("POST", f"{NAMESPACE_PATH}/configmaps", config_map)


def _has_namespace(client: Client) -> bool:
    namespace = client.get(NAMESPACE_PATH)
    return namespace is not None and not is_leaving(namespace)


def update(client: Client, edit: Callable[[Inventory], Inventory], check_mode: bool) -> list[str]:
    """Returns the titles whose entries differ. `edit` is called again if another run wrote first."""
    for __ in attempts_at_conflict():
        stored = client.get(PATH)
        before = _decode(stored)
        after = edit(before)
        differing = sorted(name for name in {*before, *after} if before.get(name) != after.get(name))
        if not differing or not (stored or _has_namespace(client)):
            return []
        try:
            if not check_mode:
                _write(client, stored, after)
            return differing
        except ApiError as error:
            if error.status != 409:
                raise
    raise FleetError(f"The {TITLE} is being changed by another run at the same time. Run again.")
