"""What a GPU's clock events mean, for verify and the alerts alike."""

from __future__ import annotations

SLOWDOWNS = {
    0x40: "hardware thermal slowdown",
    0x80: "the power brake",
    0x8: "hardware slowdown",
    0x20: "software thermal slowdown",
}
# The driver's own slowdown, which comes before the hardware's.
SOFTWARE_SLOWDOWN = 0x20
# It names no cause, and also shows for a moment while the clocks change.
UNEXPLAINED_SLOWDOWN = 0x8
