"""Each GPU's sensors and error counters, from the source that the hardware checks judged. No I/O."""

from __future__ import annotations

from collections.abc import Iterator

from ..._model.metrics.names import OWN_TO_AN_INSTANCE
from ..._model.metrics.scrape import Series
from ..model import Evidence
from .document import GpuReadings


def _of_whole_gpu(series: Series) -> dict[str, float]:
    if not series.profile:
        return series.readings
    return {name: value for name, value in series.readings.items() if name not in OWN_TO_AN_INSTANCE}


def of_node(evidence: Evidence) -> Iterator[GpuReadings]:
    """The values are shared with the evidence, since a large fleet has no memory to spare for a copy."""
    node, tool = evidence.name, evidence.tool
    if evidence.gpus is not None:
        for gpu in evidence.gpus:
            if gpu["uuid"] and gpu["health"]:
                yield {"node": node, "uuid": gpu["uuid"], "source": tool, "values": gpu["health"]}
        return
    by_gpu = {uuid: series for (uuid, __), series in (evidence.exported or {}).items()}
    for uuid, series in by_gpu.items():
        if values := _of_whole_gpu(series):
            yield {"node": node, "uuid": uuid, "source": "exporter", "values": values}
