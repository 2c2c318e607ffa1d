"""What repair does with one node, and why. No I/O."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from ..._model import work
from ..._model.kube.objects import is_ready
from ..._model.records import maintenance_record
from ..._model.records.gpu_history import Step
from ..._model.work import Work
from ..._verify.checks import load_results
from ..._verify.model import Evidence, Gap
from . import others
from .faults import DRIVER, LASTING, Fault
from .ladder import Ladder

WORK = Work(work.REPAIR, named=False)
# Beside the steps: `confirm` is a replacement that the user has not confirmed, and `test` is accept alone.
Action = Step | Literal["confirm", "test", "skip", "none"]
NOUNS: dict[Step, str] = {"reset": "a reset", "reboot": "a reboot", "replace": "a new machine"}


@dataclass(frozen=True)
class Decision:
    action: Action
    # One or more sentences, without the last full stop.
    why: str
    # Those that the action is for.
    faults: list[Fault] = field(default_factory=list)


def is_unfinished(evidence: Evidence) -> bool:
    """Whether a repair that was cut off still has the node."""
    return WORK.owns(evidence.node) and not maintenance_record.is_parked(evidence.node)


def _obstacle(evidence: Evidence, now: float) -> str | None:
    node = evidence.node
    if why := others.acting_on(node, now):
        return why
    why = WORK.obstacle(node)
    if maintenance_record.phase_of(node) == "failed" and why == WORK.rival(node):
        return f"{why}, which has failed. Quarantine it first, and then run repair"
    # One that was cut off may have left it in a reboot.
    if not why and not is_ready(node) and not is_unfinished(evidence):
        return work.NOT_READY
    return why


def _without_fault(evidence: Evidence) -> Decision:
    if maintenance_record.read(evidence.node):
        return Decision("test", "it shows no fault")
    if isinstance(evidence.host, Gap):
        return Decision("skip", f"its GPUs were not read: {evidence.host.reason}")
    return Decision("none", "it shows no hardware fault, and is in service")


def _title(fault: Fault, evidence: Evidence) -> str:
    gpu = next((gpu for gpu in load_results.unmeasured(evidence) if gpu["uuid"] == fault.gpu), None)
    if not gpu:
        return fault.gpu or fault.part or ""
    serial = f"serial {gpu['serial']}, " if gpu["serial"] else ""
    return f"GPU {gpu['index']} ({serial}{fault.gpu})"


def _advice(fault: Fault, evidence: Evidence) -> str:
    part = _title(fault, evidence)
    if fault.part == DRIVER:
        return "Reinstall the driver"
    if fault.check == "gpu.thermal":
        return f"Have the cooling and the power of {part} checked"
    if fault.check == "gpu.xid" and fault.mildest == "service":
        return f"Have the power cables of {part} checked"
    return f"Replace this part: {part}"


def _for_faults(evidence: Evidence, faults: list[Fault], ladder: Ladder, confirmed: Collection[str]) -> Decision:
    fault = ladder.gravest(faults)
    step, why = ladder.next_step(fault), fault.text.rstrip(".")
    if tried := ladder.tried(fault):
        why += f", after {' and '.join(NOUNS[earlier] for earlier in tried)}"
    if step == "service":
        hopeless = [other for other in faults if ladder.next_step(other) == "service"]
        return Decision(step, f"{why}. {_advice(fault, evidence)}", hopeless)
    if step == "replace" and evidence.name not in confirmed:
        confirm = f"-e gpufleet_repair_confirm={evidence.name}"
        return Decision("confirm", f"{why}. To delete its machine and get a new one, run again with {confirm}", faults)
    if step != "replace" and isinstance(evidence.host, Gap):
        return Decision("skip", f"{why}, and a {step} needs the node agent: {evidence.host.reason}", faults)
    return Decision(step, why, faults)


def decide(evidence: Evidence, faults: list[Fault], ladder: Ladder, confirmed: Collection[str]) -> Decision:
    if why := _obstacle(evidence, ladder.now):
        return Decision("skip", why, faults)
    is_still_broken = any(fault.check in LASTING for fault in faults)
    if maintenance_record.has_taken_step(evidence.node) and not is_still_broken:
        return Decision("test", "the step of an earlier run has not been tested")
    if not faults:
        return _without_fault(evidence)
    return _for_faults(evidence, faults, ladder, confirmed)
