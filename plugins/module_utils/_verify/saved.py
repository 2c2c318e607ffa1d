"""Evidence as JSON: what the user's own checks query, and what is saved to be judged again."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any, NotRequired, TypedDict, cast

from .._base import user_files
from .._base.errors import FleetError
from .._base.types import Json
from .._description.pools import Pool
from .._model.checks.check import Check, released_namespace
from .._model.dra import NodeDra
from .._model.kube.ownership import VERDICT, has_our_label
from .._model.metrics.scrape import DeviceKey, Scrape, Series
from .._model.node.evidence import HostEvidence
from .._model.node.gpus import add_remedies
from .._model.owners import Owners
from .._model.records.versioned import Versioned, read_record
from .._model.scope import Scope
from .._model.status import Status
from .model import Case, ContainerTest, Evidence, ExporterPage, Gap, GpuPast, Stored
from .report import report

# The fields of `Evidence` that may be a Gap, and their keys in the file.
SOURCES = {"host": "host", "scrape": "exporter", "stored": "prometheus", "container": "container"}
SERIES_FIELDS = [field.name for field in fields(Series)]
# The fields of `Series` that are sets.
SETS = ("pods", "targets", "places")

# The fields of a dataclass, by name.
Fields = Mapping[str, object]
# A part of a file that has been decoded, and not yet checked.
Decoded = dict[str, Any]


class SavedGap(TypedDict):
    status: Status
    reason: str
    remedy: str | None
    timed_out: bool


class SavedNode(TypedDict):
    """The `Evidence` of one node. A source that was not read is null, and `gaps` says why."""

    pool: Fields
    node: Json
    pods: list[Json]
    own_plugin: bool
    time: float
    energy_still_for: float | None
    lasting: list[str] | None
    host: HostEvidence | None
    exporter: Fields | None
    prometheus: Fields | None
    container: ContainerTest | None
    dra: NodeDra | None
    only_namespaces: list[str] | None
    gaps: dict[str, SavedGap]


class StoredCase(Versioned):
    """An evidence.json, as it is read back."""

    fleet: str | None
    nodes: list[Decoded]
    observed: list[Decoded]
    # Release 0.1.0 saved none of these.
    scope: NotRequired[Decoded]
    owners: NotRequired[dict[str, Owners]]
    history: NotRequired[list[GpuPast] | None]
    in_maintenance: NotRequired[list[str]]


def _series_as_json(key: DeviceKey, series: Series) -> Fields:
    uuid, instance = key
    as_lists = {name: sorted(getattr(series, name)) for name in SETS}
    by_name = {name: getattr(series, name) for name in SERIES_FIELDS}
    return {"uuid": uuid, "gpu_instance_id": instance, **by_name, **as_lists}


def _metrics_as_json(source: Scrape | Stored | Gap) -> Fields | None:
    if isinstance(source, Gap):
        return None
    return {**vars(source), "devices": [_series_as_json(key, series) for key, series in source.devices.items()]}


def _gaps(evidence: Evidence) -> dict[str, SavedGap]:
    sources = {key: getattr(evidence, attribute) for attribute, key in SOURCES.items()} | {"dra": evidence.dra}
    return {
        key: SavedGap(status=gap.status, reason=gap.reason, remedy=gap.remedy, timed_out=gap.timed_out)
        for key, gap in sources.items()
        if isinstance(gap, Gap)
    }


def node_as_json(evidence: Evidence) -> SavedNode:
    return {
        "pool": asdict(evidence.pool),
        "node": evidence.node,
        "pods": evidence.pods,
        "own_plugin": evidence.own_plugin,
        "time": evidence.time,
        "energy_still_for": evidence.energy_still_for,
        "lasting": evidence.lasting,
        "host": evidence.answer,
        "exporter": _metrics_as_json(evidence.scrape),
        "prometheus": _metrics_as_json(evidence.stored),
        "container": None if isinstance(evidence.container, Gap) else evidence.container,
        "dra": evidence.dra_state,
        "only_namespaces": evidence.only_namespaces,
        "gaps": _gaps(evidence),
    }


def dump(case: Case) -> str:
    nodes = list(map(node_as_json, case.nodes))
    observed = list(map(asdict, case.observed))
    head = {"format": 1, "fleet": case.fleet, "scope": report.scope_entry(case), "owners": case.owners}
    tail = {"history": case.history, "in_maintenance": case.in_maintenance}
    return json.dumps({**head, "nodes": nodes, "observed": observed, **tail})


def _devices_from_json(entries: list[Decoded]) -> dict[DeviceKey, Series]:
    devices = {}
    for entry in entries:
        key = (entry.pop("uuid"), entry.pop("gpu_instance_id"))
        entry.update({name: frozenset(entry[name]) for name in SETS})
        devices[key] = Series(**entry)
    return devices


def _node_from_json(entry: Decoded) -> Evidence:
    entry["pool"] = Pool(**entry["pool"])
    # An earlier release saved only the labels.
    entry["pods"] = [{VERDICT: True, **pod} if has_our_label(pod) else pod for pod in entry["pods"]]
    if entry["host"]:
        add_remedies(entry["host"]["nvml"])
    for key, kind in (("exporter", ExporterPage), ("prometheus", Stored)):
        if source := entry[key]:
            source["devices"] = _devices_from_json(source["devices"])
            entry[key] = kind(**source)
    gaps = entry.pop("gaps")
    for attribute, key in SOURCES.items():
        entry[attribute] = entry.pop(key) or Gap(**gaps[key])
    if "dra" in gaps:
        entry["dra"] = Gap(**gaps["dra"])
    return Evidence(**entry)


def _check_from_json(entry: Decoded) -> Check:
    entry.setdefault("namespace", released_namespace(entry["id"], entry["message"]))
    return Check(**entry)


def load(path: str) -> Case:
    text = user_files.read(path, "The evidence", user_files.EVIDENCE)
    stored = cast(StoredCase, read_record(text, f"The evidence {path}"))
    try:
        nodes = list(map(_node_from_json, stored["nodes"]))
        observed = list(map(_check_from_json, stored["observed"]))
        scope = stored.get("scope", {})
        return Case(
            stored["fleet"],
            nodes,
            observed,
            scope=Scope.from_names(scope),
            other_nodes=scope.get("other_nodes", []),
            owners=stored.get("owners", {}),
            history=stored.get("history"),
            in_maintenance=stored.get("in_maintenance", []),
        )
    except (KeyError, TypeError, AttributeError):
        raise FleetError(f"{path} is not the evidence.json of a verify run.") from None
