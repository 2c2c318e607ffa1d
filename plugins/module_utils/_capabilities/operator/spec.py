"""The settings of the GPU Operator that we change, each by its dotted path in the operator's spec. No I/O."""

from __future__ import annotations

from typing import cast

from ..._base.types import Json
from ..._model.kube.objects import annotations_of
from ..._model.records.versioned import Versioned, read_record
from ..._plan.gpu_operator import REPLACED, Operator

VERSION = "driver.version"
TOLERATIONS = "daemonsets.tolerations"
HOST_PID = "dcgmExporter.hostPID"
# Each of these names a ConfigMap.
COUNTERS_CONFIG = "dcgmExporter.config.name"
LAYOUTS_CONFIG = "migManager.config.name"
SHARING_CONFIG = "devicePlugin.config.name"
# The scope of those ConfigMaps. It is not under "gpufleet.": they must outlive a teardown that leaves a node's layout.
OWN_SCOPE = "gpufleet-operator"


class ReplacedRecord(Versioned):
    """Our annotation on the operator. `values` are parts of its spec, by path."""

    values: Json


def replaced_in(operator: Operator) -> Json:
    """The values that ours replaced, by path."""
    text = annotations_of(operator.item).get(REPLACED)
    if not text:
        return {}
    record = cast(ReplacedRecord, read_record(text, f"The annotation {REPLACED} of {operator.title}"))
    return dict(record["values"])


def nested(values: Json) -> Json:
    """Values by path, as a part of the spec."""
    spec: Json = {}
    for path, value in values.items():
        *parents, last = path.split(".")
        inner = spec
        for key in parents:
            inner = inner.setdefault(key, {})
        inner[last] = value
    return spec
