"""How the node's GPUs are divided: the MIG layout, the plugin's strategy and time slicing, kept in step with the record.

A wish has `mig` (rules), `strategy` and `replicas`, each None to leave it as found; `owns_mig`; and `starts_new_nodes`.
That of an AMD pool has `vendor` too, and asks for nothing.
"""

from __future__ import annotations

import contextlib
import fcntl
import shutil
import time
from collections.abc import Iterator

from . import applied, arrival, cdi, child, driver, kubelet, mig
from .binding import pynvml
from .common import Json, NodeError, require_room, write_json
from .mig_gpu import processes_on

OUTCOME = applied.RUN / "restore.json"
RESTORE_SECONDS = 150
CHANGE_SECONDS = 240
PLAN_SECONDS = 20


@contextlib.contextmanager
def _alone() -> Iterator[None]:
    applied.RUN.mkdir(exist_ok=True)
    with (applied.RUN / "lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        yield


def _as_found() -> Json:
    return {"mig": None, "strategy": None, "replicas": kubelet.read_checkpoint()["replicas"], "replaced": None}


def _plan(record: Json, wish: Json, despite_processes: bool = False) -> list[mig.Job]:
    jobs = mig.plan((record["mig"] if wish["owns_mig"] else None) or [], despite_processes)
    if (
        record["strategy"] == "single"
        and wish["owns_mig"]
        and applied.fitting_strategy([job.layout for job in jobs]) == "mixed"
    ):
        raise NodeError("the strategy single needs the same one profile on every GPU of the node. Use mixed")
    return jobs


def _as_rules(jobs: list[mig.Job]) -> list[Json]:
    return [{"devices": [job.gpu.index], "filters": [], "layout": job.found} for job in jobs]


def _commit(record: Json, jobs: list[mig.Job]) -> None:
    applied.write(record)
    write_json(applied.PLUGIN_CONFIG, applied.plugin_config(record, [job.layout for job in jobs]))


def _is_untouched(jobs: list[mig.Job]) -> bool:
    try:
        now = mig.plan([])
    except (pynvml.NVMLError, NodeError):
        return False
    return [(job.modes, job.found) for job in now] == [(job.modes, job.found) for job in jobs]


def _apply(record: Json, jobs: list[mig.Job], may_reboot: bool, meanwhile: Json) -> None:
    """`meanwhile` is the record while the GPUs change. It is written first, with the layout that goes, which nothing can tell afterwards."""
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
        stale_cdi.unlink()


def _differences(wish: Json) -> Json:
    record = applied.read() or _as_found()
    wanted = applied.merged(record, wish)
    try:
        jobs = _plan(wanted, wish, despite_processes=True)
    except NodeError as error:
        raise NodeError(str(error), invalid=True) from None
    # Another owner's layout is compared, and never changed.
    compared = jobs if wish["owns_mig"] else mig.plan(wish["mig"] or [], despite_processes=True)
    config = applied.plugin_config(wanted, [job.layout for job in jobs])
    return {
        "gpus": [job.summary() for job in compared if job.changes],
        "plugin_differs": config != applied.read_plugin_config(),
        "record_differs": wanted != record,
        "has_layout": bool(record["mig"]),
        "replicas": {"before": record["replicas"], "after": wanted["replicas"]},
        "strategy": {
            "before": (applied.read_plugin_config() or {}).get("flags", {}).get("migStrategy"),
            "after": config["flags"]["migStrategy"],
        },
    }


def differences(wish: Json) -> Json:
    return child.result(lambda: _differences(wish), PLAN_SECONDS)


def await_restore() -> None:
    deadline = time.monotonic() + RESTORE_SECONDS
    while not OUTCOME.exists() and driver.library() and time.monotonic() < deadline:
        time.sleep(0.2)


def change(wish: Json, may_reboot: bool) -> Json:
    def work() -> Json:
        earlier = applied.read() or _as_found()
        record = applied.merged(earlier, wish)
        jobs = _plan(record, wish)
        require_room(applied.RECORD)
        # Until the change is whole, a reboot must bring back what the node had.
        _apply(record, jobs, may_reboot, meanwhile=earlier)
        write_json(OUTCOME, {"format": 1, "error": None})
        return {"gpus": [job.summary() for job in jobs if job.changes]}

    with _alone():
        return child.result(work, CHANGE_SECONDS)


def _is_unused(jobs: list[mig.Job]) -> bool:
    return not kubelet.has_live_allocation() and not any(processes_on(job.gpu.handle) for job in jobs)


def _restore(wish: Json) -> Json:
    record = applied.read()
    found = mig.plan([])
    wanted = record or (
        applied.merged(_as_found(), wish) if wish["starts_new_nodes"] and _is_unused(found) else _as_found()
    )
    try:
        jobs = _plan(wanted, wish)
        if any(job.plan and job.plan.destroy for job in jobs):
            raise NodeError(
                "the GPUs have other MIG instances than they should, and the agent destroys none. Run the site playbook"
            )
        _apply(wanted, jobs, may_reboot=False, meanwhile=wanted)
    except NodeError as error:
        # The plugin gets its configuration even where the record cannot be written.
        record = applied.read() or _as_found()
        write_json(applied.PLUGIN_CONFIG, applied.plugin_config(record, [job.layout for job in mig.plan([])]))
        with contextlib.suppress(NodeError):
            applied.write(record)
        return {"error": str(error)}
    return {"error": None}


def restore(wish: Json) -> Json:
    """Once a boot. It always leaves an outcome, since the plugin and the exporter wait for one."""
    with _alone():
        if OUTCOME.exists():
            return {}
        deadline = time.monotonic() + RESTORE_SECONDS
        arrival.wait(RESTORE_SECONDS)
        while True:
            try:
                outcome = child.result(lambda: _restore(wish), max(deadline - time.monotonic(), PLAN_SECONDS))
                break
            except NodeError as error:
                # The driver may still be loading.
                outcome = {"error": str(error)}
                if time.monotonic() > deadline:
                    with contextlib.suppress(NodeError):
                        write_json(applied.PLUGIN_CONFIG, applied.plugin_config(applied.read() or _as_found(), []))
                    break
                time.sleep(3)
        write_json(OUTCOME, {"format": 1, **outcome})
        return outcome


def found_layout() -> list[Json]:
    """Empty where NVML does not answer."""
    with contextlib.suppress(NodeError):
        return list(child.result(lambda: {"rules": _as_rules(mig.plan([]))}, PLAN_SECONDS)["rules"])
    return []


def restore_again(wish: Json | None, earlier: list[Json]) -> None:
    """After the driver was loaded anew. `earlier` also brings back a layout that someone made by hand. The node's checks judge the result."""
    if wish and wish.get("vendor") == "amd":
        return
    with _alone():
        if earlier and (not wish or wish["owns_mig"]):
            child.result(lambda: mig.converge(earlier, check_mode=False), CHANGE_SECONDS)
        if wish:
            write_json(OUTCOME, {"format": 1, **child.result(lambda: _restore(wish), CHANGE_SECONDS)})


def own_layout() -> Json:
    """Whether the layout differs from the one that our first change replaced, and what stands in the way back."""
    replaced = (applied.read() or {}).get("replaced") or []

    def compare() -> Json:
        jobs = mig.plan(replaced, despite_processes=True)
        changing = [job for job in jobs if job.changes]
        devices = [
            job for job in changing if processes_on(job.gpu.handle) or any(instance.in_use for instance in job.present)
        ]
        return {
            "layout": bool(changing),
            "layout_obstacle": f"a process uses GPU {devices[0].gpu.index}" if devices else None,
        }

    if not replaced:
        return {"layout": False, "layout_obstacle": None}
    try:
        return child.result(compare, PLAN_SECONDS)
    except NodeError as error:
        return {"layout": True, "layout_obstacle": str(error)}


def put_back() -> Json:
    """The record stays, with no layout, so that an agent that starts does not take the node for a new one."""

    def work() -> Json:
        record = applied.read()
        if record and record["replaced"]:
            plain = {**record, "mig": None, "strategy": None}
            _apply(plain, mig.plan(record["replaced"]), may_reboot=False, meanwhile=plain)
            applied.write({**plain, "replaced": None})
        return {}

    with _alone():
        return child.result(work, CHANGE_SECONDS)


def forget() -> None:
    with _alone():
        shutil.rmtree(applied.RUN)
        applied.RECORD.unlink(missing_ok=True)
