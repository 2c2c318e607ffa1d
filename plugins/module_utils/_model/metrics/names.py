"""The one table of what each generation of dcgm-exporter calls a field, and in which unit.

The recording rules, our exporter's counters file and verify all read it.
"""

from __future__ import annotations

from typing import NamedTuple

MIB = 2**20
# A free device may show a little load, and some hundred MiB that the driver keeps.
BUSY_ABOVE = 0.05
IN_USE_ABOVE_BYTES = 2**30


class Field(NamedTuple):
    """One quantity of a GPU, under each of its names.

    `names` gives the factor from each metric to the base unit: up to 4.8, from 4.9, and the 1.x spelling.
    `most` is the highest value that a GPU can have, in the base unit.
    Our exporter collects the fields that have a `help`, by their usual name: the first.
    """

    names: dict[str, float]
    most: float = float("inf")
    help: str | None = None
    kind: str = "gauge"

    @property
    def usual_name(self) -> str:
        return next(iter(self.names))


FIELDS = {
    "utilisation": Field(
        {"DCGM_FI_DEV_GPU_UTIL": 0.01, "DCGM_FI_DEV_GPU_UTIL_RATIO": 1, "dcgm_gpu_utilization": 0.01},
        1,
        "Time with a kernel running (%). Absent under MIG.",
    ),
    "memory_activity": Field({"DCGM_FI_DEV_MEM_COPY_UTIL": 0.01}, 1, "Time with memory being read or written (%)."),
    "memory_used": Field(
        {"DCGM_FI_DEV_FB_USED": MIB, "DCGM_FI_DEV_FB_USED_BYTES": 1, "dcgm_fb_used": MIB}, 2**42, "Memory in use (MiB)."
    ),
    "memory_free": Field(
        {"DCGM_FI_DEV_FB_FREE": MIB, "DCGM_FI_DEV_FB_FREE_BYTES": 1, "dcgm_fb_free": MIB}, 2**42, "Free memory (MiB)."
    ),
    "memory_capacity": Field({"DCGM_FI_DEV_FB_TOTAL": MIB, "DCGM_FI_DEV_FB_CAPACITY_BYTES": 1}, 2**42),
    "temperature": Field(
        {"DCGM_FI_DEV_GPU_TEMP": 1, "DCGM_FI_DEV_GPU_TEMP_CELSIUS": 1, "dcgm_gpu_temp": 1}, 150, "GPU temperature (C)."
    ),
    "memory_temperature": Field(
        {"DCGM_FI_DEV_MEMORY_TEMP": 1, "DCGM_FI_DEV_MEMORY_TEMP_CELSIUS": 1, "dcgm_memory_temp": 1},
        150,
        "Memory temperature (C).",
    ),
    "power": Field(
        {"DCGM_FI_DEV_POWER_USAGE": 1, "DCGM_FI_DEV_BOARD_POWER_WATTS": 1, "dcgm_power_usage": 1},
        5000,
        "Power of the whole board (W).",
    ),
    "energy": Field(
        {
            "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION": 0.001,
            "DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL": 1,
            "dcgm_total_energy_consumption": 0.001,
        },
        1e13,
        "Energy since the driver loaded (mJ).",
        "counter",
    ),
    "sm_clock": Field(
        {"DCGM_FI_DEV_SM_CLOCK": 10**6, "DCGM_FI_DEV_SM_CLOCK_HERTZ": 1, "dcgm_sm_clock": 10**6},
        1e10,
        "SM clock (MHz).",
    ),
    "engine_activity": Field(
        {
            "DCGM_FI_PROF_GR_ENGINE_ACTIVE": 1,
            "DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO": 1,
            "dcgm_fi_prof_gr_engine_active": 1,
        },
        1.1,
        "Time with the engine active (0 to 1). The utilisation under MIG.",
    ),
    "sm_activity": Field(
        {"DCGM_FI_PROF_SM_ACTIVE": 1, "DCGM_FI_PROF_SM_UTIL_RATIO": 1}, 1.1, "Cycles with a warp on an SM (0 to 1)."
    ),
    "sm_occupancy": Field(
        {"DCGM_FI_PROF_SM_OCCUPANCY": 1, "DCGM_FI_PROF_SM_OCCUPANCY_RATIO": 1},
        1.1,
        "Resident warps out of the most possible (0 to 1).",
    ),
    "tensor_activity": Field(
        {
            "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE": 1,
            "DCGM_FI_PROF_TENSOR_UTIL_RATIO": 1,
            "dcgm_fi_prof_pipe_tensor_active": 1,
        },
        1.1,
        "Cycles with the tensor cores active (0 to 1).",
    ),
    "memory_bandwidth": Field(
        {"DCGM_FI_PROF_DRAM_ACTIVE": 1, "DCGM_FI_PROF_DRAM_UTIL_RATIO": 1, "dcgm_fi_prof_dram_active": 1},
        1.1,
        "Memory bandwidth in use (0 to 1).",
    ),
    "pcie_transmit": Field(
        {"DCGM_FI_PROF_PCIE_TX_BYTES": 1, "dcgm_fi_prof_pcie_tx_bytes": 1}, 1e12, "Sent over PCIe (bytes/s)."
    ),
    "pcie_receive": Field(
        {"DCGM_FI_PROF_PCIE_RX_BYTES": 1, "dcgm_fi_prof_pcie_rx_bytes": 1}, 1e12, "Received over PCIe (bytes/s)."
    ),
    "pcie_retries": Field({"DCGM_FI_DEV_PCIE_REPLAY_COUNTER": 1}, help="PCIe retries.", kind="counter"),
    "nvlink_transmit": Field({"DCGM_FI_PROF_NVLINK_TX_BYTES": 1}, 1e13, "Sent over NVLink (bytes/s)."),
    "nvlink_receive": Field({"DCGM_FI_PROF_NVLINK_RX_BYTES": 1}, 1e13, "Received over NVLink (bytes/s)."),
    "corrected_errors": Field(
        {"DCGM_FI_DEV_ECC_SBE_VOL_TOTAL": 1}, 1e9, "Corrected memory errors since the driver loaded.", "counter"
    ),
    "uncorrected_errors": Field(
        {"DCGM_FI_DEV_ECC_DBE_VOL_TOTAL": 1}, 1e9, "Uncorrected memory errors since the driver loaded.", "counter"
    ),
    "corrected_rows": Field(
        {"DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS": 1},
        help="Memory rows remapped after corrected errors.",
        kind="counter",
    ),
    "uncorrected_rows": Field(
        {"DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS": 1},
        help="Memory rows remapped after uncorrected errors.",
        kind="counter",
    ),
    "remap_pending": Field({"DCGM_FI_DEV_ROW_REMAP_PENDING": 1}, 1, "1 while a remapping waits for a reset."),
    "remap_failed": Field(
        {"DCGM_FI_DEV_ROW_REMAP_FAILURE": 1, "DCGM_FI_DEV_ROW_REMAP_FAILED": 1}, 1, "1 once a remapping has failed."
    ),
    "clock_events": Field(
        {"DCGM_FI_DEV_CLOCKS_EVENT_REASONS": 1, "DCGM_FI_DEV_CLOCK_THROTTLE_REASONS": 1},
        2**20,
        "Why the clocks are held down (bit mask).",
    ),
    "power_throttling": Field(
        {"DCGM_FI_DEV_POWER_VIOLATION": 1e-9}, help="Time throttled by the power limit (ns).", kind="counter"
    ),
    "thermal_throttling": Field(
        {"DCGM_FI_DEV_THERMAL_VIOLATION": 1e-9}, help="Time throttled by heat (ns).", kind="counter"
    ),
    "xid": Field(
        {"DCGM_FI_DEV_XID_ERRORS": 1, "DCGM_FI_DEV_XID_ERROR": 1, "dcgm_xid_errors": 1},
        1000,
        "The last XID code. Absent on a healthy GPU.",
    ),
    "health": Field({"DCGM_EXP_GPU_HEALTH_STATUS": 1}, help="DCGM's health watches (0 pass; 10 warn; 20 fail)."),
    "driver_version": Field({"DCGM_FI_DRIVER_VERSION": 1}, help="The driver's version.", kind="label"),
}


