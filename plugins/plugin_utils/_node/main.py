"""The node program: `python3 node.zip ACTION`, with a JSON request on stdin and a JSON answer on stdout."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Callable
from pathlib import Path

from . import amd, applied, child, driver, job, kubelet, leaving, mig, nvml, partition, processes, runtime
from .cache import evidence as cache_evidence
from .cache import steps as cache_steps
from .common import Json, NodeError, TimedOut, read_text
from .install import steps as driver_steps


def _or_error(read: Callable[[], Json]) -> Json:
    try:
        return {**read(), "error": None}
    except NodeError as error:
        return {"error": str(error), "timed_out": isinstance(error, TimedOut)}


def _vendor() -> str:
    """A node with NVIDIA's GPUs may have AMD's graphics on its board."""
    return (
        "amd"
        if not (driver.library() or driver.pci_devices(driver.GPU_CLASS))
        and (amd.program() or amd.is_loaded() or amd.pci_gpus())
        else "nvidia"
    )


def read_gpus(request: Json) -> Json:
    vendor = request.get("vendor") or _vendor()
    return {**(amd.read if vendor == "amd" else nvml.read)(request["timeout"]), "vendor": vendor}


def evidence(request: Json) -> Json:
    gpus = read_gpus(request)
    is_amd = gpus["vendor"] == "amd"
    readable = not is_amd and not gpus["error"] and not any(gpu["error"] for gpu in gpus["gpus"])
    return {
        "nvml": gpus,
        "driver": amd.driver() if is_amd else driver.read(),
        "kubelet": {**_or_error(kubelet.read_checkpoint), "root": kubelet.root()},
        "cache": cache_evidence.read(request.get("cache"), request.get("measure_cache", False)),
        "plugin_config": applied.read_plugin_config(),
        "restore_error": json.loads(read_text(partition.OUTCOME) or "{}").get("error"),
        "partition": _or_error(lambda: partition.differences(request["wish"]))
        if request.get("wish") and readable
        else None,
    }


def setup(request: Json) -> Json:
    if request.get("vendor") == "amd":
        return {"kubelet_root": kubelet.root(), "amdgpu": amd.is_loaded()}
    return {"kubelet_root": kubelet.root(), **runtime.read(), "replicas": (applied.read() or {}).get("replicas", 1)}


def plan(request: Json) -> Json:
    partition.await_restore()
    return partition.differences(request["wish"])


def readings(request: Json) -> Json:
    answers = {}
    for action, question in request["questions"]:
        with contextlib.suppress(NodeError):
            answers[action] = {**ACTIONS[action](question), "format": 1}
    return {"answers": answers}


def perform(request: Json) -> Json:
    return driver_steps.perform(request) if request["work"] == "driver" else cache_steps.perform(request)


ACTIONS: dict[str, Callable[[Json], Json]] = {
    "gpus": read_gpus,
    "mig": lambda request: child.result(
        lambda: mig.converge(request["rules"], request["check_mode"]), request["timeout"]
    ),
    "holders": lambda __: {"holders": processes.gpu_holders()},
    "evidence": evidence,
    "readings": readings,
    "setup": setup,
    "plan": plan,
    "partition": lambda request: partition.change(request["wish"], request["may_reboot"]),
    "restore": partition.restore,
    "belongings": leaving.belongings,
    "put back": lambda __: partition.put_back(),
    "forget": leaving.forget,
    "driver survey": driver_steps.survey,
    "cache plan": cache_steps.predict,
    "cache restore": cache_steps.restore,
    "job": lambda request: job.attend(request, perform),
}


def main() -> None:
    if sys.argv[1] == "perform":
        job.perform(Path(sys.argv[2]), perform)
        return
    try:
        answer = ACTIONS[sys.argv[1]](json.load(sys.stdin))
    except NodeError as error:
        answer = {"failure": str(error), **error.details}
    json.dump({**answer, "format": 1}, sys.stdout)
