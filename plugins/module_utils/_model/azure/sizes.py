"""What each GPU size of Azure has, from Microsoft's size pages. A size that is not here is taken on trust."""

from __future__ import annotations

from typing import NamedTuple

from ..owners import Vendor

# AKS's profiles, with the instances that each cuts from one GPU.
MIG_COUNTS = {"MIG1g": 7, "MIG2g": 3, "MIG3g": 2, "MIG4g": 1, "MIG7g": 1}
# By a GPU's memory: that of an instance under each of those profiles.
MIG_MEMORY = {40: (5, 10, 20, 20, 40), 80: (10, 20, 40, 40, 80), 94: (12, 24, 47, 47, 94), 141: (18, 35, 71, 71, 141)}


class Size(NamedTuple):
    """The GPUs and disks of one VM size."""

    model: str
    gpus: int
    # The local NVMe disks. None where their number is not certain.
    disks: int | None
    # A key of MIG_MEMORY. None where AKS sets no MIG.
    mig_memory: int | None = None
    vendor: Vendor = "nvidia"

    @property
    def mig_names(self) -> dict[str, str]:
        """NVIDIA's name for each of AKS's profiles."""
        memories = MIG_MEMORY[self.mig_memory] if self.mig_memory else ()
        return {profile: f"{profile[3:]}.{memory}gb" for profile, memory in zip(MIG_COUNTS, memories, strict=False)}


SIZES = {
    **dict.fromkeys(("nc4as_t4_v3", "nc8as_t4_v3", "nc16as_t4_v3"), Size("T4", 1, 0)),
    "nc64as_t4_v3": Size("T4", 4, 0),
    **dict.fromkeys(
        ("nv6ads_a10_v5", "nv12ads_a10_v5", "nv18ads_a10_v5", "nv36ads_a10_v5", "nv36adms_a10_v5"), Size("A10", 1, 0)
    ),
    "nv72ads_a10_v5": Size("A10", 2, 0),
    "nc6s_v3": Size("V100", 1, 0),
    "nc12s_v3": Size("V100", 2, 0),
    "nc24s_v3": Size("V100", 4, 0),
    "nc24ads_a100_v4": Size("A100", 1, 1, 80),
    "nc48ads_a100_v4": Size("A100", 2, 2, 80),
    "nc96ads_a100_v4": Size("A100", 4, 4, 80),
    "nd96asr_v4": Size("A100", 8, None, 40),
    "nd96amsr_a100_v4": Size("A100", 8, None, 80),
    "nc40ads_h100_v5": Size("H100", 1, None, 94),
    "nc80adis_h100_v5": Size("H100", 2, None, 94),
    "nd96isr_h100_v5": Size("H100", 8, 8, 80),
    "nd96isr_h200_v5": Size("H200", 8, 8, 141),
    "nd128isr_ndr_gb200_v6": Size("GB200", 4, None),
    "nd128isr_gb300_v6": Size("GB300", 4, None),
    **dict.fromkeys(("nd96isr_mi300x_v5", "nd96is_mi300x_v5"), Size("MI300X", 8, 8, vendor="amd")),
}


def of(vm_size: str | None) -> Size | None:
    return SIZES.get((vm_size or "").lower().removeprefix("standard_"))