def _in_units_of(unit: float, field: Field) -> Field:
    return field._replace(names={name: factor / unit for name, factor in field.names.items()}, most=field.most / unit)


# What verify reads, under the keys and in the units that saved evidence holds.
READINGS = {
    "temperature_c": FIELDS["temperature"],
    "power_w": FIELDS["power"],
    "engine_activity": FIELDS["engine_activity"],
    "memory_used_mib": _in_units_of(MIB, FIELDS["memory_used"]),
    "utilisation": FIELDS["utilisation"],
    "energy_j": FIELDS["energy"],
    **{key: FIELDS[key] for key in ("xid", "uncorrected_errors", "remap_pending", "remap_failed", "clock_events")},
}
# The other readings are the whole card's.
OWN_TO_AN_INSTANCE = ("engine_activity", "memory_used_mib", "utilisation")
# DCGM 4.6 has this name already, in percent. It is a ratio only beside names that came with 4.7.
AMBIGUOUS_RATIO = "DCGM_FI_DEV_GPU_UTIL_RATIO"
NEW_UNITS = ("DCGM_FI_DEV_FB_USED_BYTES", "DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL", "DCGM_FI_DEV_SM_CLOCK_HERTZ")
# DCGM's "no value" for 32-bit, floating and 64-bit fields, and the three codes after each. Old exporters print them.
BLANKS = frozenset(
    float(blank + code) for blank in (0x7FFFFFF0, 140737488355328, 0x7FFFFFFFFFFFFFF0) for code in range(4)
)

# A witness has a series for every whole GPU and every MIG instance, with one copy for each pod that holds it.
WITNESSES = tuple(
    name
    for role in ("temperature_c", "power_w", "engine_activity", "memory_used_mib", "utilisation")
    for name in READINGS[role].names
)
# Each is above 0 while a device works, in whichever unit.
ACTIVITY = (*READINGS["engine_activity"].names, *READINGS["utilisation"].names)
# The labels by which a series may say where it comes from.
PLACE_LABELS = ("node", "kubernetes_node", "hostname", "Hostname")
