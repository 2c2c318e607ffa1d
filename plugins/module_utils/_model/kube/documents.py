"""Manifests before they are sent, and as a diff shows them. No I/O."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterator

from ..._base import secrets
from ..._base.digests import digest
from ..._base.errors import FleetError
from ..._base.types import Diff, Json
from ..names import MONITORING_NAMESPACE, OURS, SCOPE
from .objects import full_name, labels_of, name_of
from .ownership import has_our_scope

WORKLOADS = ("DaemonSet", "Deployment", "StatefulSet")
CHECKSUM = "gpufleet/config-checksum"
PROMETHEUS_CONFIG = f"ConfigMap {MONITORING_NAMESPACE}/prometheus"
# A diff shows a wholly new file of ours up to this many characters. The dashboards and the rules are longer.
LONGEST_NEW_FILE = 8000
VOLATILE_METADATA = ("managedFields", "resourceVersion", "generation", "uid", "creationTimestamp")
VOLATILE_ANNOTATIONS = (
    "deprecated.daemonset.template.generation",
    "deployment.kubernetes.io/revision",
    "kubectl.kubernetes.io/last-applied-configuration",
)


def title(item: Json) -> str:
    return f"{item['kind']} {full_name(item)}"


def _load(text: str) -> object:
    import yaml

    try:
        documents = [document for document in yaml.safe_load_all(text) if document is not None]
    except yaml.YAMLError as error:
        # The parser's own message quotes the text, which may be a Secret's.
        mark = getattr(error, "problem_mark", None)
        place = f", at its line {mark.line + 1}" if mark else ""
        raise FleetError(f"A definition is not valid YAML{place}.") from None
    if any(isinstance(document, str) for document in documents):
        raise FleetError(
            "A definition is plain text, not a manifest. For a file, use lookup('ansible.builtin.file', PATH)."
        )
    # YAML has dates, and JSON does not.
    return json.loads(json.dumps(documents, default=str))


def _manifest(definition: object) -> Json:
    """A checked copy."""
    if not (
        isinstance(definition, dict)
        and {"apiVersion", "kind"} <= set(definition)
        and isinstance(definition.get("metadata"), dict)
    ):
        raise FleetError("Each definition needs apiVersion, kind and metadata.name.")
    name = definition["metadata"].get("name")
    if not isinstance(name, str) or not name:
        raise FleetError(f"A {definition['kind']} has no metadata.name.")
    return copy.deepcopy(definition)


def _flatten(definition: object) -> Iterator[Json]:
    if isinstance(definition, str):
        yield from _flatten(_load(definition))
    elif isinstance(definition, list):
        for entry in definition:
            yield from _flatten(entry)
    elif isinstance(definition, dict) and definition.get("kind") == "List":
        yield from _flatten(definition.get("items") or [])
    else:
        yield _manifest(definition)


def _mentioned(value: object) -> Iterator[str]:
    """The ConfigMaps that a pod's spec refers to."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if key in ("configMap", "configMapRef", "configMapKeyRef") and isinstance(inner, dict):
                yield inner.get("name", "")
            yield from _mentioned(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _mentioned(inner)


def _add_checksum(workload: Json, items: list[Json]) -> None:
    template = (workload.get("spec") or {}).get("template") or {}
    names = set(_mentioned(template))
    same_namespace = (
        item for item in items if item["metadata"].get("namespace") == workload["metadata"].get("namespace")
    )
    contents = [
        (item.get("data"), item.get("binaryData"))
        for item in same_namespace
        if item["kind"] == "ConfigMap" and name_of(item) in names
    ]
    if contents:
        metadata = template.setdefault("metadata", {})
        metadata["annotations"] = {**(metadata.get("annotations") or {}), CHECKSUM: digest(contents)}


def prepare(definitions: object, scope: str) -> list[Json]:
    """The objects with our labels, ordered so that what a pod needs is there before it."""
    items = list(_flatten(definitions))
    seen = set()
    for item in items:
        if title(item) in seen:
            raise FleetError(f"{title(item)} is defined twice. Remove one.")
        seen.add(title(item))
        item["metadata"]["labels"] = {**labels_of(item), **OURS}
        # A Namespace is shared between scopes.
        if item["kind"] != "Namespace":
            item["metadata"]["labels"][SCOPE] = scope
        if item["kind"] in WORKLOADS:
            _add_checksum(item, items)
    return sorted(items, key=lambda item: (item["kind"] != "Namespace", item["kind"] in (*WORKLOADS, "Pod", "Job")))


def essence(item: Json | None) -> Json:
    """What a user would call the object's content."""
    if not item:
        return {}
    metadata = {key: value for key, value in item["metadata"].items() if key not in VOLATILE_METADATA}
    annotations = metadata.pop("annotations", None) or {}
    if lasting := {key: value for key, value in annotations.items() if key not in VOLATILE_ANNOTATIONS}:
        metadata["annotations"] = lasting
    return {key: value for key, value in item.items() if key != "status"} | {"metadata": metadata}


def _without_credentials(text: str) -> str:
    """Prometheus's configuration for a diff. The first release stored queries and headers in its ConfigMap."""
    import yaml

    try:
        document = yaml.safe_load(text)
    except yaml.YAMLError:
        return secrets.HIDDEN
    shown = secrets.hidden(document)
    return text if shown == document else yaml.safe_dump(shown, sort_keys=False, width=1000)


def _hide_secret_values(old: Json, new: Json) -> None:
    """Replaces each value of a Secret, on both sides, with a note of whether it changed."""
    for section in ("data", "stringData"):
        earlier = old.get(section) or {}
        if new.get(section):
            new[section] = {
                key: "(hidden)" if earlier.get(key, value) == value else "(hidden, changed)"
                for key, value in new[section].items()
            }
        if earlier:
            old[section] = dict.fromkeys(earlier, "(hidden)")


def abridged(text: str) -> str:
    """A wholly new file for a diff. A long one has no earlier version to compare with, and would bury the rest."""
    if len(text) <= LONGEST_NEW_FILE:
        return text
    return f"(a new file of {len(text):,} characters, {digest(text)})"


def diff_of(before: Json | None, after: Json | None) -> Diff:
    import yaml

    old, new = essence(before), essence(after)
    item = after or before or {}
    if item["kind"] == "Secret":
        _hide_secret_values(old, new)
    for side in (old, new):
        if title(item) == PROMETHEUS_CONFIG and "prometheus.yml" in (side.get("data") or {}):
            side["data"] = {**side["data"], "prometheus.yml": _without_credentials(side["data"]["prometheus.yml"])}
        if side.get("binaryData"):
            side["binaryData"] = {key: f"(binary, {digest(value)})" for key, value in side["binaryData"].items()}
    if not old and item["kind"] == "ConfigMap" and new.get("data") and has_our_scope(item):
        new["data"] = {name: abridged(text) for name, text in new["data"].items()}
    before_text, after_text = (yaml.safe_dump(side) if side else "" for side in (old, new))
    return {"before_header": title(item), "after_header": title(item), "before": before_text, "after": after_text}
