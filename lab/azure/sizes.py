"""The VM sizes on offer."""

from dataclasses import dataclass

from .web import Json

LOCATION = "westus3"
ZONES = ["1", "2", "3"]


@dataclass(frozen=True)
class Size:
    """`model` is one of lab/nvml/models.c."""

    name: str
    family: str
    vcpus: int
    gpus: int = 0
    model: str = ""
    nvme_disks: int = 0
    nvme_mib: int = 0

    @property
    def has_mig(self) -> bool:
        return self.model.startswith(("a100", "h100", "h200"))

    def sku(self) -> Json:
        numbers = {
            "vCPUs": self.vcpus,
            "GPUs": self.gpus,
            "NvmeDiskSizeInMiB": self.nvme_disks * self.nvme_mib,
            "NvmeSizePerDiskInMiB": self.nvme_mib,
        }
        return {
            "resourceType": "virtualMachines",
            "name": self.name,
            "tier": "Standard",
            "size": self.name.removeprefix("Standard_"),
            "family": self.family,
            "locations": [LOCATION],
            "locationInfo": [{"location": LOCATION, "zones": ZONES, "zoneDetails": []}],
            "capabilities": [{"name": name, "value": str(value)} for name, value in numbers.items() if value],
            "restrictions": [],
        }


CPU_SIZE = Size("Standard_D4s_v5", "standardDSv5Family", 4)
SIZES = {
    size.name.lower(): size
    for size in (
        CPU_SIZE,
        Size("Standard_NC4as_T4_v3", "Standard NCASv3_T4 Family", 4, 1, "t4"),
        Size("Standard_NC24ads_A100_v4", "StandardNCADSA100v4Family", 24, 1, "a100-80", 1, 915527),
        Size("Standard_NC48ads_A100_v4", "StandardNCADSA100v4Family", 48, 2, "a100-80", 2, 915527),
        Size("Standard_NC96ads_A100_v4", "StandardNCADSA100v4Family", 96, 4, "a100-80", 4, 915527),
        Size("Standard_ND96asr_v4", "Standard NDASv4_A100 Family", 96, 8, "a100-40", 8, 915527),
        Size("Standard_ND96isr_H100_v5", "standardNDSH100v5Family", 96, 8, "h100", 8, 3662109),
        Size("Standard_ND96isr_H200_v5", "standardNDISRH200V5Family", 96, 8, "h200", 8, 3662109),
    )
}
