"""A node pool as the user writes it, checked and put in Azure's words. No I/O."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from .._base import values
from .._base.errors import FleetError
from .._base.syntax import taint_text
from .._base.types import Json
from .._base.values import Choice, Parser, Section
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


def spelled(*choices: Choice) -> Parser[Choice]:
    """A choice that takes any letter case, with or without underscores, and gives Azure's spelling."""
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
                f"{where}: Azure takes whole minutes from {least}m to {most}m, and this is {value}."
                " A bare number is seconds."
            )
        return minutes

    return parse


def _price(value: object, where: str) -> float:
    if not re.fullmatch(r"-1(\.0)?|(?=.*[1-9])[0-9]+(\.[0-9]{1,5})?", str(value).strip()):
        raise FleetError(
            f"{where} must be a price in US dollars with up to 5 decimals, or -1 for the on-demand price,"
            f" and is {value!r}."
        )
    return float(str(value))


def _zones(value: object, where: str) -> list[str]:
    zone = values.matching("[1-9]", "[1, 2]")
    return sorted(zone(entry, where) for entry in values.names(value, where))


def _priority(value: object, where: str) -> str:
    return "Spot" if values.boolean(value, where) else "Regular"


_subnet = values.matching(
    r"(?i)/subscriptions/\S+/subnets/[^/\s]+", "/subscriptions/.../virtualNetworks/NET/subnets/NAME"
)
_share = values.share(r"[0-9]{1,4}|(100|[0-9]{1,2})%", "1 or 33%")
# For each of our keys, the dotted path of Azure's property and the parser.
FIELDS: dict[str, tuple[str, Parser[object]]] = {
    "vm_size": ("vmSize", values.matching(r"\w+", "Standard_NC24ads_A100_v4")),
    "zones": ("availabilityZones", _zones),
    "spot": ("scaleSetPriority", _priority),
    "spot_max_price": ("spotMaxPrice", _price),
    "eviction_policy": ("scaleSetEvictionPolicy", spelled("Delete", "Deallocate")),
    "os_sku": ("osSKU", values.matching(r"\w+", "Ubuntu2404 or AzureLinux")),
    "os_disk_type": ("osDiskType", spelled("Managed", "Ephemeral")),
    "os_disk_size_gb": ("osDiskSizeGB", between(30, 2048)),
    "subnet_id": ("vnetSubnetID", _subnet),
    "gpu_driver": ("gpuProfile.driver", spelled("Install", "None")),
    "management_mode": ("gpuProfile.nvidia.managementMode", spelled("Managed", "Unmanaged")),
    "max_surge": ("upgradeSettings.maxSurge", _share),
    "max_unavailable": ("upgradeSettings.maxUnavailable", _share),
    "drain_timeout": ("upgradeSettings.drainTimeoutInMinutes", _minutes(5, 1440)),
    "soak": ("upgradeSettings.nodeSoakDurationInMinutes", _minutes(0, 30)),
    "undrainable": ("upgradeSettings.undrainableNodeBehavior", spelled("Schedule", "Cordon")),
}
KEYS = (*FIELDS, "count", "min_count", "max_count", "tags", "properties")
PATHS = {key: path for key, (path, __) in FIELDS.items()}
KEY_OF_PATH = {path: key for key, path in PATHS.items()}
MIG = "gpuInstanceProfile"
MODE = PATHS["management_mode"]
DRIVER = PATHS["gpu_driver"]
SURGE = PATHS["max_surge"]
UNAVAILABLE = PATHS["max_unavailable"]


@dataclass(frozen=True)
class DesiredPool:
    """The desired state of an AKS pool. What is left out stays as it is found, and so do marks that are None."""

    name: str
    # Azure's properties, by dotted path. None here means that the property is to be absent.
    fields: Json = field(default_factory=dict)
    tags: dict[str, str] | None = None
    labels: dict[str, str] | None = None
    taints: list[Json] | None = None
    take_over: bool = False
    # The label keys whose change would end a pod.
    guarded_labels: frozenset[str] = frozenset()


