"""The one table of what each generation of dcgm-exporter calls a reading, and in which unit."""

from __future__ import annotations

from typing import NamedTuple

MIB = 1 / 2**20


class Reading(NamedTuple):
    """`names` gives the factor from each metric to the reading's unit: up to 4.8, from 4.9, and the 1.x spelling."""

    names: dict[str, float]
    most: float


READINGS = {
    "temperature_c": Reading({"DCGM_FI_DEV_GPU_TEMP": 1, "DCGM_FI_DEV_GPU_TEMP_CELSIUS": 1, "dcgm_gpu_temp": 1}, 150),
    "power_w": Reading({"DCGM_FI_DEV_POWER_USAGE": 1, "DCGM_FI_DEV_BOARD_POWER_WATTS": 1, "dcgm_power_usage": 1}, 5000),
    "engine_activity": Reading({"DCGM_FI_PROF_GR_ENGINE_ACTIVE": 1, "DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO": 1, "dcgm_fi_prof_gr_engine_active": 1}, 1.1),
    "memory_used_mib": Reading({"DCGM_FI_DEV_FB_USED": 1, "DCGM_FI_DEV_FB_USED_BYTES": MIB, "dcgm_fb_used": 1}, 2**22),
    "utilisation": Reading({"DCGM_FI_DEV_GPU_UTIL": 0.01, "DCGM_FI_DEV_GPU_UTIL_RATIO": 1, "dcgm_gpu_utilization": 0.01}, 1),
    "energy_j": Reading(
        {"DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION": 0.001, "DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL": 1, "dcgm_total_energy_consumption": 0.001}, 1e13
    ),
    "xid": Reading({"DCGM_FI_DEV_XID_ERRORS": 1, "DCGM_FI_DEV_XID_ERROR": 1, "dcgm_xid_errors": 1}, 1000),
    "uncorrected_errors": Reading({"DCGM_FI_DEV_ECC_DBE_VOL_TOTAL": 1}, 1e9),
    "remap_pending": Reading({"DCGM_FI_DEV_ROW_REMAP_PENDING": 1}, 1),
    "remap_failed": Reading({"DCGM_FI_DEV_ROW_REMAP_FAILURE": 1, "DCGM_FI_DEV_ROW_REMAP_FAILED": 1}, 1),
    "clock_events": Reading({"DCGM_FI_DEV_CLOCKS_EVENT_REASONS": 1, "DCGM_FI_DEV_CLOCK_THROTTLE_REASONS": 1}, 2**20),
}
# The other readings are the whole card's.
OWN_TO_AN_INSTANCE = ("engine_activity", "memory_used_mib", "utilisation")
# DCGM 4.6 has this name already, in percent. It is a ratio only beside names that came with 4.7.
AMBIGUOUS_RATIO = "DCGM_FI_DEV_GPU_UTIL_RATIO"
NEW_UNITS = ("DCGM_FI_DEV_FB_USED_BYTES", "DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL", "DCGM_FI_DEV_SM_CLOCK_HERTZ")
# DCGM's "no value" for 32-bit, floating and 64-bit fields, and the three codes after each. Old exporters print them.
BLANKS = (0x7FFFFFF0, 140737488355328, 0x7FFFFFFFFFFFFFF0)

# A witness has a series for every whole GPU and every MIG instance, with one copy for each pod that holds it.
WITNESSES = tuple(name for role in ("temperature_c", "power_w", "engine_activity", "memory_used_mib", "utilisation") for name in READINGS[role].names)
# Each is above 0 while a device works, in whichever unit.
ACTIVITY = (*READINGS["engine_activity"].names, *READINGS["utilisation"].names)
# The labels by which a series may say where it comes from.
PLACE_LABELS = ("node", "kubernetes_node", "hostname", "Hostname")
