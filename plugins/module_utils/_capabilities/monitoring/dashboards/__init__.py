"""The Grafana dashboards."""

from ...._base.types import Json
from . import fleet, node, pods, waste


def by_file() -> dict[str, Json]:
    return {
        "fleet.json": fleet.build(),
        "node.json": node.build(),
        "gpus-by-pod.json": pods.build(),
        "waste.json": waste.build(),
    }