def flatten(properties: Mapping[str, object], prefix: str = "") -> Json:
    """Nested properties, by dotted path."""
    flat: Json = {}
    for key, value in properties.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _passed(value: object, where: str) -> Json:
    if not isinstance(value, Mapping):
        raise FleetError(f"{where} must be a map of Azure's own names, such as {{maxPods: 110}}.")
    fields = flatten(value)
    for path in fields:
        if path in KEY_OF_PATH:
            raise FleetError(f"{where}.{path} cannot be passed here. Use {KEY_OF_PATH[path]}.")
        if path.partition(".")[0] in (*NOT_PASSED, MIG):
            raise FleetError(f"{where}.{path} cannot be passed here. Use the key that sets it, or remove it.")
        if "_" in path:
            raise FleetError(f"{where}.{path} is not one of Azure's names, which are like maxPods.")
    return fields


def _tags(value: object, where: str) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise FleetError(f"{where} must be a map, such as {{team: research}}.")
    key = values.matching(
        r"(?i)(?!gpufleet)[^<>%&\\?/]{1,512}", "cost-centre, without <>%&\\?/ and not starting with gpufleet"
    )
    tag_value = values.matching(r".{0,256}", "up to 256 characters")
    return {key(tag, where): tag_value(text, f"{where}.{tag}") for tag, text in value.items()}


def _scale(given: Section) -> Json:
    count, least, most = (given.optional(key, between(0, 1000)) for key in ("count", "min_count", "max_count"))
    if most is None:
        if least is not None:
            raise FleetError(f"{given.prefix}max_count is missing, and min_count needs it.")
        if count is None:
            return {}
        return {"enableAutoScaling": False, "minCount": None, "maxCount": None, "count": count}
    least = least or 0
    first = least if count is None else count
    if not least <= first <= most:
        raise FleetError(
            f"{given.prefix}min_count, count and max_count must satisfy min_count <= count <= max_count. "
            "With autoscaling, count is only the initial size."
        )
    return {"enableAutoScaling": True, "minCount": least, "maxCount": most, "count": first}


def is_zero(share: object) -> bool:
    return int(str(share).rstrip("%")) == 0


def _unused_pace(fields: Json, where: str) -> Json:
    """A zero for whichever of max_surge and max_unavailable is not given, since Azure takes exactly one of the two."""
    given = [path for path in (SURGE, UNAVAILABLE) if path in fields]
    above_zero = [path for path in given if not is_zero(fields[path])]
    if given and fields.get("scaleSetPriority") == "Spot":
        raise FleetError(f"{where}max_surge and max_unavailable are not for a Spot pool. Remove them.")
    if len(above_zero) == 2 or (SURGE in given and not above_zero):
        raise FleetError(f"{where}max_surge or max_unavailable must be above 0, and only one of them.")
    if not above_zero:
        return {}
    return {path: "0" for path in (SURGE, UNAVAILABLE) if path not in given}


def parse(given: Section, pool: str) -> DesiredPool:
    fields = {path: given.required(key, parser) for key, (path, parser) in FIELDS.items() if key in given}
    spot_key = given.first_of(("spot_max_price", "eviction_policy"))
    if spot_key and fields.get("scaleSetPriority") != "Spot":
        raise FleetError(f"{given.prefix}{spot_key} is for a Spot pool. Add spot: true, or remove it.")
    if (fields.get(MODE), fields.get(DRIVER)) == ("Managed", "None"):
        raise FleetError(f"{given.prefix}gpu_driver: a managed pool always has AKS's driver. Remove one of the two.")
    passed = given.get("properties", _passed, {})
    every_field = passed | fields | _scale(given) | _unused_pace(fields, given.prefix)
    return DesiredPool(pool, every_field, tags=given.optional("tags", _tags))


def check_mig(vm_size: str | None, where: str) -> None:
    size = sizes.of(vm_size)
    if size and not size.mig_memory:
        raise FleetError(
            f"{where}: AKS sets MIG on A100, H100 and H200 sizes, and {vm_size} has {size.model}."
            " Choose another size, or use time_slicing."
        )


def own_labels(labels: dict[str, str], where: str) -> dict[str, str]:
    """The labels without Spot's own, which Azure sets. Any other that AKS reserves is refused."""
    own = {key: value for key, value in labels.items() if (key, value) != (SPOT_KEY, "spot")}
    if reserved := next((key for key in own if re.fullmatch(RESERVED_LABEL, key)), None):
        raise FleetError(f"{where}: AKS reserves the domain of {reserved}. Choose another key.")
    return own


def own_taints(taints: list[Json]) -> list[Json]:
    return [taint for taint in taints if taint_text(taint) != f"{SPOT_KEY}=spot:NoSchedule"]
