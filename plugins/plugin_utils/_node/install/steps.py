"""The steps of a driver's change on one node. Each can be repeated, and each starts from what the node has now."""

from __future__ import annotations

from collections.abc import Callable

from .. import cdi, commands, driver, nvml, partition
from ..common import Json, NodeError
from . import kernel_modules, machine, needs, packages, record, runtime_setup


def _read(wish: Json) -> tuple[Json, dict[str, str]]:
    facts = machine.facts()
    found = needs.of(facts, wish)
    needs.refuse_obstacles(facts, found)
    if wish["os"] and not facts["manager"]:
        raise NodeError("it has neither apt nor dnf, so its OS cannot be upgraded from here")
    return facts, found


def _needs_packages(wish: Json, found: dict[str, str]) -> bool:
    return bool(wish["os"] or needs.FROM_PACKAGES & set(found))


def survey(wish: Json) -> Json:
    facts = machine.facts()
    state = {
        **{key: facts[key] for key in ("loaded", "kernel", "unheld")},
        "owner": needs.other_owner(facts),
        "needs": {},
        "refusal": None,
    }
    try:
        state["needs"] = needs.of(facts, wish)
        needs.refuse_obstacles(facts, state["needs"])
    except NodeError as error:
        state["refusal"] = str(error)
    return {
        **state,
        "reboot_due": record.is_due("reboot"),
        "dependents": kernel_modules.dependents(),
        "from_packages": _needs_packages(wish, state["needs"]),
    }


def _predict(request: Json) -> Json:
    wish = request["wish"]
    if request.get("instead_of") == "roll back":
        return {"changed": (record.read()["before"] or {}).get("id") == request["change_id"], "reboot_required": False}
    facts, found = _read(wish)
    plan = packages.predict(facts, wish, found).summary() if _needs_packages(wish, found) else {"updates": 0}
    changed = found or plan["updates"] or (wish["version"] and facts["unheld"])
    diff = {"before": {"driver": facts["loaded"]}, "after": {"driver": list(found.values()) or facts["loaded"]}}
    return {
        **plan,
        "changed": bool(changed),
        "reboot_required": bool(plan["updates"] or "nouveau" in found),
        "diff": diff,
    }


def _prepare(request: Json) -> Json:
    facts, found = _read(request["wish"])
    return packages.download(facts, request["wish"], found).summary()


def _refuse_if_busy() -> None:
    devices = [device for gpu in nvml.read(20)["gpus"] for device in (gpu, *gpu["mig_devices"])]
    if running := [process for device in devices for process in device["processes"] or []]:
        raise NodeError(
            f"{running[0]['name']} ({running[0]['pid']}) runs on a GPU. Change the driver inside the maintenance role"
        )


def _forget_lost_layout() -> None:
    if record.read()["lost_layout"]:
        record.update(lost_layout=None)


def _reload(layout: list[Json]) -> str | None:
    """Unloading the driver destroys the MIG instances, and a run that resumes could not read them any more."""
    record.update(lost_layout=record.read()["lost_layout"] or layout)
    reason = kernel_modules.reload()
    if reason:
        _forget_lost_layout()
    return reason


def _activate(wish: Json, services: list[str], layout: list[Json]) -> str | None:
    """Brings what is on disk into use. Returns why it takes a reboot, if it does."""
    found = driver.versions()
    if wish["version"] and found["on_disk"] and (kernel_modules.LOADED / "nouveau").exists():
        return "nouveau holds the GPUs"
    outdated = wish["version"] and (found["loaded"], driver.loaded_kind()) != (found["on_disk"], driver.kind_on_disk())
    if outdated and (reason := _reload(layout)):
        return reason
    if wish["version"] and driver.versions()["loaded"]:
        partition.restore_again(wish["partition"], record.read()["lost_layout"] or [])
        _forget_lost_layout()
        cdi.refresh()
        kernel_modules.start_services(services)
    runtime_setup.restart_if_due()
    return None


