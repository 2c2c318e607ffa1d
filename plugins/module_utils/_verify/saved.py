"""Evidence as JSON: what users' own checks query, and what is saved to be judged again."""

from __future__ import annotations

import json
from dataclasses import asdict, fields
from typing import Any

from .._base import user_files
from .._base.errors import FleetError
from .._base.types import Json
from .._description.pools import Pool
from .._model.kube.ownership import VERDICT, has_our_label
from .._model.metrics.scrape import DeviceKey, Scrape, Series
from .._model.records.versioned import read_record
from .model import Case, Check, Evidence, Gap, Stored

SOURCES = {"host": "host", "scrape": "exporter", "stored": "prometheus", "container": "container"}
SETS = ("pods", "targets", "places")


def _source_as_json(source: Any) -> Any:
    if not isinstance(source, (Scrape, Stored)):
        return None if isinstance(source, Gap) else source
    devices = [
        {
            "uuid": uuid,
            "gpu_instance_id": instance,
            **vars(series),
            **{name: sorted(getattr(series, name)) for name in SETS},
        }
        for (uuid, instance), series in source.devices.items()
    ]
    return {**vars(source), "devices": devices}


def node_as_json(evidence: Evidence) -> Json:
    """A source that was not read is null, and `gaps` says why."""
    sources = {name: getattr(evidence, attribute) for attribute, name in SOURCES.items()}
    return {
        **{entry.name: getattr(evidence, entry.name) for entry in fields(evidence) if entry.name not in SOURCES},
        "pool": asdict(evidence.pool),
        **{name: _source_as_json(source) for name, source in sources.items()},
        "gaps": {name: asdict(source) for name, source in sources.items() if isinstance(source, Gap)},
    }


def _devices(entries: list[Json]) -> dict[DeviceKey, Series]:
    return {
        (entry.pop("uuid"), entry.pop("gpu_instance_id")): Series(
            **{**entry, **{name: set(entry[name]) for name in SETS}}
        )
        for entry in entries
    }


def _node_from_json(entry: Json) -> Evidence:
    gaps = entry.pop("gaps")
    # An earlier release saved only the labels.
    entry["pods"] = [{VERDICT: True, **pod} if has_our_label(pod) else pod for pod in entry["pods"]]
    for name, kind in (("exporter", Scrape), ("prometheus", Stored)):
        if entry[name]:
            entry[name] = kind(**{**entry[name], "devices": _devices(entry[name]["devices"])})
    sources = {attribute: entry.pop(name) or Gap(**gaps[name]) for attribute, name in SOURCES.items()}
    return Evidence(**{**entry, **sources, "pool": Pool(**entry["pool"])})


def dump(case: Case) -> str:
    return json.dumps(
        {
            "format": 1,
            "fleet": case.fleet,
            "nodes": list(map(node_as_json, case.nodes)),
            "observed": list(map(asdict, case.observed)),
        }
    )


def load(path: str) -> Case:
    stored = read_record(user_files.read(path, "The evidence", user_files.EVIDENCE), f"The evidence {path}")
    try:
        return Case(
            stored["fleet"],
            list(map(_node_from_json, stored["nodes"])),
            [Check(**check) for check in stored["observed"]],
        )
    except (KeyError, TypeError, AttributeError):
        raise FleetError(f"{path} is not the evidence.json of a verify run.") from None
