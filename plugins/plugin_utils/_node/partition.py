"""How the node's GPUs are divided: the MIG layout, the plugin's strategy and time slicing, in step with the record."""

from __future__ import annotations

import contextlib
import json
import shutil
import time
from typing import TYPE_CHECKING

from . import applied, arrival, cdi, child, dra_plugin, driver, kubelet, lock, mig, power
from .binding import pynvml
from .common import NodeError, read_text, require_room, write_json
from .mig_gpu import processes_on

if TYPE_CHECKING:
    from ...module_utils._model.node.actions import Empty
    from ...module_utils._model.node.belongings import OwnLayout
    from ...module_utils._model.node.partition import (
        AppliedRecord,
        DesiredPartition,
        MigRule,
        PartitionPlan,
        PartitionResult,
        RestoreOutcome,
    )


OUTCOME = applied.RUN / "restore.json"
RESTORE_SECONDS = 150
CHANGE_SECONDS = 240
PLAN_SECONDS = 20


def _as_found() -> AppliedRecord:
    return {"mig": None, "strategy": None, "replicas": kubelet.read_checkpoint()["replicas"], "replaced": None}


def _plan(record: AppliedRecord, desired: DesiredPartition, despite_processes: bool = False) -> list[mig.Job]:
    if not desired["owns_mig"]:
        return mig.plan([], despite_processes)
    jobs = mig.plan(record["mig"] or [], despite_processes)
    if record["strategy"] == "single" and applied.fitting_strategy([job.layout for job in jobs]) == "mixed":
        raise NodeError(
            "the MIG strategy single needs one profile, the same on every GPU of the node. Use the strategy mixed"
        )
    return jobs


def _as_rules(jobs: list[mig.Job]) -> list[MigRule]:
    return [{"devices": [job.gpu.index], "filters": [], "layout": job.found} for job in jobs]


def _configure_plugin(record: AppliedRecord, jobs: list[mig.Job]) -> None:
    write_json(applied.PLUGIN_CONFIG, applied.plugin_config(record, [job.layout for job in jobs]))


def _commit(record: AppliedRecord, jobs: list[mig.Job]) -> None:
    applied.write(record)
    _configure_plugin(record, jobs)


def _is_untouched(jobs: list[mig.Job]) -> bool:
    try:
        now = mig.plan([])
    except (pynvml.NVMLError, NodeError):
        return False
    return [(job.modes, job.found) for job in now] == [(job.modes, job.found) for job in jobs]


def _apply(record: AppliedRecord, jobs: list[mig.Job], may_reboot: bool, meanwhile: AppliedRecord) -> None:
    """Changes the GPUs, and then writes `record`.

    `meanwhile` is the record while they change.
    It is written first, with the layout that goes, which nothing can tell afterwards.
    """
    earlier = applied.read() or _as_found()
    stale_cdi = applied.RUN / "stale-cdi"
    if any(job.changes for job in jobs):
        record = {**record, "replaced": record["replaced"] or _as_rules(jobs)}
        applied.write({**meanwhile, "replaced": record["replaced"]})
        stale_cdi.touch()
    try:
        mig.apply(jobs)
    except NodeError as error:
        if error.details.get("reboot_required") and may_reboot:
            _commit(record, jobs)
            raise
        if error.details.get("reboot_required"):
            mig.undo([job for job in jobs if job.changes])
        applied.write(earlier if _is_untouched(jobs) else {**earlier, "replaced": record["replaced"]})
        raise
    _commit(record, jobs)
    if stale_cdi.exists():
        cdi.refresh()
        dra_plugin.restart()
        stale_cdi.unlink()


def _differences(desired: DesiredPartition) -> PartitionPlan:
    record = applied.read() or _as_found()
    wanted = applied.merged(record, desired)
    try:
        jobs = _plan(wanted, desired, despite_processes=True)
    except NodeError as error:
        raise NodeError(str(error), invalid=True) from None
    # Another owner's layout is compared, and never changed.
    compared = jobs if desired["owns_mig"] else mig.plan(desired["mig"] or [], despite_processes=True)
    config = applied.plugin_config(wanted, [job.layout for job in jobs])
    present = applied.read_plugin_config()
    return {
        "gpus": [job.summary() for job in compared if job.changes],
        "plugin_differs": config != present,
        "record_differs": wanted != record,
        "has_layout": bool(record["mig"]),
        "replicas": {"before": record["replicas"], "after": wanted["replicas"]},
        "strategy": {
            "before": (present or {}).get("flags", {}).get("migStrategy"),
            "after": config["flags"]["migStrategy"],
        },
    }


def differences(desired: DesiredPartition) -> PartitionPlan:
    return child.result(lambda: _differences(desired), PLAN_SECONDS)


def restore_error() -> str | None:
    """Why the layout did not come back at boot, if it did not."""
    outcome: RestoreOutcome = json.loads(read_text(OUTCOME) or "{}")
    return outcome.get("error")


def await_restore() -> None:
    deadline = time.monotonic() + RESTORE_SECONDS
    while not OUTCOME.exists() and driver.library() and time.monotonic() < deadline:
        time.sleep(0.2)


