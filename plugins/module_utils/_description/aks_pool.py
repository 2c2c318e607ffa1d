"""A node pool as the user writes it, checked and put in Azure's words. No I/O."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from .._base import values
from .._base.errors import FleetError
from .._base.syntax import taint_text
from .._base.types import Json
from .._base.values import Parser, Section
from .._model.azure import sizes

SPOT_KEY = "kubernetes.azure.com/scalesetpriority"
RESERVED_LABEL = r"(kubernetes\.azure\.com|(?!(.*\.)?(node|kubelet)\.kubernetes\.io/)(.*\.)?(kubernetes|k8s)\.io)/.*"
# Azure owns these, or another key sets them.
NOT_PASSED = (
    "nodeLabels",
    "nodeTaints",
    "tags",
    "nodeImageVersion",
    "provisioningState",
    "eTag",
    "count",
    "minCount",
    "maxCount",
    "enableAutoScaling",
)
name = values.matching(r"[a-z][a-z0-9]{0,11}", "gpu1: up to 12 lower-case letters and digits")


def spelled(*choices: str) -> Parser[str]:
    """Takes any letter case, with or without underscores, and gives Azure's spelling."""
    spellings = {choice.lower(): choice for choice in choices}
    return lambda value, where: spellings[values.one_of(*spellings)(str(value).replace("_", ""), where)]


def between(least: int, most: int) -> Parser[int]:
    def parse(value: object, where: str) -> int:
        if values.whole_number(least)(value, where) > most:
            raise FleetError(f"{where} must be {most} or less, and is {value}.")
        return int(str(value))

    return parse


def _minutes(least: int, most: int) -> Parser[int]:
    def parse(value: object, where: str) -> int:
        minutes, rest = divmod(values.seconds(value, where), 60)
        if rest or not least <= minutes <= most:
            raise FleetError(
                f"{where}: Azure takes whole minutes from {least}m to {most}m, and this is {value}. A bare number is"
                " seconds."
            )
        return minutes

    return parse


def _price(value: object, where: str) -> float:
    if not re.fullmatch(r"-1(\.0)?|(?=.*[1-9])[0-9]+(\.[0-9]{1,5})?", str(value).strip()):
        raise FleetError(
            f"{where} must be a price in US dollars with up to 5 decimals, or -1 for the on-demand price, and is"
            f" {value!r}."
        )
    return float(str(value))


_share = values.share(r"[0-9]{1,4}|(100|[0-9]{1,2})%", "1 or 33%")
FIELDS: dict[str, tuple[str, Parser[object]]] = {
    "vm_size": ("vmSize", values.matching(r"\w+", "Standard_NC24ads_A100_v4")),
    "zones": (
        "availabilityZones",
        lambda value, where: sorted(
            values.matching("[1-9]", "[1, 2]")(zone, where) for zone in values.names(value, where)
        ),
    ),
    "spot": ("scaleSetPriority", lambda value, where: "Spot" if values.boolean(value, where) else "Regular"),
    "spot_max_price": ("spotMaxPrice", _price),
    "eviction_policy": ("scaleSetEvictionPolicy", spelled("Delete", "Deallocate")),
    "os_sku": ("osSKU", values.matching(r"\w+", "Ubuntu2404 or AzureLinux")),
    "os_disk_type": ("osDiskType", spelled("Managed", "Ephemeral")),
    "os_disk_size_gb": ("osDiskSizeGB", between(30, 2048)),
    "subnet_id": (
        "vnetSubnetID",
        values.matching(
            r"(?i)/subscriptions/\S+/subnets/[^/\s]+", "/subscriptions/.../virtualNetworks/NET/subnets/NAME"
        ),
    ),
    "gpu_driver": ("gpuProfile.driver", spelled("Install", "None")),
    "management_mode": ("gpuProfile.nvidia.managementMode", spelled("Managed", "Unmanaged")),
    "max_surge": ("upgradeSettings.maxSurge", _share),
    "max_unavailable": ("upgradeSettings.maxUnavailable", _share),
    "drain_timeout": ("upgradeSettings.drainTimeoutInMinutes", _minutes(5, 1440)),
    "soak": ("upgradeSettings.nodeSoakDurationInMinutes", _minutes(0, 30)),
    "undrainable": ("upgradeSettings.undrainableNodeBehavior", spelled("Schedule", "Cordon")),
}
KEYS = (*FIELDS, "count", "min_count", "max_count", "tags", "properties")
MIG, MODE, DRIVER = "gpuInstanceProfile", FIELDS["management_mode"][0], FIELDS["gpu_driver"][0]
SURGE, UNAVAILABLE = FIELDS["max_surge"][0], FIELDS["max_unavailable"][0]


