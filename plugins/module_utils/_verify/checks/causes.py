"""One cause gives one finding: what lies behind it becomes `unknown`. No I/O."""

from __future__ import annotations

from dataclasses import replace

from ..model import BAD, Check

DOWNSTREAM = ("plugin.", "mig.", "monitoring.", "attribution.", "driver.container")
# Each check, with the starts of the ids that it explains on the same node. A cause stands before its effects.
EXPLAINS = {
    "node.reachable": ("driver.", "gpu.", "cache.", *DOWNSTREAM),
    "cache.space": ("cache.writable",),
    "driver.mismatch": ("driver.nvml", "driver.version", "driver.cuda", "driver.fabric", "gpu.", *DOWNSTREAM),
    "driver.nvml": ("driver.version", "driver.cuda", "mig.", "attribution.kubelet"),
    "driver.amdgpu": ("driver.version", "attribution.kubelet"),
    "gpu.responds": (
        "gpu.count",
        "gpu.nvlink",
        "gpu.xid",
        "plugin.",
        "mig.",
        "driver.container",
        "monitoring.frozen",
        "monitoring.exporter",
        "monitoring.target",
    ),
    "gpu.ecc": ("gpu.health", "gpu.remapping", "gpu.xid", "plugin.allocatable"),
    "gpu.nvlink": ("gpu.xid", "plugin.allocatable"),
    "gpu.health": ("plugin.allocatable",),
    "gpu.xid": ("plugin.allocatable",),
    "driver.fabric": ("attribution.probe",),
    "driver.container": ("plugin.allocatable", "attribution.probe"),
    "mig.layout": ("plugin.", "monitoring.exporter", "monitoring.utilisation", "attribution."),
    "monitoring.exporter": ("monitoring.target", "attribution.exporter", "attribution.prometheus", "attribution.probe"),
    "monitoring.frozen": ("monitoring.values", "attribution.probe"),
    "monitoring.values": ("attribution.probe",),
    "monitoring.target": ("attribution.prometheus", "attribution.probe"),
    "attribution.kubelet": ("attribution.probe",),
    "attribution.exporter": ("attribution.probe",),
    "attribution.prometheus": ("attribution.probe",),
}


def _explains(cause: Check, effect: Check) -> bool:
    # A driver that NVML or amd-smi cannot start takes everything with it. One that was only not read does not.
    reach = (
        EXPLAINS["driver.mismatch"][1:]
        if cause.id in ("driver.nvml", "driver.amdgpu") and cause.status == "fail"
        else EXPLAINS[cause.id]
    )
    other_gpu = effect.id.startswith("gpu.") and effect.device not in (None, cause.device) and cause.device is not None
    # The XID of an NVSwitch, or of a GPU that NVML has lost, names no device.
    if effect.id == "gpu.xid" and not effect.device and cause.id in ("gpu.ecc", "gpu.nvlink"):
        return False
    return effect.status in (*BAD, "warn") and effect.id.startswith(reach) and not other_gpu


def _naming_xids(cause: Check, effects: list[Check]) -> Check:
    """The vendor asks for the code and the address, so the finding that stands for a fatal XID repeats them."""
    xids = [effect.message for effect in effects if (effect.id, effect.status) == ("gpu.xid", "fail")]
    return replace(cause, message="; ".join([cause.message, *xids]))


def _collapse_behind(cause: Check, checks: list[Check]) -> list[Check]:
    def is_effect(check: Check) -> bool:
        return check.behind == cause.id or (not check.behind and _explains(cause, check))

    def collapsed(check: Check) -> Check:
        if is_effect(check):
            return replace(check, status="unknown", remedy=None, behind=cause.behind or cause.id)
        return _naming_xids(cause, list(filter(is_effect, checks))) if check is cause else check

    return list(map(collapsed, checks))


def collapse(checks: list[Check]) -> list[Check]:
    """For the checks of one node."""
    for cause_id in EXPLAINS:
        for cause in [check for check in checks if check.id == cause_id and check.status in BAD]:
            checks = _collapse_behind(cause, checks)
    return checks
