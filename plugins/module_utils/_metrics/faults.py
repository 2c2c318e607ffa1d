"""What a GPU's fault codes mean, for verify and the alerts alike."""

from __future__ import annotations

# NVIDIA's XID catalogue, by its first action.
APPLICATION_XIDS = {8, 11, 13, 25, 31, 32, 43, 45, 68, 69}
FATAL_XIDS = {
    **dict.fromkeys((48, 64, 95, 140), "a memory fault"),
    **dict.fromkeys((74, *range(144, 151)), "an NVLink fault"),
    **dict.fromkeys((46, 62, 110, 119, 120, 136, 143, 155, 156, 158), "a firmware fault"),
    54: "no auxiliary power",
    79: "fallen off the bus",
}
# It follows a fault that needs a reset or a reboot, and takes that code's place in the exporter's gauge.
RECOVERY_XID = 154
SLOWDOWNS = {0x40: "hardware thermal slowdown", 0x80: "the power brake", 0x8: "hardware slowdown", 0x20: "software thermal slowdown"}
# The driver's own slowdown, which comes before the hardware's.
SOFTWARE_SLOWDOWN = 0x20
