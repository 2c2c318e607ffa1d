"""Refusing what a later release has stored, before a run's first write."""

from __future__ import annotations

import json
from collections.abc import Iterator

from .._base.types import Json
from .._clients.kube.client import Client, selecting
from .._model.azure.identity import PREVIOUS_IMAGE
from .._model.kube.objects import annotations_of, full_name, name_of
from .._model.names import CACHE_SCOPE, MONITORING_NAMESPACE, SCOPE, SETUP, SYSTEM_NAMESPACE
from .._model.records import marks, pod_security
from .._model.records.driver_record import DRIVER
from .._model.records.ledger_record import CONFIG_MAPS, KEY, NAME
from .._model.records.maintenance_record import MAINTENANCE
from .._model.records.operator_record import RECORD
from .._model.records.versioned import read_record
from . import gpu_operator

NODE_RECORDS = (marks.RECORD, SETUP, MAINTENANCE, DRIVER, PREVIOUS_IMAGE, RECORD)


def _stored(
    client: Client, nodes: list[Json], operator: gpu_operator.Operator | None
) -> Iterator[tuple[str | None, str]]:
    """Each record's text, and where it is. The fleet's own record is checked as it is read."""
    for node in nodes:
        for key in NODE_RECORDS:
            yield annotations_of(node).get(key), f"The annotation {key} of node {name_of(node)}"
    for name in (SYSTEM_NAMESPACE, MONITORING_NAMESPACE):
        namespace = client.get(f"/api/v1/namespaces/{name}") or {}
        yield (
            annotations_of(namespace).get(pod_security.RECORD),
            f"The annotation {pod_security.RECORD} of namespace {name}",
        )
    if operator:
        yield (
            annotations_of(operator.item).get(gpu_operator.REPLACED),
            f"The annotation {gpu_operator.REPLACED} of {operator.title}",
        )
    slots = client.get(f"{CONFIG_MAPS}/{NAME}") or {}
    yield slots.get("data", {}).get(KEY), f"The ConfigMap {SYSTEM_NAMESPACE}/{NAME}"
    for item in client.each(CONFIG_MAPS, selecting({SCOPE: CACHE_SCOPE})):
        yield item.get("data", {}).get("cache.json"), f"The ConfigMap {full_name(item)}"


def _has_a_format(text: str) -> bool:
    try:
        return "format" in json.loads(text)
    except (ValueError, TypeError):
        return False


def refuse_later(client: Client, nodes: list[Json], operator: gpu_operator.Operator | None) -> None:
    """Refuses a record of a later format. A damaged one is left to its reader.

    The run's limits do not count, since the objects that pools share are rewritten too.
    """
    for text, where in _stored(client, nodes, operator):
        if text and _has_a_format(text):
            read_record(text, where)
