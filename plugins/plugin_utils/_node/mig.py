"""Giving a node's GPUs their MIG layout: plan every GPU, then change them, and undo all if one fails."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from . import processes
from .binding import pynvml
from .child import explain
from .common import NodeError
from .mig_gpu import MigGpu, processes_on
from .mig_plan import Instance, Plan, layout_of, rule_for, solve

if TYPE_CHECKING:
    from ...module_utils._model.node.partition import GpuChange, Layout, MigResult, MigRule


@dataclass
class Job:
    """One GPU's way from what it has to its `layout`, where None is MIG turned off.

    `plan` is None where the driver names no profiles until MIG is on. A GPU that no rule matches is not `ruled`.
    """

    gpu: MigGpu
    modes: tuple[bool, bool] | None
    present: list[Instance]
    layout: Layout | None
    plan: Plan | None
    ruled: bool = False

    @property
    def changes_mode(self) -> bool:
        enabled = self.layout is not None
        return self.ruled and self.modes != (enabled, enabled)

    @property
    def changes(self) -> bool:
        return self.changes_mode or self.plan != Plan()

    @property
    def found(self) -> Layout | None:
        return layout_of(self.present) if self.modes and self.modes[0] else None

    def summary(self) -> GpuChange:
        plan = self.plan or Plan()
        return {
            "index": self.gpu.index,
            "changed": self.changes,
            "before": "disabled" if self.found is None else self.found,
            "after": "disabled" if self.layout is None else self.layout,
            "destroyed": [instance.profile.name for instance in plan.destroy],
            "created": [instance.profile.name for instance in plan.create],
            "planned": self.plan is not None,
        }


def _plan_gpu(gpu: MigGpu, rules: list[MigRule], despite_processes: bool) -> Job:
    pci = pynvml.nvmlDeviceGetPciInfo(gpu.handle)
    rule = rule_for(rules, gpu.index, pci.pciDeviceId, pci.pciSubSystemId)
    job = Job(gpu, gpu.modes(), gpu.instances(), None, Plan())
    if rule and not job.modes and rule["layout"] is not None and rule["devices"] != "all":
        raise NodeError("it does not support MIG")
    if not rule or not job.modes:
        return replace(job, layout=job.found)
    job = replace(job, layout=rule["layout"], ruled=True)
    if job.layout is not None and not gpu.is_enabled() and not despite_processes and processes_on(gpu.handle):
        raise NodeError("it is in use, so MIG cannot be turned on. End its processes first", busy=True)
    if not gpu.profiles:
        return replace(job, plan=None if job.layout else Plan())
    present = [replace(instance, in_use=False) for instance in job.present] if despite_processes else job.present
    return replace(job, plan=solve(present, job.layout or {}, gpu.profiles))


def plan(rules: list[MigRule], despite_processes: bool = False) -> list[Job]:
    """A job for each GPU. `despite_processes` plans for the node as it will be once it is idle."""
    count = pynvml.nvmlDeviceGetCount()
    jobs = []
    for gpu in map(MigGpu, range(count)):
        try:
            jobs.append(_plan_gpu(gpu, rules, despite_processes))
        except NodeError as error:
            model = pynvml.nvmlDeviceGetName(gpu.handle)
            raise NodeError(f"GPU {gpu.index} ({model}): {error}", **error.details) from None
    # A mig-parted file is written for many kinds of node, and skips what a node lacks.
    for rule in (rule for rule in rules if rule.get("strict")):
        if rule["devices"] != "all" and max(rule["devices"]) >= count:
            raise NodeError(
                f"the layout names GPU {max(rule['devices'])}, and the node has {count} GPUs, counted from 0"
            )
        if rule["layout"] is not None and not any(job.modes for job in jobs):
            raise NodeError("no GPU of this node supports MIG. Use time slicing to share its GPUs")
    return jobs


def _put_instances_back(job: Job) -> None:
    earlier = [replace(instance, in_use=False) for instance in job.present]
    now = [replace(instance, in_use=False) for instance in job.gpu.instances()]
    for instance in now:
        if instance not in earlier:
            job.gpu.destroy(instance)
    for instance in earlier:
        if instance not in now:
            job.gpu.create(instance)


def undo(jobs: list[Job]) -> str:
    """Puts the earlier layout back, and returns a sentence on how that went."""
    failures = []
    for job in jobs:
        current, pending = job.modes or (False, False)
        try:
            if current and not job.gpu.is_enabled():
                job.gpu.set_mode(True)
            _put_instances_back(job)
            if job.gpu.modes() != (current, pending) and not job.gpu.set_mode(current):
                raise NodeError("its mode stays changed until a reboot")
        except (pynvml.NVMLError, NodeError) as error:
            failures.append(f"GPU {job.gpu.index}: {explain(error)}")
    if failures:
        return f"Restoring the previous layout failed too ({'; '.join(failures)})"
    return "The previous layout was restored"


def _change(job: Job) -> bool:
    """Changes one GPU. False where the mode waits for a reboot."""
    gpu = job.gpu
    if job.layout is not None and job.changes_mode and not gpu.set_mode(True):
        return False
    job.plan = job.plan or solve([], job.layout or {}, gpu.profiles)
    for instance in job.plan.destroy:
        gpu.destroy(instance)
    for instance in job.plan.create:
        gpu.create(instance)
    if job.layout is None and job.changes_mode and not gpu.set_mode(False):
        _put_instances_back(job)
        return False
    return True


def _pending_mode(indexes: list[str]) -> NodeError:
    holders = processes.gpu_holders()
    if holders:
        named = ", ".join(f"{holder['name']} ({holder['pid']})" for holder in holders)
        reason = f"the GPU is held open by {named}. Stop those processes and run again, or reboot"
    else:
        reason = "the GPU could not be reset to apply it. Reboot the node"
    text = f"the MIG mode of GPU {', '.join(indexes)} is pending: {reason}"
    return NodeError(text, reboot_required=True, holders=holders, changed=True)


def apply(jobs: list[Job]) -> None:
    changing = [job for job in jobs if job.changes]
    pending = []
    for position, job in enumerate(changing):
        try:
            if not _change(job):
                pending.append(str(job.gpu.index))
        except (pynvml.NVMLError, NodeError) as error:
            raise NodeError(f"GPU {job.gpu.index}: {explain(error)}. {undo(changing[: position + 1])}") from None
    if pending:
        raise _pending_mode(pending)


def converge(rules: list[MigRule], check_mode: bool) -> MigResult:
    jobs = plan(rules)
    if not check_mode:
        apply(jobs)
    return {
        "changed": any(job.changes for job in jobs),
        "gpus": [job.summary() for job in jobs],
        "reboot_required": False,
    }
