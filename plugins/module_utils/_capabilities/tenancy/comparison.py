"""A tenant's quota, limit range and network policies, held against the description with no dry run. No I/O."""

from __future__ import annotations

from ..._base.types import Json
from ..._clients.kube.inventory import Entry, source_of
from ..._model.kube import drift
from ..._model.kube.quantities import amount

KINDS = ("ResourceQuota", "LimitRange", "NetworkPolicy")


def _amounts(quantities: dict[str, str]) -> dict[str, str]:
    """The quantities in one spelling. The server rewrites 0.5 as 500m, and 1024Mi as 1Gi."""
    return {key: str(amount(text).normalize()) for key, text in quantities.items()}


def _limit(limit: Json) -> Json:
    filled = {**limit, "defaultRequest": {**limit.get("default", {}), **limit.get("defaultRequest", {})}}
    return {key: _amounts(value) if isinstance(value, dict) else value for key, value in filled.items()}


def _rules(value: object, key: str = "") -> object:
    """A network policy's rules as the server stores them: it drops what is empty, and a port's default is TCP."""
    if isinstance(value, list):
        return [_rules(entry, key) for entry in value]
    if not isinstance(value, dict):
        return value
    kept = {
        name: _rules(inner, name) for name, inner in value.items() if inner or (inner == {} and name != "matchLabels")
    }
    return {"protocol": "TCP", **kept} if key == "ports" else kept


def _canonical(item: Json) -> Json:
    spec = item.get("spec", {})
    if item["kind"] == "ResourceQuota":
        return {**item, "spec": {**spec, "hard": _amounts(spec.get("hard", {}))}}
    if item["kind"] == "LimitRange":
        return {**item, "spec": {**spec, "limits": list(map(_limit, spec.get("limits") or []))}}
    return {**item, "spec": _rules(spec)}


def missing_limits(wanted: Json, live: Json | None) -> list[str]:
    """The keys of a quota that do not have their described amount."""
    hard = wanted["spec"]["hard"]
    present = _amounts((live or {}).get("spec", {}).get("hard", {}))
    return [f"{key}={hard[key]}" for key, limit in _amounts(hard).items() if present.get(key) != limit]


def differences(wanted: Json, live: Json, recorded: Entry | None) -> list[str]:
    """Where the live object differs from the wanted one."""
    # While the description is the one that was applied, the record is better evidence: it knows what webhooks did.
    if recorded and recorded.source == source_of(wanted):
        return drift.differences(live, recorded.baseline)
    expected = _canonical(wanted)
    return drift.differences(_canonical(live), drift.baseline(expected, expected))
