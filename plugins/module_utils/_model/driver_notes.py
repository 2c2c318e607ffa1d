"""What a patch that `driver_record` made means, in the plan's words. No I/O."""

from __future__ import annotations

from .._base.types import Json
from . import predictions
from .kube.objects import labels_of, name_of
from .names import PAUSED
from .records import driver_record


def predicted(node: Json, patch: Json) -> predictions.Change:
    name = name_of(node)
    if PAUSED in labels_of(patch):
        if labels_of(patch)[PAUSED]:
            return predictions.on_node(f"label {PAUSED}", name, ["until the node has a driver"], action="add")
        return predictions.on_node(f"label {PAUSED}", name, ["the node has a driver now"], action="remove")

    before = driver_record.read(node)
    after = driver_record.read({"metadata": {"name": name, **patch["metadata"]}})
    details = []
    if after["waits"] != before["waits"]:
        details.append(f"notes that {after['waits'] or 'no new driver'} is due")
    details += [f"notes that {version} failed" for version in after["failed"] if version not in before["failed"]]
    details += [f"forgets that {version} failed" for version in before["failed"] if version not in after["failed"]]
    return predictions.on_node(f"annotation {driver_record.DRIVER}", name, details)
