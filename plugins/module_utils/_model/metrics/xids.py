"""The one table of XIDs and SXids, for verify and the alerts alike. No I/O.

The actions are the first ones in NVIDIA's XID catalogue (October 2025) and fabric manager guide (1.3).
"""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple


class Severity(Enum):
    HARMLESS = auto()
    NOTICE = auto()
    FATAL = auto()
    # The code does not tell. Its line in the kernel's log does.
    BY_LINE = auto()


class Action(Enum):
    """What to do about a fault. Each value says so, and the mildest comes first."""

    NONE = None
    WATCH = "The node needs no drain. Watch whether it repeats, and if so ask the vendor."
    LOOK_UP = "Look the code up in NVIDIA's XID catalogue or fabric manager guide, and watch whether it repeats."
    RESTART_JOB = "Restart the job that it ended. Ask the vendor if it repeats with other jobs."
    UPDATE_DRIVER = "Bring the vGPU drivers of the host and the guest to compatible versions."
    READ_LOG = "Read its line in dmesg. The node needs a repair if that says Fatal, or asks for a reset or a reboot."
    STOP_PEER_TRAFFIC = "End the jobs that send traffic between this GPU and others, and run verify again."
    RECOVER_IMEX = "Look at nvidia-imex on the nodes of this NVLink domain, and run verify again."
    RESET = "The GPU needs a reset or a reboot, and replacing if this comes back."
    REBOOT = "The node needs a reboot, and its hardware checked if this comes back."
    CHECK_CABLES = "Have the GPU's power cables checked."


class Meaning(NamedTuple):
    text: str
    severity: Severity
    action: Action


def _rows(text: str, severity: Severity, action: Action, *codes: int) -> dict[int, Meaning]:
    return dict.fromkeys(codes, Meaning(text, severity, action))


UNLISTED = Meaning("a code of unknown severity", Severity.NOTICE, Action.LOOK_UP)
# It follows another fault, and takes that code's place in the exporter's gauge.
RECOVERY_XID = 154
# The copy, video, JPEG and optical flow engines.
ENGINE_XIDS = (39, 40, 41, 60, 70, 71, 72, 75, 76, 77, *range(82, 87), 88, 89, *range(96, 106), *range(126, 136), 139)

XIDS = {
    **_rows("an application's fault", Severity.HARMLESS, Action.NONE, 8, 11, 13, 25, 31, 32, 43, 45, 68, 69, 80),
    **_rows("a test message", Severity.HARMLESS, Action.NONE, 106, 107),
    **_rows("an engine's exception", Severity.NOTICE, Action.RESTART_JOB, *ENGINE_XIDS),
    **_rows("a contained memory error", Severity.NOTICE, Action.RESTART_JOB, 94),
    **_rows("a remapped memory row", Severity.NOTICE, Action.WATCH, 63),
    **_rows("many corrected memory errors", Severity.NOTICE, Action.WATCH, 92),
    **_rows("no need to act", Severity.NOTICE, Action.WATCH, 14, 37, 38, 44, 66, 67, 93, 108, 121, 137, 141, 152, 153),
    **_rows("a retirement of memory or a channel", Severity.NOTICE, Action.WATCH, 157, 160, 161),
    **_rows("a vGPU that did not start", Severity.NOTICE, Action.UPDATE_DRIVER, 78),
    **_rows("a memory fault", Severity.FATAL, Action.RESET, 48, 64, 95, 140),
    **_rows("an NVLink fault", Severity.FATAL, Action.RESET, 74, 136, 155),
    **_rows("a firmware fault", Severity.FATAL, Action.RESET, 62, 110, 119, 120, 143),
    **_rows("a hang", Severity.FATAL, Action.RESET, 46, 109, 158),
    **_rows("a retired part", Severity.FATAL, Action.RESET, 156),
    **_rows("fallen off the bus", Severity.FATAL, Action.REBOOT, 79),
    **_rows("a failed key rotation", Severity.FATAL, Action.REBOOT, 151),
    **_rows("no auxiliary power", Severity.FATAL, Action.CHECK_CABLES, 54),
    **_rows("an NVLink error of unknown severity", Severity.BY_LINE, Action.READ_LOG, *range(144, 151)),
    **_rows("an unknown recovery action", Severity.BY_LINE, Action.READ_LOG, RECOVERY_XID),
}
# XIDs 144 to 150, by the severity in their line.
LINK_ERRORS = {
    "fatal": Meaning("a fatal NVLink error", Severity.FATAL, Action.RESET),
    "nonfatal": Meaning("a non-fatal NVLink error", Severity.NOTICE, Action.WATCH),
}
# The line of XID 149 calls these fatal, and the catalogue asks for no reset.
LINK_DOWN_REASONS = _rows("an NVLink that went down, and needs no reset", Severity.NOTICE, Action.WATCH, 0x26, 0x28)
# By the number in the line of XID 154, which NVML gives too.
RECOVERY_ACTIONS = {
    0: Meaning("no recovery needed", Severity.HARMLESS, Action.NONE),
    1: Meaning("a reset is required", Severity.FATAL, Action.RESET),
    2: Meaning("a reboot is required", Severity.FATAL, Action.REBOOT),
    3: Meaning("peer traffic must stop", Severity.NOTICE, Action.STOP_PEER_TRAFFIC),
    4: Meaning("a drain and a reset are required", Severity.FATAL, Action.RESET),
    5: Meaning("the IMEX domain must recover", Severity.NOTICE, Action.RECOVER_IMEX),
    6: Meaning("a reset of the PCIe bus is required", Severity.FATAL, Action.REBOOT),
    7: Meaning("a reboot of the system is required", Severity.FATAL, Action.REBOOT),
}

# By the severity in their line. Most codes can have either.
SWITCH_ERRORS = {
    "fatal": Meaning("a fatal NVSwitch error", Severity.FATAL, Action.REBOOT),
    "nonfatal": Meaning("a non-fatal NVSwitch error", Severity.NOTICE, Action.WATCH),
}
SINGLE_BIT_SXIDS = (
    *(11012, 11021, 11022, 11023, 12021, 12023, 15008, 15011),
    *(19049, 19055, 19057, 19059, 19062, 19065, 19068, 19071, 24001, 24002, 24003),
)
SXIDS = {
    **_rows("a corrected memory error", Severity.HARMLESS, Action.NONE, *SINGLE_BIT_SXIDS),
    **dict.fromkeys((12020, 22003, 22011, *range(23001, 23018)), SWITCH_ERRORS["fatal"]),
}


def with_severity(severity: Severity) -> list[int]:
    return sorted(code for code, meaning in XIDS.items() if meaning.severity is severity)


def of_recovery_action(action: int | None) -> Meaning:
    if action in RECOVERY_ACTIONS:
        return RECOVERY_ACTIONS[action]
    return XIDS[RECOVERY_XID]


def of_xid(code: int, severity: str | None, link_down_reason: int | None) -> Meaning:
    """What an XID means. The last two arguments are from its line in the kernel's log, where that was read."""
    if link_down_reason in LINK_DOWN_REASONS:
        return LINK_DOWN_REASONS[link_down_reason]
    if severity in LINK_ERRORS:
        return LINK_ERRORS[severity]
    return XIDS.get(code, UNLISTED)


def of_sxid(code: int, severity: str | None) -> Meaning:
    """What an SXid means. Its line decides, and the table can only add that a non-fatal error was corrected."""
    if severity == "nonfatal" and code in SINGLE_BIT_SXIDS:
        return SXIDS[code]
    if severity in SWITCH_ERRORS:
        return SWITCH_ERRORS[severity]
    return SXIDS.get(code, UNLISTED)
