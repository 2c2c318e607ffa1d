"""The steps of a driver's change on one node. Each can be repeated, and each starts from what the node has now."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from .. import cdi, commands, driver, nvml, partition, power
from ..common import NodeError, not_none
from . import kernel_modules, machine, needs, packages, record, runtime_setup

if TYPE_CHECKING:
    from ....module_utils._model.node.actions import Empty, Message
    from ....module_utils._model.node.driver import (
        DesiredDriver,
        DriverJob,
        DriverPrediction,
        DriverResult,
        DriverStep,
        DriverSurvey,
        Held,
        Needs,
        PackagePlan,
        RollbackPoint,
        RunningVersions,
    )
    from ....module_utils._model.node.partition import MigRule
    from .machine import Facts


def _read(desired: DesiredDriver) -> tuple[Facts, Needs]:
    facts = machine.facts()
    found = needs.of(facts, desired)
    needs.refuse_obstacles(facts, found)
    if desired["os"] and not facts["manager"]:
        raise NodeError("it has neither apt nor dnf, so this collection cannot upgrade its OS")
    return facts, found


def _needs_packages(desired: DesiredDriver, found: Needs) -> bool:
    return bool(desired["os"] or needs.FROM_PACKAGES & set(found))


def survey(desired: DesiredDriver) -> DriverSurvey:
    facts = machine.facts()
    found: Needs = {}
    refusal = None
    try:
        found = needs.of(facts, desired)
        needs.refuse_obstacles(facts, found)
    except NodeError as error:
        refusal = str(error)
    return {
        "loaded": facts["loaded"],
        "kernel": facts["kernel"],
        "unheld": facts["unheld"],
        "owner": needs.other_owner(facts),
        "needs": found,
        "refusal": refusal,
        "reboot_due": record.is_due("reboot"),
        "dependents": kernel_modules.dependents(),
        "from_packages": _needs_packages(desired, found),
    }


def _hold(_request: DriverJob) -> Held:
    return {"held": packages.hold()}


def _predict(request: DriverJob) -> DriverPrediction:
    desired = request["wish"]
    if request.get("instead_of") == "roll back":
        return {"changed": bool(record.rollback_point(request["change_id"])), "reboot_required": False}
    facts, found = _read(desired)
    plan: PackagePlan = {"updates": 0}
    if _needs_packages(desired, found):
        plan = packages.predict(facts, desired, found).summary()
    return {
        **plan,
        "changed": bool(found or plan["updates"] or (desired["version"] and facts["unheld"])),
        "reboot_required": bool(plan["updates"] or "nouveau" in found),
        "diff": {"before": {"driver": facts["loaded"]}, "after": {"driver": list(found.values()) or facts["loaded"]}},
    }


def _prepare(request: DriverJob) -> PackagePlan:
    facts, found = _read(request["wish"])
    return packages.download(facts, request["wish"], found).summary()


def _refuse_if_busy() -> None:
    if running := nvml.processes_of(nvml.read(20)["gpus"]):
        raise NodeError(
            f"{running[0]['name']} ({running[0]['pid']}) runs on a GPU. Change the driver inside the maintenance role"
        )


def _forget_lost_layout() -> None:
    if record.read()["lost_layout"]:
        record.update(lost_layout=None)


def _reload(layout: list[MigRule]) -> str | None:
    """Reloads the driver. Returns why it takes a reboot, if it does."""
    # Unloading the driver destroys the MIG instances, and a run that resumes could not read them any more.
    record.update(lost_layout=record.read()["lost_layout"] or layout)
    reason = kernel_modules.reload()
    if reason:
        _forget_lost_layout()
    return reason


def _activate(desired: DesiredDriver, services: list[str], layout: list[MigRule]) -> str | None:
    """Brings what is on disk into use. Returns why it takes a reboot, if it does."""
    found = driver.versions()
    if desired["version"] and found["on_disk"] and (kernel_modules.LOADED / "nouveau").exists():
        return "nouveau holds the GPUs"
    outdated = desired["version"] and (found["loaded"], driver.loaded_kind()) != (
        found["on_disk"],
        driver.kind_on_disk(),
    )
    if outdated and (reason := _reload(layout)):
        return reason
    if desired["version"] and driver.versions()["loaded"]:
        partition.restore_again(desired["partition"], record.read()["lost_layout"] or [])
        _forget_lost_layout()
        cdi.refresh()
        kernel_modules.start_services(services)
        power.restore_after_reload(daemon_runs=kernel_modules.PERSISTENCE in services)
    runtime_setup.restart_if_due()
    return None


def _outcome(earlier: Facts, changed: bool, reboot: str | None) -> DriverResult:
    if reboot and driver.library() and (earlier["on_disk"] or driver.versions()["on_disk"]):
        # No node is sent into a kernel that has no module.
        packages.build_modules([machine.next_kernel([])])
    now: RunningVersions = {"driver": driver.versions()["loaded"], "kernel": machine.running_kernel()}
    running = f"it runs driver {now['driver'] or 'none'} on the kernel {now['kernel']}"
    return {
        "changed": changed,
        "reboot_required": bool(reboot),
        "msg": f"it needs a reboot, since {reboot}" if reboot else running,
        "before": {"driver": earlier["loaded"], "kernel": earlier["kernel"]},
        "after": now,
    }


def _save_rollback_point(change_id: str, facts: Facts, layout: list[MigRule]) -> None:
    before: RollbackPoint = {
        "id": change_id,
        "packages": facts["packages"],
        "services": commands.active(*kernel_modules.SERVICES),
        "files": runtime_setup.snapshot(),
        "layout": layout,
    }
    record.update(before=before, lost_layout=None)


def _set_up_runtime(facts: Facts, desired: DesiredDriver, found: Needs) -> None:
    if "hardening" in found:
        runtime_setup.harden(not_none(desired["harden"]))
    if "runtime" in found:
        is_default = facts["runtime"]["toolkit"] and not facts["runtime"]["handler"]
        runtime_setup.configure(is_default if desired["default_runtime"] is None else desired["default_runtime"])
    # Also what a killed run wrote, which is no need any more.
    runtime_setup.note_written()


def _change(request: DriverJob) -> DriverResult:
    desired = request["wish"]
    facts, found = _read(desired)
    resumed = bool(record.rollback_point(request["change_id"]))
    if not (found or desired["os"] or resumed):
        is_ours = desired["version"] and not needs.other_owner(facts)
        newly_held = packages.hold() if is_ours else []
        return _outcome(facts, bool(newly_held), None)
    _refuse_if_busy()
    layout = partition.found_layout()
    if not resumed:
        _save_rollback_point(request["change_id"], facts, layout)
    if _needs_packages(desired, found) or (resumed and facts["unheld"] and desired["version"]):
        packages.install(facts, desired, found, resumed)
    before = not_none(record.read()["before"])
    services = before["services"]
    if desired["version"] and not needs.other_owner(machine.facts()):
        packages.hold()
        services = [*services, *kernel_modules.enable_services(facts["nvswitch"], facts["nvlink5"])]
    if "nouveau" in found:
        kernel_modules.turn_nouveau_off()
    _set_up_runtime(facts, desired, found)
    reboot = (
        "the OS was upgraded" if record.is_due("reboot") else _activate(desired, services, layout or before["layout"])
    )
    if not reboot and (left := needs.of(machine.facts(), desired)):
        raise NodeError(f"the change finished, but these steps are still needed: {'; '.join(left.values())}")
    return _outcome(facts, bool(found or reboot), reboot)


def _roll_back(request: DriverJob) -> DriverResult:
    facts = machine.facts()
    before = record.rollback_point(request["change_id"])
    if not before:
        return _outcome(facts, False, None)
    _refuse_if_busy()
    layout = partition.found_layout() or before["layout"]
    files_changed = runtime_setup.go_back(before["files"])
    packages_changed = packages.go_back(before["packages"])
    # A reboot that is due for the OS waits: the driver may not have built for the new kernel.
    reboot = _activate(request["wish"], before["services"], layout)
    return _outcome(facts, files_changed or packages_changed, reboot)


def _forget(request: DriverJob) -> Empty:
    """Lifts our holds, and puts the runtime's files back. A busy node keeps those, and their record for a later run."""
    if held := record.read()["held"]:
        packages.release(held)
        record.update(held=[])
    if request["idle"]:
        runtime_setup.undo()
    return {}


STEPS: dict[DriverStep, Callable[[DriverJob], Message]] = {
    "hold": _hold,
    "predict": _predict,
    "prepare": _prepare,
    "change": _change,
    "roll back": _roll_back,
    "forget": _forget,
}


def perform(request: DriverJob) -> Message:
    return STEPS[request["step"]](request)
