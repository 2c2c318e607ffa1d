"""An exporter's page, or Prometheus's answer, reduced to which pods each device is labelled with. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from .._common import FleetError
from .counters import WITNESSES

# The GPU's UUID, and the id of the GPU instance under MIG. No label holds a MIG device's own UUID.
DeviceKey = tuple[str, int | None]


@dataclass
class Series:
    index: str = "?"
    profile: str | None = None
    pods: set[str] = field(default_factory=set)
    targets: set[str] = field(default_factory=set)
    # A target's own `pod` label has pushed the workload's name aside.
    displaced: bool = False


@dataclass(frozen=True)
class Scrape:
    witness: str | None
    devices: dict[DeviceKey, Series]


def by_device(label_sets: Iterable[Mapping[str, str]]) -> dict[DeviceKey, Series]:
    devices: dict[DeviceKey, Series] = {}
    for labels in label_sets:
        if labels.get("UUID"):
            instance = int(labels["GPU_I_ID"]) if labels.get("GPU_I_ID", "").isdigit() else None
            series = devices.setdefault((labels["UUID"], instance), Series(labels.get("gpu", "?"), labels.get("GPU_I_PROFILE") or None))
            if labels.get("pod"):
                series.pods.add(f"{labels.get('namespace', '')}/{labels['pod']}")
            if labels.get("instance"):
                series.targets.add(f"{labels.get('job', '')} at {labels['instance']}")
            series.displaced |= bool(labels.get("exported_pod"))
    return devices


def parse(page: str) -> Scrape:
    """Only one family is parsed: whole pages of a large fleet take minutes."""
    try:
        from prometheus_client.parser import text_string_to_metric_families
    except ImportError as error:
        raise FleetError("the controller's Python lacks prometheus-client. Run pip install -r on the collection's requirements.txt") from error

    for witness in WITNESSES:
        if lines := re.findall(rf"^{witness}\{{.*$", page, re.MULTILINE):
            try:
                return Scrape(witness, by_device(sample.labels for family in text_string_to_metric_families("\n".join(lines)) for sample in family.samples))
            except (ValueError, IndexError) as error:
                raise FleetError(f"its page is not in Prometheus's format ({error})") from None
    return Scrape(None, {})
