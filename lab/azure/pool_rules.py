"""What AKS makes of the properties in a pool's PUT: defaults, additions and refusals."""

import copy
import re
from typing import Any

from .sizes import CPU_SIZE, LOCATION, SIZES, ZONES
from .state import KUBERNETES
from .web import Json, aks_error, require

SPOT_LABEL = "kubernetes.azure.com/scalesetpriority"
SPOT_TAINT = f"{SPOT_LABEL}=spot:NoSchedule"
READ_ONLY = ("provisioningState", "eTag", "status", "currentOrchestratorVersion", "nodeImageVersion")
PREVIEW_ONLY = ("migStrategy", "migProfiles", "driverMode")
DEFAULTS: Json = {
    "count": 1,
    "osDiskSizeGB": 128,
    "osDiskType": "Ephemeral",
    "kubeletDiskType": "OS",
    "maxPods": 250,
    "type": "VirtualMachineScaleSets",
    "enableAutoScaling": False,
    "scaleDownMode": "Delete",
    "powerState": {"code": "Running"},
    "orchestratorVersion": KUBERNETES.rpartition(".")[0],
    "enableNodePublicIP": False,
    "mode": "User",
    "enableEncryptionAtHost": False,
    "enableUltraSSD": False,
    "osType": "Linux",
    "osSKU": "Ubuntu",
    "upgradeSettings": {},
    "enableFIPS": False,
    "securityProfile": {"enableVTPM": False, "enableSecureBoot": False},
}
# Each with the value that its absence means.
IMMUTABLE: Json = {
    **dict.fromkeys(
        (
            "vmSize",
            "osDiskType",
            "osDiskSizeGB",
            "kubeletDiskType",
            "osType",
            "type",
            "maxPods",
            "vnetSubnetID",
            "podSubnetID",
        )
    ),
    **dict.fromkeys(
        ("enableEncryptionAtHost", "enableUltraSSD", "enableNodePublicIP", "availabilityZones", "gpuInstanceProfile")
    ),
    "scaleSetPriority": "Regular",
    "scaleSetEvictionPolicy": "Delete",
    "spotMaxPrice": -1,
    "gpuProfile.driver": "Install",
    "gpuProfile.nvidia.managementMode": "Unmanaged",
    "gpuProfile.nvidia.migStrategy": "None",
}
# An update that leaves out any other property loses it.
KEPT = (
    "count",
    "vmSize",
    "osDiskSizeGB",
    "osDiskType",
    "kubeletDiskType",
    "maxPods",
    "osSKU",
    "mode",
    "orchestratorVersion",
    "powerState",
)
TYPES = {
    int: (
        "count minCount maxCount osDiskSizeGB maxPods upgradeSettings.drainTimeoutInMinutes"
        " upgradeSettings.nodeSoakDurationInMinutes"
    ),
    str: (
        "vmSize orchestratorVersion nodeImageVersion vnetSubnetID upgradeSettings.maxSurge"
        " upgradeSettings.maxUnavailable"
    ),
    bool: "enableAutoScaling",
    list: "nodeTaints availabilityZones",
    dict: "nodeLabels tags upgradeSettings powerState gpuProfile gpuProfile.nvidia",
}
CHOICES = {
    "mode": "System User Gateway",
    "osType": "Linux Windows",
    "osSKU": "Ubuntu Ubuntu2204 Ubuntu2404 AzureLinux AzureLinux3 CBLMariner AzureContainerLinux",
    "osDiskType": "Managed Ephemeral",
    "kubeletDiskType": "OS Temporary",
    "scaleDownMode": "Delete Deallocate",
    "scaleSetPriority": "Regular Spot",
    "scaleSetEvictionPolicy": "Delete Deallocate",
    "powerState.code": "Running Stopped",
    "gpuInstanceProfile": "MIG1g MIG2g MIG3g MIG4g MIG7g",
    "gpuProfile.driver": "Install None",
    "gpuProfile.nvidia.managementMode": "Managed Unmanaged",
    "gpuProfile.nvidia.migStrategy": "None Single Mixed",
    "upgradeSettings.undrainableNodeBehavior": "Schedule Cordon",
}
WORD = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
KEY = rf"(?:[a-z0-9][-a-z0-9.]*/)?{WORD}"


