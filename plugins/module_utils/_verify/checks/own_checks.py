"""The user's own checks: JMESPath expressions over a node's evidence. No I/O."""

from __future__ import annotations

from ..._description.user_checks import OwnCheck
from ..._model.checks.check import Check
from ..._model.kube.objects import is_ready
from ..._model.status import Status
from .. import saved
from ..model import Evidence
from ..saved import SavedNode

FIELDS_OF_EMPTY_LISTS = {"pid", "pod_uid", "profile", "gpu_instance_id", "resource", "ids"}
# Kubernetes' objects may rightly lack any key.
KUBERNETES_FIELDS = {"node", "pods"}
MOST_CHARACTERS = 200


def _fields(tree: object) -> set[str]:
    """The fields that a parsed expression names."""
    if not isinstance(tree, dict):
        return set()
    if tree["type"] == "field":
        return {tree["value"]}
    return {name for child in tree["children"] for name in _fields(child)}


def _keys(value: object) -> set[str]:
    """The keys of a document, at any depth."""
    if isinstance(value, dict):
        return set(value).union(*map(_keys, value.values()))
    if isinstance(value, list):
        return {key for entry in value for key in _keys(entry)}
    return set()


def _absent_fields(named: set[str], document: SavedNode) -> set[str]:
    """The fields that look mistyped. Such a field is null, and a filter on null finds nothing wrong."""
    if named & KUBERNETES_FIELDS:
        return set()
    return named - _keys(document) - FIELDS_OF_EMPTY_LISTS


def _evaluate(rule: OwnCheck, document: SavedNode) -> object:
    """The expression's value, or the text of its error."""
    try:
        return rule.that.search(document)
    except (ValueError, TypeError) as error:
        return " ".join(str(error).split())


def _judge(evidence: Evidence, rule: OwnCheck, document: SavedNode) -> Check:
    named = _fields(rule.that.parsed)
    # An expression over a source that is null can come out true, which must not pass.
    for source, gap in document["gaps"].items():
        if source in named:
            status: Status = "skipped" if gap["status"] == "skipped" else "unknown"
            return evidence.check(rule.id, status, gap["reason"])
    answer = _evaluate(rule, document)
    if answer is False:
        return evidence.check(rule.id, rule.status, rule.message, rule.remedy)
    if answer is not True:
        message = f"its expression gives {str(answer)[:MOST_CHARACTERS]}, not true or false"
        return evidence.check(rule.id, "unknown", message, "Try it on a saved evidence.json.")
    if typos := _absent_fields(named, document):
        message = f"the evidence has no field {min(typos)}"
        return evidence.check(rule.id, "unknown", message, "Look its name up in a saved evidence.json.")
    return evidence.check(rule.id, "pass", f"this holds: {rule.that.expression}")


def of_node(evidence: Evidence, rules: list[OwnCheck]) -> list[Check]:
    rules = [rule for rule in rules if not rule.pools or evidence.pool.name in rule.pools]
    if not rules or not is_ready(evidence.node):
        return []
    document = saved.node_as_json(evidence)
    return [_judge(evidence, rule, document) for rule in rules]
