"""gpufleet_operator: the vendors' operators that Helm is to install."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from .._base import values
from .._base.errors import FleetError
from .._base.types import Json
from .._base.values import Section
from . import cache

KEYS = ("chart", "version", "repository", "release", "namespace", "values")
# The release and the namespace of each vendor's own guide.
USUAL = {"nvidia": ("gpu-operator", "gpu-operator"), "amd": ("amd-gpu-operator", "kube-amd-gpu")}


@dataclass(frozen=True)
class Chart:
    chart: str
    version: str | None
    repository: str | None
    release: str
    namespace: str
    values: Json = field(repr=False)


def _values(value: object, where: str) -> Json:
    if not isinstance(value, Mapping):
        raise FleetError(f"{where} must be a map, as in the chart's values.yaml.")
    return dict(value)


def _chart(vendor: str, value: object, where: str) -> Chart:
    given = Section(value, where, KEYS)
    if any(re.match(r"\s*\w+://[^/]*@", str(given.values.get(key))) for key in ("chart", "repository")):
        raise FleetError(f"{where} must hold no password, since logs would show it. Log helm in beforehand.")
    chart = given.required("chart", values.matching(r"[^-\s].*", "gpu-operator, an oci:// address, or a path"))
    version = values.matching(r"v?[0-9]+\.[0-9]+\.[0-9]+[\w.+-]*", '"v26.7.0"')
    return Chart(
        chart=chart,
        # The newest would change under a run that asks for nothing.
        version=given.optional("version", version)
        if chart.startswith(("/", "."))
        else given.required("version", version),
        repository=given.optional("repository", values.matching(r"https?://\S+", "https://charts.example")),
        release=given.get("release", cache.namespace, USUAL[vendor][0]),
        namespace=given.get("namespace", cache.namespace, USUAL[vendor][1]),
        values=given.get("values", _values, {}),
    )


def parse(value: object, where: str) -> dict[str, Chart]:
    given = Section(value, where, USUAL)
    return {vendor: _chart(vendor, entry, given.prefix + vendor) for vendor, entry in given.values.items()}