def at(properties: Any, path: str, default: Any = None) -> Any:
    for key in path.split("."):
        if not isinstance(properties, dict) or key not in properties:
            return default
        properties = properties[key]
    return properties


def _check_form(sent: Json, preview: bool) -> None:
    problem = "Invalid request body. Converting request body to an agent pool encountered error: json:"
    for kind, paths in TYPES.items():
        for path in paths.split():
            require(
                type(at(sent, path, kind())) is kind,
                f"{problem} cannot unmarshal the value of properties.{path} into {kind.__name__}",
                "UnmarshalError",
            )
    texts = [
        *sent.get("nodeLabels", {}).values(),
        *sent.get("tags", {}).values(),
        *sent.get("nodeTaints", []),
        *sent.get("availabilityZones", []),
    ]
    require(
        all(isinstance(text, str) for text in texts),
        f"{problem} cannot unmarshal a label, tag, taint or zone into string",
        "UnmarshalError",
    )
    for name in () if preview else PREVIEW_ONLY:
        require(name not in at(sent, "gpuProfile.nvidia", {}), f'{problem} unknown field "{name}"', "UnmarshalError")
    for path, choices in CHOICES.items():
        require(
            at(sent, path) in (None, *choices.split()),
            f"The value '{at(sent, path)}' of properties.{path} is invalid. Allowed values: {choices}.",
        )


def _check_counts(new: Json, creating: bool) -> None:
    least = int(new["mode"] == "System")
    require(
        least <= new["count"] <= 1000,
        f"The value of parameter agentPoolProfile.count is invalid. It must be between {least} and 1000.",
    )
    if not new["enableAutoScaling"]:
        require(
            "minCount" not in new and "maxCount" not in new,
            "minCount and maxCount can be set only when enableAutoScaling is true.",
        )
        return
    require(
        least <= new.get("minCount", -1) <= new.get("maxCount", -1) <= 1000,
        "Autoscaling needs minCount and maxCount, with minCount <= maxCount <= 1000.",
    )
    require(
        not creating or new["minCount"] <= new["count"] <= new["maxCount"],
        "The node count must be between minCount and maxCount.",
    )


def _check_upgrade_settings(new: Json) -> None:
    settings = new["upgradeSettings"]
    surge, unavailable = settings.get("maxSurge"), settings.get("maxUnavailable")
    for value in filter(None, (surge, unavailable)):
        require(
            re.fullmatch(r"\d+|(\d\d?|100)%", value),
            f"The upgrade setting '{value}' is neither a number nor a percentage.",
        )
    surges, takes_down = int((surge or "10%").rstrip("%")), int((unavailable or "0").rstrip("%"))
    if new.get("scaleSetPriority") == "Spot":
        require(not surge and not unavailable, "Spot pools can't set max surge or max unavailable.")
    require(surges or takes_down, "maxSurge and maxUnavailable cannot both be 0.")
    require(
        not (surges and takes_down), "maxSurge and maxUnavailable cannot both be greater than 0. Set maxSurge to 0."
    )
    require(not (takes_down and new["mode"] == "System"), "maxUnavailable cannot be set on a system pool.")
    require(5 <= settings.get("drainTimeoutInMinutes", 30) <= 1440, "drainTimeoutInMinutes must be between 5 and 1440.")
    require(
        0 <= settings.get("nodeSoakDurationInMinutes", 0) <= 30, "nodeSoakDurationInMinutes must be between 0 and 30."
    )


def _check_labels_and_taints(new: Json) -> None:
    spot = new.get("scaleSetPriority") == "Spot"
    for key, value in new.get("nodeLabels", {}).items():
        require(
            re.fullmatch(KEY, key) and re.fullmatch(f"({WORD})?", value),
            f"The node label {key}={value} is invalid.",
            "BadRequest",
        )
        domain = "." + key.rpartition("/")[0]
        reserved = domain.endswith((".kubernetes.azure.com", ".kubernetes.io", ".k8s.io")) or key in (
            "agentpool",
            "accelerator",
            "storageprofile",
        )
        allowed = domain.endswith((".node.kubernetes.io", ".kubelet.kubernetes.io")) or (
            spot and (key, value) == (SPOT_LABEL, "spot")
        )
        require(
            allowed or not reserved,
            f"Invalid node label key {key}. It is reserved for AKS system labels.",
            "BadRequest",
        )
    for taint in new.get("nodeTaints", []):
        require(
            re.fullmatch(f"{KEY}(=({WORD})?)?:(NoSchedule|PreferNoSchedule|NoExecute)", taint),
            f"The node taint '{taint}' is invalid.",
        )
    keys = [re.sub("=.*:", ":", taint) for taint in new.get("nodeTaints", [])]
    require(len(keys) == len(set(keys)), "Node taints must be unique by key and effect.")


