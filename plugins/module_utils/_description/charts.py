"""gpufleet_operator: the vendors' operators that Helm is to install."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from .._base import syntax, values
from .._base.errors import FleetError
from .._base.types import Json
from .._base.values import Section
from .._model.owners import Vendor

KEYS = ("chart", "version", "repository", "release", "namespace", "values")
# The release and the namespace of each vendor's own guide.
USUAL: dict[Vendor, tuple[str, str]] = {
    "nvidia": ("gpu-operator", "gpu-operator"),
    "amd": ("amd-gpu-operator", "kube-amd-gpu"),
}
_version = values.matching(r"v?[0-9]+\.[0-9]+\.[0-9]+[\w.+-]*", '"v26.7.0"')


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


def _chart(vendor: Vendor, value: object, where: str) -> Chart:
    given = Section(value, where, KEYS)
    if any(re.match(r"\s*\w+://[^/]*@", str(given.values.get(key))) for key in ("chart", "repository")):
        raise FleetError(f"{where} must hold no password, since logs would show it. Log helm in beforehand.")
    chart = given.required("chart", values.matching(r"[^-\s].*", "gpu-operator, an oci:// address, or a path"))
    # A chart that is fetched needs a version, since the newest would change under a run that asks for nothing.
    is_local = chart.startswith(("/", "."))
    version = given.optional("version", _version) if is_local else given.required("version", _version)
    usual_release, usual_namespace = USUAL[vendor]
    return Chart(
        chart=chart,
        version=version,
        repository=given.optional("repository", values.matching(r"https?://\S+", "https://charts.example")),
        release=given.get("release", syntax.namespace, usual_release),
        namespace=given.get("namespace", syntax.namespace, usual_namespace),
        values=given.get("values", _values, {}),
    )


def parse(value: object, where: str) -> dict[Vendor, Chart]:
    given = Section(value, where, USUAL)
    vendors = [values.one_of(*USUAL)(key, where) for key in given.values]
    return {vendor: _chart(vendor, given.values[vendor], given.prefix + vendor) for vendor in vendors}
