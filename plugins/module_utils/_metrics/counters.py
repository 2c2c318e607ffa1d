"""The fields that our dcgm-exporter collects."""

from __future__ import annotations

from typing import NamedTuple


class Counter(NamedTuple):
    name: str
    kind: str
    help: str


# These are the names up to exporter 4.8. Later ones still take them from a counters file.
DEFAULTS = [
    Counter("DCGM_FI_DEV_GPU_UTIL", "gauge", "Time with a kernel running (%). Absent under MIG."),
    Counter("DCGM_FI_DEV_MEM_COPY_UTIL", "gauge", "Time with memory being read or written (%)."),
    Counter("DCGM_FI_DEV_FB_USED", "gauge", "Memory in use (MiB)."),
    Counter("DCGM_FI_DEV_FB_FREE", "gauge", "Free memory (MiB)."),
    Counter("DCGM_FI_DEV_GPU_TEMP", "gauge", "GPU temperature (C)."),
    Counter("DCGM_FI_DEV_MEMORY_TEMP", "gauge", "Memory temperature (C)."),
    Counter("DCGM_FI_DEV_POWER_USAGE", "gauge", "Power of the whole board (W)."),
    Counter("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "counter", "Energy since the driver loaded (mJ)."),
    Counter("DCGM_FI_DEV_SM_CLOCK", "gauge", "SM clock (MHz)."),
    Counter("DCGM_FI_PROF_GR_ENGINE_ACTIVE", "gauge", "Time with the engine active (0 to 1). The utilisation under MIG."),
    Counter("DCGM_FI_PROF_SM_ACTIVE", "gauge", "Cycles with a warp on an SM (0 to 1)."),
    Counter("DCGM_FI_PROF_SM_OCCUPANCY", "gauge", "Resident warps out of the most possible (0 to 1)."),
    Counter("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", "gauge", "Cycles with the tensor cores active (0 to 1)."),
    Counter("DCGM_FI_PROF_DRAM_ACTIVE", "gauge", "Memory bandwidth in use (0 to 1)."),
    Counter("DCGM_FI_PROF_PCIE_TX_BYTES", "gauge", "Sent over PCIe (bytes/s)."),
    Counter("DCGM_FI_PROF_PCIE_RX_BYTES", "gauge", "Received over PCIe (bytes/s)."),
    Counter("DCGM_FI_DEV_PCIE_REPLAY_COUNTER", "counter", "PCIe retries."),
    Counter("DCGM_FI_PROF_NVLINK_TX_BYTES", "gauge", "Sent over NVLink (bytes/s)."),
    Counter("DCGM_FI_PROF_NVLINK_RX_BYTES", "gauge", "Received over NVLink (bytes/s)."),
    Counter("DCGM_FI_DEV_ECC_SBE_VOL_TOTAL", "counter", "Corrected memory errors since the driver loaded."),
    Counter("DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", "counter", "Uncorrected memory errors since the driver loaded."),
    Counter("DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", "counter", "Memory rows remapped after corrected errors."),
    Counter("DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", "counter", "Memory rows remapped after uncorrected errors."),
    Counter("DCGM_FI_DEV_ROW_REMAP_PENDING", "gauge", "1 while a remapping waits for a reset."),
    Counter("DCGM_FI_DEV_ROW_REMAP_FAILURE", "gauge", "1 once a remapping has failed."),
    Counter("DCGM_FI_DEV_CLOCKS_EVENT_REASONS", "gauge", "Why the clocks are held down (bit mask)."),
    Counter("DCGM_FI_DEV_POWER_VIOLATION", "counter", "Time throttled by the power limit (ns)."),
    Counter("DCGM_FI_DEV_THERMAL_VIOLATION", "counter", "Time throttled by heat (ns)."),
    Counter("DCGM_FI_DEV_XID_ERRORS", "gauge", "The last XID code. Absent on a healthy GPU."),
    Counter("DCGM_EXP_GPU_HEALTH_STATUS", "gauge", "DCGM's health watches (0 pass; 10 warn; 20 fail)."),
    Counter("DCGM_FI_DRIVER_VERSION", "label", "The driver's version."),
]


def as_csv(counters: list[Counter]) -> str:
    """The exporter stops at a comma or a quote in a help text."""
    helps = (" ".join(counter.help.replace(",", ";").replace('"', "'").split()) for counter in counters)
    return "".join(f"{counter.name}, {counter.kind}, {text}\n" for counter, text in zip(counters, helps, strict=True))