def _check_hardware(new: Json) -> None:
    size = SIZES.get(new["vmSize"].lower())
    if not size:
        raise aks_error(
            400,
            "VMSizeNotSupported",
            f"Virtual Machine size: '{new['vmSize']}' is not supported for subscription in location '{LOCATION}'.",
        )
    require(
        size.has_mig or "gpuInstanceProfile" not in new,
        f"The VM size {size.name} does not support GPU instance profiles.",
    )
    require(size.gpus or not at(new, "gpuProfile.nvidia"), f"The VM size {size.name} has no NVIDIA GPU.")
    require(
        set(new.get("availabilityZones", [])) <= set(ZONES),
        f"The supported zones for location '{LOCATION}' are {ZONES}.",
        "AvailabilityZoneNotSupported",
    )
    versions = (KUBERNETES, DEFAULTS["orchestratorVersion"])
    require(
        new["orchestratorVersion"] in versions,
        f"Version {new['orchestratorVersion']} is not supported here.",
        "AgentPoolK8sVersionNotSupported",
    )


def _check_unchanged(old: Json, new: Json) -> None:
    def plain(value: Any) -> Any:
        if isinstance(value, str):
            return value.lower()
        return sorted(value) if isinstance(value, list) else value

    changed = [
        path for path, absent in IMMUTABLE.items() if plain(at(old, path, absent)) != plain(at(new, path, absent))
    ]
    if old["osSKU"] != new["osSKU"] and not all(
        side["osSKU"].startswith(("Ubuntu", "AzureLinux")) for side in (old, new)
    ):
        changed.append("osSKU")
    if changed:
        raise aks_error(
            400,
            "PropertyChangeNotAllowed",
            f"Changing property 'properties.{changed[0]}' is not allowed.",
            target=f"properties.{changed[0]}",
        )


def _apply_priority(new: Json, creating: bool) -> None:
    if new.get("scaleSetPriority") != "Spot":
        for name in ("scaleSetPriority", "scaleSetEvictionPolicy", "spotMaxPrice"):
            new.pop(name, None)
        return
    require(new["mode"] != "System", "A Spot pool cannot be a system pool.")
    new.setdefault("scaleSetEvictionPolicy", "Delete")
    price = new.setdefault("spotMaxPrice", -1)
    require(
        type(price) in (int, float) and (price == -1 or 0 < price == round(price, 5)),
        "spotMaxPrice must be -1, or positive with up to 5 decimals.",
    )
    # An update that leaves them out loses the label and keeps the taint.
    if creating:
        new.setdefault("nodeLabels", {})[SPOT_LABEL] = "spot"
    new["nodeTaints"] = list(dict.fromkeys([*new.get("nodeTaints", []), SPOT_TAINT]))


def settle(sent: Json, old: Json | None = None, preview: bool = False) -> Json:
    """The properties that the pool has after the request."""
    _check_form(sent, preview)
    given = {
        name: value
        for name, value in sent.items()
        if name not in READ_ONLY and value not in ("", []) and (name, value) != ("osDiskSizeGB", 0)
    }
    new = copy.deepcopy({"vmSize": CPU_SIZE.name, **DEFAULTS, **{name: old[name] for name in KEPT if old}, **given})
    new["powerState"].setdefault("code", "Running")
    # A stable api-version neither shows nor changes these.
    for name in () if preview else PREVIEW_ONLY:
        if value := at(old, f"gpuProfile.nvidia.{name}"):
            new.setdefault("gpuProfile", {}).setdefault("nvidia", {})[name] = value
    _apply_priority(new, creating=not old)
    if old:
        _check_unchanged(old, new)
    _check_hardware(new)
    _check_counts(new, creating=not old)
    _check_upgrade_settings(new)
    _check_labels_and_taints(new)
    if SIZES[new["vmSize"].lower()].gpus:
        new.setdefault("gpuProfile", {}).setdefault("driver", "Install")
    return {name: value for name, value in new.items() if value or name not in ("nodeLabels", "tags")}
