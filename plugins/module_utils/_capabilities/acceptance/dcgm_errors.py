"""What DCGM's error ids say about a GPU. The ids are those of dcgm_errors.h. No I/O."""

from __future__ import annotations

from typing import Literal

from .dcgm_output import Error

Kind = Literal["damage", "reset", "link", "heat", "slow", "other hardware", "setting", "unexplained"]

CODES: dict[Kind, tuple[int, ...]] = {
    "damage": (
        *(4, 7, 8, 52, 57, 58, 79, 80, 102, 103, 105, 106, 111, 118, 132),  # Memory, and its remapping.
        *(3, 98, 104, 107),  # PCIe replays.
        *(13, 15, 70, 71, 109, 119, 121),  # Errors of NVLink and NVSwitch.
        *(86, 87, 113, 114, 115, 116),  # Wrong peer copies.
        *(81, 95, 120),  # XID 95, NVIDIA's end-user diagnostic, and off the bus.
    ),
    "reset": (6, 83, 84, 85, 125, 126, 127, 128),
    "link": (14, 17, 30, 31, 45, 88, 99, 100),
    "heat": (10, 40, 41, 42, 43),
    "slow": (12, 50, 62, 63, 110),
    "other hardware": (9,),
    "setting": (18, 20, 23, 25, 28, 29, 46, 48, 55, 60, 61, 72, 74, 78, 96, 108, 112, 117),
}
KINDS = {code: kind for kind, codes in CODES.items() for code in codes}
# One sighting of these is enough.
CERTAIN: tuple[Kind, ...] = ("damage", "reset")
# These count only if a second run finds them again.
SUSPECTED: tuple[Kind, ...] = ("link", "heat", "slow", "other hardware")

REMEDIES: dict[Kind, str] = {
    "damage": "Have the GPU replaced or repaired.",
    "reset": "Reset the GPU or reboot the node, and run accept again.",
    "link": "Check the GPU's slot, its riser and its NVLinks.",
    "heat": "Check the cooling.",
    "slow": "Check the GPU's cooling and its power.",
    "other hardware": "Show the error to the vendor.",
    "setting": "This is a setting, not a hardware fault. Change it, unless it is intended.",
    "unexplained": "Run accept again. If the problem persists, run `dcgmi diag` on the node, and read its log.",
}
PEER_COPY_OVER_PCIE = (
    "Check the machine's IOMMU and ACS settings, which can break copies between healthy GPUs. "
    "If those are right, have the GPU replaced or repaired."
)
REMEDIES_BY_CODE: dict[int | None, str] = {
    46: "Some machines give a GPU fewer lanes than DCGM expects. The check gpu.pcie verifies the link's width.",
    113: PEER_COPY_OVER_PCIE,
    114: PEER_COPY_OVER_PCIE,
}

SEVERITY_ISOLATE = 2
HARDWARE_CATEGORIES = range(9, 16)


def kind_of(error: Error) -> Kind:
    if error.code in KINDS:
        return KINDS[error.code]
    if error.severity == SEVERITY_ISOLATE and error.category in HARDWARE_CATEGORIES:
        return "other hardware"
    return "unexplained"