def change(desired: DesiredPartition, may_reboot: bool) -> PartitionResult:
    def work() -> PartitionResult:
        earlier = applied.read() or _as_found()
        record = applied.merged(earlier, desired)
        jobs = _plan(record, desired)
        require_room(applied.RECORD)
        # Until the change is whole, a reboot must bring back what the node had.
        _apply(record, jobs, may_reboot, meanwhile=earlier)
        write_json(OUTCOME, {"format": 1, "error": None})
        return {"gpus": [job.summary() for job in jobs if job.changes]}

    with lock.alone():
        try:
            return child.result(work, CHANGE_SECONDS)
        finally:
            # A change of the MIG mode can reset the GPU.
            power.restore()


def _is_unused(jobs: list[mig.Job]) -> bool:
    return not kubelet.has_live_allocation() and not any(processes_on(job.gpu.handle) for job in jobs)


def _record_to_restore(desired: DesiredPartition) -> AppliedRecord:
    """The node's record. Only a node that has none, and runs nothing, follows the description."""
    record = applied.read()
    found = mig.plan([])
    if record:
        return record
    if desired["starts_new_nodes"] and _is_unused(found):
        return applied.merged(_as_found(), desired)
    return _as_found()


def _restore(desired: DesiredPartition) -> RestoreOutcome:
    wanted = _record_to_restore(desired)
    try:
        jobs = _plan(wanted, desired)
        if any(job.plan and job.plan.destroy for job in jobs):
            raise NodeError(
                "the MIG instances differ from the desired layout, and the node agent never deletes one."
                " Run the site playbook"
            )
        _apply(wanted, jobs, may_reboot=False, meanwhile=wanted)
    except NodeError as error:
        # The plugin gets its configuration even where the record cannot be written.
        record = applied.read() or _as_found()
        _configure_plugin(record, mig.plan([]))
        with contextlib.suppress(NodeError):
            applied.write(record)
        return {"error": str(error)}
    return {"error": None}


def _restore_with_retries(desired: DesiredPartition, deadline: float) -> RestoreOutcome:
    """Tries until the deadline, since the driver may still be loading."""
    while True:
        try:
            return child.result(lambda: _restore(desired), max(deadline - time.monotonic(), PLAN_SECONDS))
        except NodeError as error:
            if time.monotonic() > deadline:
                with contextlib.suppress(NodeError):
                    _configure_plugin(applied.read() or _as_found(), [])
                return {"error": str(error)}
            time.sleep(3)


def restore(desired: DesiredPartition) -> RestoreOutcome:
    """Brings the layout and the power limit back, once a boot.

    It always leaves an outcome: the plugin and the exporter wait for one.
    """
    with lock.alone():
        if OUTCOME.exists():
            return {}
        deadline = time.monotonic() + RESTORE_SECONDS
        arrival.wait(RESTORE_SECONDS)
        # Before the layout's record, after which the node is not new any more.
        power.start_new_node(desired.get("power_limit_watts"))
        outcome = _restore_with_retries(desired, deadline)
        power.restore()
        write_json(OUTCOME, {"format": 1, **outcome})
    power.restore_after_late_driver()
    return outcome


def found_layout() -> list[MigRule]:
    """The layout that the GPUs have now. Empty where NVML does not answer."""
    with contextlib.suppress(NodeError):
        return list(child.result(lambda: {"rules": _as_rules(mig.plan([]))}, PLAN_SECONDS)["rules"])
    return []


def restore_again(desired: DesiredPartition | None, earlier: list[MigRule]) -> None:
    """Brings the layout back after the driver was reloaded. The node's checks judge the result.

    `earlier` is what the GPUs had, so a layout that someone made by hand comes back too.
    """
    if desired and desired.get("vendor") == "amd":
        return
    with lock.alone():
        if earlier and (not desired or desired["owns_mig"]):
            child.result(lambda: mig.converge(earlier, check_mode=False), CHANGE_SECONDS)
        if desired:
            outcome = child.result(lambda: _restore(desired), CHANGE_SECONDS)
            write_json(OUTCOME, {"format": 1, **outcome})


def _is_busy(job: mig.Job) -> bool:
    return bool(processes_on(job.gpu.handle)) or any(instance.in_use for instance in job.present)


def own_layout() -> OwnLayout:
    record = applied.read()
    if not record or not record["replaced"]:
        return {"layout": False, "layout_obstacle": None}
    replaced = record["replaced"]

    def compare() -> OwnLayout:
        changing = [job for job in mig.plan(replaced, despite_processes=True) if job.changes]
        busy = [job for job in changing if _is_busy(job)]
        present = {profile for job in changing for profile in job.found or {}}
        return {
            "layout": bool(changing),
            "lost_profiles": sorted(present - {profile for job in changing for profile in job.layout or {}}),
            "layout_obstacle": f"a process uses GPU {busy[0].gpu.index}" if busy else None,
        }

    try:
        return child.result(compare, PLAN_SECONDS)
    except NodeError as error:
        return {"layout": True, "layout_obstacle": str(error)}


def put_back() -> Empty:
    """Brings back the layout that our first change replaced.

    The record stays, with no layout, so that an agent that starts does not take the node for a new one.
    """

    def work() -> Empty:
        record = applied.read()
        if record and record["replaced"]:
            plain: AppliedRecord = {**record, "mig": None, "strategy": None}
            _apply(plain, mig.plan(record["replaced"]), may_reboot=False, meanwhile=plain)
            applied.write({**plain, "replaced": None})
        return {}

    with lock.alone():
        return child.result(work, CHANGE_SECONDS)


def forget() -> None:
    with lock.alone():
        shutil.rmtree(applied.RUN)
        applied.RECORD.unlink(missing_ok=True)
