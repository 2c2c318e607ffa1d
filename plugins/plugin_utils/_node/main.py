"""The node program: `python3 node.zip ACTION`, with a JSON request on stdin and a JSON answer on stdout."""

from __future__ import annotations

import contextlib
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from . import (
    amd,
    applied,
    bug_report,
    child,
    driver,
    gate,
    job,
    kubelet,
    leaving,
    load,
    memory_errors,
    mig,
    nvml,
    partition,
    pci,
    plugin_container,
    power,
    processes,
    rdma,
    reset,
    runtime,
    self_test,
    support_logs,
)
from .cache import evidence as cache_evidence
from .cache import steps as cache_steps
from .common import NodeError, TimedOut
from .install import steps as driver_steps

if TYPE_CHECKING:
    from ...module_utils._model.node.actions import Action, Empty, Job, Message, ReadingsAnswer, ReadingsRequest
    from ...module_utils._model.node.evidence import EvidenceRequest, HostEvidence, KubeletState, PartitionState
    from ...module_utils._model.node.gpus import GpuReading, GpusRequest, Holders
    from ...module_utils._model.node.partition import (
        DesiredPartition,
        MigRequest,
        MigResult,
        PartitionPlan,
        PartitionRequest,
        PartitionResult,
        PlanRequest,
        RestoreOutcome,
    )
    from ...module_utils._model.node.power import PowerPlan, PowerRequest
    from ...module_utils._model.node.reset import ResetJob
    from ...module_utils._model.node.setup import Setup, SetupRequest
    from ...module_utils._model.owners import Vendor


def _vendor() -> Vendor:
    """Whose GPUs the node has. One with NVIDIA's may have AMD's graphics on its board."""
    if driver.library() or driver.pci_devices(driver.GPU_CLASS):
        return "nvidia"
    if amd.program() or amd.is_loaded() or amd.pci_gpus():
        return "amd"
    return "nvidia"


def read_gpus(request: GpusRequest) -> GpuReading:
    vendor = request.get("vendor") or _vendor()
    read = amd.read if vendor == "amd" else nvml.read
    return {**read(request["timeout"]), "vendor": vendor}


def _kubelet_state(own_gpus: list[str]) -> KubeletState:
    try:
        checkpoint = kubelet.read_checkpoint(own_gpus)
    except NodeError as error:
        return {"error": str(error), "timed_out": False, "root": kubelet.root()}
    return {
        "allocations": checkpoint["allocations"],
        "replicas": checkpoint["replicas"],
        "claims": kubelet.read_claims(),
        "error": None,
        "root": kubelet.root(),
    }


def _nvidias_all_answer(reading: GpuReading) -> bool:
    return reading["vendor"] != "amd" and not reading["error"] and not any(gpu["error"] for gpu in reading["gpus"])


def _plugin_sees_gpus(container: str | None, reading: GpuReading) -> bool:
    if not container or not _nvidias_all_answer(reading):
        return False
    return plugin_container.sees_gpus(container)


def _partition_state(desired: DesiredPartition | None, reading: GpuReading) -> PartitionState | None:
    if not desired or not _nvidias_all_answer(reading):
        return None
    no_error: PartitionState = {"error": None}
    try:
        return {**no_error, **partition.differences(desired)}
    except NodeError as error:
        return {"error": str(error), "timed_out": isinstance(error, TimedOut)}


def evidence(request: EvidenceRequest) -> HostEvidence:
    reading = read_gpus(request)
    return {
        "nvml": reading,
        "driver": amd.driver() if reading["vendor"] == "amd" else driver.read(),
        "kubelet": _kubelet_state(request.get("own_gpus", [])),
        "cache": cache_evidence.read(request.get("cache"), request.get("measure_cache", False)),
        "plugin_config": applied.read_plugin_config(),
        "plugin_sees_gpus": _plugin_sees_gpus(request.get("plugin_container"), reading),
        "restore_error": partition.restore_error(),
        "power_error": power.restore_error(),
        "partition": _partition_state(request.get("wish"), reading),
        "gate": gate.state(),
        "rdma": rdma.read(),
        "product": pci.product(),
        "uptime": int(time.monotonic()),
    }


def holders(_request: Empty) -> Holders:
    return {"holders": processes.gpu_holders()}


def setup(request: SetupRequest) -> Setup:
    common: Setup = {"kubelet_root": kubelet.root()}
    if request.get("vendor") == "amd":
        return {**common, "amdgpu": amd.is_loaded()}
    record = applied.read()
    return {**common, **runtime.read(), "replicas": record["replicas"] if record else 1}


def apply_mig(request: MigRequest) -> MigResult:
    return child.result(lambda: mig.converge(request["rules"], request["check_mode"]), request["timeout"])


def plan(request: PlanRequest) -> PartitionPlan:
    partition.await_restore()
    return partition.differences(request["wish"])


def change_partition(request: PartitionRequest) -> PartitionResult:
    return partition.change(request["wish"], request["may_reboot"])


def plan_power(request: PowerRequest) -> PowerPlan:
    partition.await_restore()
    return power.plan(request["watts"])


def change_power(request: PowerRequest) -> PowerPlan:
    return power.change(request["watts"])


def readings(request: ReadingsRequest) -> ReadingsAnswer:
    answers: dict[Action, Message] = {}
    for action, question in request["questions"]:
        with contextlib.suppress(NodeError):
            answers[action] = {**ACTIONS[action](question), "format": 1}
    return {"answers": answers}


def reset_gpus(request: ResetJob) -> Empty:
    if _vendor() == "amd":
        raise NodeError("only NVIDIA GPUs can be reset, and this node has AMD GPUs")
    return reset.perform(request["uuids"], request["seconds"])


def perform(request: Job) -> Message:
    if request["work"] == "driver":
        return driver_steps.perform(request)
    if "self_test" in request:
        return self_test.perform()
    if request["work"] == "load":
        return load.measure(request["seconds"])
    if request["work"] == "reset":
        return reset_gpus(request)
    return cache_steps.perform(request)


def restore(desired: DesiredPartition) -> RestoreOutcome:
    """What the agent of a pool with no gate starts with."""
    gate.drop()
    return partition.restore(desired)


def restore_and_test(desired: DesiredPartition) -> Empty:
    """What the agent of a pool with the gate starts with."""
    gate.close_if_new()
    partition.restore(desired)
    return self_test.watch(perform)


# Each function names the types of its request and its answer.
ACTIONS: dict[Action, Callable[[Any], Message]] = {
    "gpus": read_gpus,
    "mig": apply_mig,
    "holders": holders,
    "evidence": evidence,
    "logs": lambda __: support_logs.read(),
    "memory errors": memory_errors.read,
    "bug report": bug_report.make,
    "readings": readings,
    "setup": setup,
    "plan": plan,
    "partition": change_partition,
    "restore": restore,
    "restore and test": restore_and_test,
    "gate": lambda __: gate.state(),
    "open gate": gate.let_in,
    "power plan": plan_power,
    "power": change_power,
    "power put back": lambda __: power.put_back(),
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
    action = cast("Action", sys.argv[1])
    try:
        answer = ACTIONS[action](json.load(sys.stdin))
    except NodeError as error:
        answer = {"failure": str(error), **error.details}
    json.dump({**answer, "format": 1}, sys.stdout)