@dataclass(frozen=True)
class Wish:
    """`fields` are by dotted path, and None there means absent. What is left out, or None elsewhere, stays as found.

    A change of one of the `guarded_labels` would end a pod.
    """

    name: str
    fields: Json = field(default_factory=dict)
    tags: dict[str, str] | None = None
    labels: dict[str, str] | None = None
    taints: list[Json] | None = None
    take_over: bool = False
    guarded_labels: frozenset[str] = frozenset()


def flatten(properties: Mapping[str, object], prefix: str = "") -> Json:
    nested = (
        flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
        for key, value in properties.items()
    )
    return {path: value for part in nested for path, value in part.items()}


def _passed(value: object, where: str) -> Json:
    if not isinstance(value, Mapping):
        raise FleetError(f"{where} must be a map of Azure's own names, such as {{maxPods: 110}}.")
    fields = flatten(value)
    keys = {path: key for key, (path, __) in FIELDS.items()}
    for path in fields:
        if path in keys or path.partition(".")[0] in (*NOT_PASSED, MIG):
            raise FleetError(
                f"{where}.{path} cannot be passed here. "
                + (f"Use {keys[path]}." if path in keys else "Use the key that sets it, or remove it.")
            )
        if "_" in path:
            raise FleetError(f"{where}.{path} is not one of Azure's names, which are like maxPods.")
    return fields


def _tags(value: object, where: str) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise FleetError(f"{where} must be a map, such as {{team: research}}.")
    key = values.matching(
        r"(?i)(?!gpufleet)[^<>%&\\?/]{1,512}", "cost-centre, without <>%&\\?/ and not starting with gpufleet"
    )
    return {
        key(tag, where): values.matching(r".{0,256}", "up to 256 characters")(text, f"{where}.{tag}")
        for tag, text in value.items()
    }


def _scale(given: Section) -> Json:
    count, least, most = (given.optional(key, between(0, 1000)) for key in ("count", "min_count", "max_count"))
    if most is None and least is not None:
        raise FleetError(f"{given.prefix}max_count is missing, and min_count needs it.")
    if most is None:
        return {} if count is None else {"enableAutoScaling": False, "minCount": None, "maxCount": None, "count": count}
    first = least or 0 if count is None else count
    if not (least or 0) <= first <= most:
        raise FleetError(
            f"{given.prefix}min_count, count and max_count must not fall in that order. With autoscaling, count is only"
            " the first size."
        )
    return {"enableAutoScaling": True, "minCount": least or 0, "maxCount": most, "count": first}


def is_zero(share: object) -> bool:
    return int(str(share).rstrip("%")) == 0


def _pace(fields: Json, where: str) -> Json:
    """Azure takes surge nodes or unavailable ones, and exactly one of the two."""
    given = {path: not is_zero(fields[path]) for path in (SURGE, UNAVAILABLE) if path in fields}
    if given and fields.get("scaleSetPriority") == "Spot":
        raise FleetError(f"{where}max_surge and max_unavailable are not for a Spot pool. Remove them.")
    if sum(given.values()) == 2 or (SURGE in given and not any(given.values())):
        raise FleetError(f"{where}max_surge or max_unavailable must be above 0, and only one of them.")
    return {path: "0" for path in (SURGE, UNAVAILABLE) if path not in given and any(given.values())}


def parse(given: Section, pool: str) -> Wish:
    fields = {
        path: parser(given.values[key], given.prefix + key) for key, (path, parser) in FIELDS.items() if key in given
    }
    if fields.get("scaleSetPriority") != "Spot" and (
        key := next((key for key in ("spot_max_price", "eviction_policy") if key in given), None)
    ):
        raise FleetError(f"{given.prefix}{key} is for a Spot pool. Add spot: true, or remove it.")
    if (fields.get(MODE), fields.get(DRIVER)) == ("Managed", "None"):
        raise FleetError(f"{given.prefix}gpu_driver: a managed pool always has AKS's driver. Remove one of the two.")
    return Wish(
        pool,
        {**given.get("properties", _passed, {}), **fields, **_scale(given), **_pace(fields, given.prefix)},
        given.optional("tags", _tags),
    )


def check_mig(vm_size: str | None, where: str) -> None:
    size = sizes.of(vm_size)
    if size and not size.mig_memory:
        raise FleetError(
            f"{where}: AKS sets MIG on A100, H100 and H200 sizes, and {vm_size} has {size.model}. Choose another size,"
            " or use time_slicing."
        )


def own_labels(labels: dict[str, str], where: str) -> dict[str, str]:
    """Without Spot's own, which Azure sets."""
    own = {key: value for key, value in labels.items() if (key, value) != (SPOT_KEY, "spot")}
    if reserved := next((key for key in own if re.fullmatch(RESERVED_LABEL, key)), None):
        raise FleetError(f"{where}: AKS keeps the domain of {reserved} for itself. Choose another key.")
    return own


def own_taints(taints: list[Json]) -> list[Json]:
    return [taint for taint in taints if taint_text(taint) != f"{SPOT_KEY}=spot:NoSchedule"]