def _outcome(earlier: Json, changed: bool, reboot: str | None) -> Json:
    if reboot and driver.library() and (earlier["on_disk"] or driver.versions()["on_disk"]):
        # No node is sent into a kernel that has no module.
        packages.build_modules([machine.next_kernel([])])
    now = {"driver": driver.versions()["loaded"], "kernel": machine.running_kernel()}
    message = (
        f"it needs a reboot, since {reboot}"
        if reboot
        else f"it runs driver {now['driver'] or 'none'} on the kernel {now['kernel']}"
    )
    return {
        "changed": changed,
        "reboot_required": bool(reboot),
        "msg": message,
        "before": {"driver": earlier["loaded"], "kernel": earlier["kernel"]},
        "after": now,
    }


def _change(request: Json) -> Json:
    wish = request["wish"]
    facts, found = _read(wish)
    resumed = (record.read()["before"] or {}).get("id") == request["change_id"]
    if not (found or wish["os"] or resumed):
        return _outcome(facts, bool(wish["version"] and not needs.other_owner(facts) and packages.hold()), None)
    _refuse_if_busy()
    layout = partition.found_layout()
    if not resumed:
        running = commands.active(*kernel_modules.SERVICES)
        before = {
            "packages": facts["packages"],
            "files": runtime_setup.snapshot(),
            "services": running,
            "layout": layout,
        }
        record.update(before={"id": request["change_id"], **before}, lost_layout=None)
    if _needs_packages(wish, found) or (resumed and facts["unheld"] and wish["version"]):
        packages.install(facts, wish, found, resumed)
    services = record.read()["before"]["services"]
    if wish["version"] and not needs.other_owner(machine.facts()):
        packages.hold()
        services = [*services, *kernel_modules.enable_services(facts["nvswitch"], facts["nvlink5"])]
    if "nouveau" in found:
        kernel_modules.turn_nouveau_off()
    if "hardening" in found:
        runtime_setup.harden(wish["harden"])
    if "runtime" in found:
        is_default = facts["runtime"]["toolkit"] and not facts["runtime"]["handler"]
        runtime_setup.configure(is_default if wish["default_runtime"] is None else wish["default_runtime"])
    # Also what a killed run wrote, which is no need any more.
    runtime_setup.note_written()
    reboot = (
        "the OS was upgraded"
        if record.is_due("reboot")
        else _activate(wish, services, layout or record.read()["before"]["layout"])
    )
    if not reboot and (left := needs.of(machine.facts(), wish)):
        raise NodeError(f"this is still left after the change: {'; '.join(left.values())}")
    return _outcome(facts, bool(found or reboot), reboot)


def _roll_back(request: Json) -> Json:
    facts, before = machine.facts(), record.read()["before"] or {}
    if before.get("id") != request["change_id"]:
        return _outcome(facts, False, None)
    _refuse_if_busy()
    layout = partition.found_layout() or before["layout"]
    changes = [runtime_setup.go_back(before["files"]), packages.go_back(before["packages"])]
    # A reboot that is due for the OS waits: the driver may not have built for the new kernel.
    reboot = _activate(request["wish"], before["services"], layout)
    return _outcome(facts, any(changes), reboot)


def _forget(request: Json) -> Json:
    """The packages stay installed. A busy node keeps the runtime's files, and their record for a later run."""
    if held := record.read()["held"]:
        packages.release(held)
        record.update(held=[])
    if request["idle"]:
        runtime_setup.undo()
    return {}


JOBS: dict[str, Callable[[Json], Json]] = {
    "hold": lambda __: {"held": packages.hold()},
    "predict": _predict,
    "prepare": _prepare,
    "change": _change,
    "roll back": _roll_back,
    "forget": _forget,
}


def perform(request: Json) -> Json:
    return JOBS[request["step"]](request)
