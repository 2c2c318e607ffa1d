"""A Prometheus whose operator confines monitors and rules to their own namespace. No I/O."""

from __future__ import annotations

from .._base.types import Json
from .._model.kube.objects import full_name, name_of

RESOURCES = {"PodMonitor": "podmonitors", "PrometheusRule": "prometheusrules"}


def _exclusions(prometheus: Json) -> list[Json]:
    spec = prometheus["spec"]
    deprecated = [
        {"resource": "prometheusrules", "namespace": entry["ruleNamespace"], "name": entry["ruleName"]}
        for entry in spec.get("prometheusRulesExcludedFromEnforce") or []
    ]
    return [*(spec.get("excludedFromEnforcement") or []), *deprecated]


def _excludes(exclusion: Json, item: Json) -> bool:
    if (exclusion["resource"], exclusion["namespace"]) != (RESOURCES[item["kind"]], item["metadata"]["namespace"]):
        return False
    return exclusion.get("name", "") in ("", name_of(item))


def enforced_label(prometheus: Json, item: Json) -> str | None:
    """The label that the operator sets to this object's namespace, on every series that the object reads or writes."""
    if any(_excludes(exclusion, item) for exclusion in _exclusions(prometheus)):
        return None
    return prometheus["spec"].get("enforcedNamespaceLabel") or None


def how_to_exclude(namespace: str) -> str:
    return (
        f"Add {{resource: prometheusrules, namespace: {namespace}, name: gpufleet}} to its excludedFromEnforcement. "
        "On OpenShift, add that namespace to namespacesWithoutLabelEnforcement in user-workload-monitoring-config."
    )


def warnings_about(prometheus: Json, rule: Json) -> list[str]:
    """No rule can get round the label: the operator writes it last."""
    label = enforced_label(prometheus, rule)
    if not label:
        return []
    namespace = rule["metadata"]["namespace"]
    return [
        f"The Prometheus {full_name(prometheus)} has an enforcedNamespaceLabel, so the rules see and write only series "
        f"with {label}={namespace}, and their series and alerts may be wrong or absent. {how_to_exclude(namespace)}"
    ]
