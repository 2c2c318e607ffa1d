"""A node's faults, each with the mildest step that can cure it. No I/O."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date

from ..._description.user_checks import Waiver
from ..._model.checks.check import AnyCheckId, Check
from ..._model.metrics.xids import Action
from ..._model.records import maintenance_record
from ..._model.records.gpu_history import STEPS, Step
from ..._verify.checks import judge, xid_checks
from ..._verify.checks.waivers import apply_waivers
from ..._verify.model import Evidence

MILDEST: dict[AnyCheckId, Step] = {
    "gpu.ecc": "reset",
    "gpu.responds": "reboot",
    "gpu.count": "reboot",
    "gpu.health": "reboot",
    "gpu.nvlink": "reboot",
    "gpu.pcie": "reboot",
    "node.rdma": "reboot",
    "driver.nvml": "reboot",
    "driver.amdgpu": "reboot",
    "driver.mismatch": "reboot",
    "driver.fabric": "reboot",
    "gpu.remapping": "service",
    "gpu.retired_pages": "service",
    "gpu.thermal": "service",
}
# As warnings, these say that a bad row or page waits for a reset.
PENDING: tuple[AnyCheckId, ...] = ("gpu.remapping", "gpu.retired_pages")
STEP_OF_ACTION: dict[Action, Step] = {Action.RESET: "reset", Action.REBOOT: "reboot", Action.CHECK_CABLES: "service"}
BOARD = "the GPU board"
DRIVER = "the driver"
# What a finding that names no GPU is about, if not the board.
PARTS: dict[AnyCheckId, str] = {
    "node.rdma": "the RDMA adapters",
    "driver.nvml": DRIVER,
    "driver.amdgpu": DRIVER,
    "driver.mismatch": DRIVER,
    "driver.fabric": "the NVLink fabric",
}
# The checks of accept whose fault is gone when the load is, each with its step and its words.
UNDER_LOAD: dict[AnyCheckId, tuple[Step, str]] = {
    "acceptance.results": ("reset", "failed under load"),
    "acceptance.speed": ("reset", "was slow under load"),
    "acceptance.dcgm": ("reset", "failed DCGM's diagnostic"),
    "acceptance.nccl": ("reboot", "failed the all-reduce"),
    "acceptance.pod": ("reboot", "could not run CUDA in a pod"),
    "node.ready": ("reboot", "went down under load"),
    "gpu.thermal": ("service", "was throttled by heat or power under load"),
}
OF_THE_MACHINE: tuple[AnyCheckId, ...] = ("acceptance.nccl", "acceptance.pod", "node.ready")
# No wait after a step cures these, as it does a link that is still coming up.
LASTING: tuple[AnyCheckId, ...] = ("gpu.responds", "gpu.xid", "gpu.ecc", "gpu.remapping", "gpu.retired_pages")
# These come to sound machines too, and say something only if they outlast their step.
WAITS_FOR_RESET = "memory that waits for a reset"
ROUTINE = {WAITS_FOR_RESET, "driver.mismatch"}
# What a lost GPU brings with it.
AFTER_LOSS: tuple[AnyCheckId, ...] = ("gpu.count", "gpu.nvlink")


@dataclass(frozen=True)
class Fault:
    check: AnyCheckId
    # What it has in common with others, such as `XID 119` or `gpu.remapping`.
    kinds: list[str]
    text: str
    mildest: Step
    # It has either a GPU's UUID, or the name of another part of the machine.
    gpu: str | None = None
    part: str | None = None


def _of_check(check: Check, mildest: Step, kinds: list[str]) -> Fault:
    fault = Fault(check.id, kinds or [check.id], check.message, mildest)
    if check.id == "node.rdma" and check.device:
        return replace(fault, part=f"the RDMA port {check.device}")
    # A finding about all of a node's GPUs blames none of them.
    if check.device and not check.also:
        return replace(fault, gpu=check.device)
    return replace(fault, part=PARTS.get(check.id, BOARD))


def _of_xids(check: Check, evidence: Evidence) -> Fault:
    demands = [demand for demand in xid_checks.demands(evidence) if demand.uuid == check.device]
    mildest = max((STEP_OF_ACTION[demand.action] for demand in demands), key=STEPS.index)
    return _of_check(check, mildest, sorted({code for demand in demands for code in demand.codes}))


def _has_more_gpus_than_expected(evidence: Evidence) -> bool:
    return len(evidence.gpus or []) > (evidence.pool.expected_gpus or float("inf"))


def _of_checks(evidence: Evidence, checks: list[Check]) -> Iterator[Fault]:
    for check in checks:
        if check.status == "warn" and check.id in PENDING and not check.waiver:
            yield _of_check(check, "reset", [WAITS_FOR_RESET])
        if check.status != "fail":
            continue
        if check.id == "gpu.xid":
            yield _of_xids(check, evidence)
        elif check.id in MILDEST and not (check.id == "gpu.count" and _has_more_gpus_than_expected(evidence)):
            yield _of_check(check, MILDEST[check.id], [])


def _of_rejection(evidence: Evidence) -> Iterator[Fault]:
    """What only a test shows. A GPU that has been swapped since is no fault any more."""
    rejection = maintenance_record.rejection_of(evidence.node)
    if not rejection:
        return
    failed = [check for check in UNDER_LOAD if check in rejection.get("checks", [])]
    for check in failed:
        mildest, words = UNDER_LOAD[check]
        if check in OF_THE_MACHINE or not rejection["devices"]:
            yield Fault(check, [check], f"the node {words}", mildest, part=BOARD)
            continue
        for gpu in evidence.gpus or []:
            if gpu["uuid"] in rejection["devices"]:
                yield Fault(check, [check], f"GPU {gpu['index']} {words}", mildest, gpu=gpu["uuid"])


def _around_loss(faults: list[Fault]) -> list[Fault]:
    """Charges a lost GPU's effects to that GPU, so that they do not count against the machine or its other GPUs."""
    lost = next((fault for fault in faults if fault.check == "gpu.responds"), None)
    if not lost:
        return faults
    causes = [fault for fault in faults if fault.check not in AFTER_LOSS]
    return [
        replace(fault, gpu=lost.gpu, part=lost.part) if fault.check == "gpu.xid" and not fault.gpu else fault
        for fault in causes
    ]


def _with_possible_step(fault: Fault, evidence: Evidence) -> Fault:
    """Only an NVIDIA GPU that has told its UUID can be reset."""
    if fault.mildest == "reset" and (evidence.is_amd or not fault.gpu):
        return replace(fault, mildest="reboot")
    return fault


def of_node(evidence: Evidence, waivers: list[Waiver], today: date) -> list[Fault]:
    """The gravest comes first. The checks are not collapsed: a memory error must not hide a failed remapping."""
    checks = apply_waivers(judge.machine(evidence), waivers, today)
    faults = _around_loss([*_of_checks(evidence, checks), *_of_rejection(evidence)])
    faults = [_with_possible_step(fault, evidence) for fault in faults]
    return sorted(faults, key=lambda fault: STEPS.index(fault.mildest), reverse=True)
