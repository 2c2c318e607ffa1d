"""What a cloud's own monitor, or NVSentinel, has written into the Node's conditions. It needs no agent. No I/O."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from ..._base.reports import printable
from ..._base.text import listed
from ..._base.types import Json
from ..._model.checks.advice import Advice
from ..._model.checks.check import Check
from ..._model.checks.registry import CheckId
from ..._model.status import BAD, Status
from ..model import Evidence

LONGEST_DETAIL = 240
GPU_UUID = re.compile(r"GPU-[0-9a-f]{8}-[0-9a-f-]{27}")
GPU_FAULTS: tuple[CheckId, ...] = ("gpu.responds", "gpu.ecc", "gpu.nvlink", "gpu.xid", "gpu.count", "gpu.remapping")


class Kind(NamedTuple):
    """A type of condition. `seen_as` are the checks of ours that find the same fault."""

    monitor: str
    seen_as: tuple[CheckId, ...]
    status: Status = "fail"
    when_healthy: str = "False"
    remedy: str | None = None


KINDS = {
    "GPUMissing": Kind("AKS", ("gpu.responds", "gpu.count", "driver.nvml")),
    "XIDErrors": Kind("AKS", GPU_FAULTS),
    # AKS's manual has both names.
    "GPUXIDErrors": Kind("AKS", GPU_FAULTS),
    "NVLinkStatusInactive": Kind("AKS", ("gpu.nvlink", "gpu.responds")),
    "IBLinkFlapping": Kind("AKS", ("node.rdma",)),
    "GPUClockThrottling": Kind("AKS", ("gpu.thermal",), "warn"),
    "AcceleratedHardwareReady": Kind("EKS", GPU_FAULTS, when_healthy="True"),
    "XidCriticalError": Kind("GKE", GPU_FAULTS),
}
# NVSentinel has a condition for each of its checks, and adds more with each release.
NVSENTINEL = {
    re.compile(r"Gpu\w+Watch|GpuXidError|SysLogs(S?XIDError|GPU\w+)"): Kind(
        "NVSentinel", (*GPU_FAULTS, "gpu.thermal", "gpu.pcie")
    ),
    re.compile(r"(InfiniBand|Ethernet)\w+Check|SysLogsNIC\w+"): Kind("NVSentinel", ("node.rdma",)),
}
ERROR_CODE = re.compile(r"ErrorCode:(\w+)")
# NVSentinel reports this of healthy nodes too.
NO_IMEX = Kind(
    "NVSentinel",
    seen_as=(),
    status="warn",
    remedy="IMEX only needs to run while a job uses NVLink between nodes. If one does, look at the IMEX daemon's log.",
)


def codes_in(message: str) -> str:
    """Only what the checks take from a condition's message: its error codes and its GPUs."""
    return " ".join([*(found[0] for found in ERROR_CODE.finditer(message)), *GPU_UUID.findall(message)])


def _kind_of(condition: Json) -> Kind | None:
    name = condition["type"]
    if name in KINDS:
        return KINDS[name]
    codes = set(ERROR_CODE.findall(condition.get("message") or ""))
    if name == "GpuNvlinkWatch" and codes == {"DCGM_FR_IMEX_UNHEALTHY"}:
        return NO_IMEX
    for pattern, kind in NVSENTINEL.items():
        if pattern.fullmatch(name):
            return kind
    if condition.get("reason") in (f"{name}IsHealthy", f"{name}IsNotHealthy"):
        return Kind("NVSentinel", ())
    return None


def _finding(evidence: Evidence, condition: Json, kind: Kind) -> Check:
    name = condition["type"]
    detail = printable(": ".join(filter(None, map(condition.get, ("reason", "message")))), LONGEST_DETAIL).rstrip(".")
    message = f"{kind.monitor} reports {name}={condition['status']}" + (f" ({detail})" if detail else "")
    if condition["status"] not in ("True", "False"):
        advice = Advice(f"Look at {kind.monitor}'s monitor on the node.")
        return evidence.check("node.conditions", "unknown", message, advice)
    remedy = kind.remedy or f"Read the condition with kubectl describe node, and follow {kind.monitor}'s advice for it."
    uuids = list(dict.fromkeys(GPU_UUID.findall(condition.get("message") or "")))
    finding = evidence.check("node.conditions", kind.status, message, Advice(remedy), next(iter(uuids), None))
    return replace(finding, also=uuids[1:])


def _is_same_fault(finding: Check, kind: Kind, own: Check) -> bool:
    if own.id not in kind.seen_as or own.status not in ("fail", finding.status):
        return False
    return not own.device or not finding.device or {finding.device, *finding.also} <= {own.device, *own.also}


def _behind_ours(finding: Check, kind: Kind, machine: list[Check]) -> Check:
    own = next((own for own in machine if _is_same_fault(finding, kind, own)), None)
    if not own:
        return finding
    return replace(finding, status="unknown" if own.status in BAD else own.status, remedy=None, behind=own.id)


def of_node(evidence: Evidence, machine: list[Check]) -> list[Check]:
    """A finding for each condition that is bad. One that the checks in `machine` have found too stands behind them."""
    conditions = evidence.node["status"].get("conditions") or []
    known = [(condition, kind) for condition in conditions if (kind := _kind_of(condition))]
    findings = [
        _behind_ours(_finding(evidence, condition, kind), kind, machine)
        for condition, kind in known
        if condition["status"] != kind.when_healthy
    ]
    if findings or not known:
        return findings
    monitors = listed(sorted({kind.monitor for __, kind in known}))
    return [evidence.check("node.conditions", "pass", f"the {len(known)} GPU conditions of {monitors} are healthy")]
