"""Resetting GPUs with nvidia-smi, and giving the node back what that takes from it."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from . import applied, cdi, child, commands, driver, kernel_log, lock, mig, nvml, partition, power, processes
from .binding import pynvml
from .common import NodeError, not_none, read_record, write_json
from .install import kernel_modules

if TYPE_CHECKING:
    from ...module_utils._model.node.actions import Empty
    from ...module_utils._model.node.gpus import Gpu
    from ...module_utils._model.node.partition import MigRule
    from ...module_utils._model.node.reset import ResetRecord


# Under /run, since a reboot brings everything back by itself.
RECORD = applied.RUN / "reset.json"
NVML_SECONDS = 30
FABRIC_SECONDS = 120
# In the order in which they start. DGX systems have NVSM, and AKS can run the plugin as a service.
SERVICES = (*kernel_modules.SERVICES, "nvsm", "nvidia-device-plugin")


def _gpus(uuids: list[str]) -> list[Gpu]:
    """All the node's GPUs, if these are among them. One that needs a reset may answer little but its name."""
    reading = nvml.read(NVML_SECONDS)
    if reading["error"]:
        raise NodeError(reading["error"])
    if reading.get("timed_out"):
        raise child.timed_out(NVML_SECONDS)
    gpus = reading["gpus"]
    if nameless := [gpu for gpu in gpus if not gpu["pci_bus_id"]]:
        raise NodeError(f"GPU {nameless[0]['index']}: {nameless[0]['error']}")
    if missing := sorted(set(uuids) - {gpu["uuid"] for gpu in gpus}):
        raise NodeError(f"the node has no GPU {missing[0]}")
    return gpus


def _refuse_if_busy(gpus: list[Gpu]) -> None:
    if running := nvml.processes_of(gpus):
        raise NodeError(f"{running[0]['name']} ({running[0]['pid']}) runs on a GPU")


def _architecture(uuid: str) -> int:
    def read() -> dict[str, int]:
        return {"architecture": pynvml.nvmlDeviceGetArchitecture(pynvml.nvmlDeviceGetHandleByUUID(uuid))}

    return child.result(read, NVML_SECONDS)["architecture"]


def _needs_all_together(gpu: Gpu) -> bool:
    """Whether its NVLink peers must be reset in the same command, by NVIDIA's rules."""
    uuid = not_none(gpu["uuid"])
    if driver.sees_nvswitches():
        return _architecture(uuid) < pynvml.NVML_DEVICE_ARCH_HOPPER or not driver.fabric_manager_runs()
    has_links = bool(gpu["health"] and gpu["health"]["active_nvlinks"])
    return has_links and _architecture(uuid) < pynvml.NVML_DEVICE_ARCH_AMPERE


def _as_found(all_together: bool) -> ResetRecord:
    services = commands.active(*SERVICES)
    if not all_together:
        services = [name for name in services if name != kernel_modules.FABRIC_MANAGER]
    ours = applied.read()
    # A broken GPU may not tell its instances.
    layout = partition.found_layout() or (ours and ours["mig"]) or []
    return {"format": 1, "services": services, "power": power.found_settings(), "layout": layout}


def _turn_persistence_off(uuids: list[str]) -> Empty:
    for uuid in uuids:
        # If it stays on, nvidia-smi refuses.
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlDeviceSetPersistenceMode(pynvml.nvmlDeviceGetHandleByUUID(uuid), 0)
    return {}


def _refusal(output: str) -> NodeError:
    # The reasons come first, and general advice after an empty line.
    reasons = " ".join(output.strip().partition("\n\n")[0].split()).rstrip(".")[:400]
    text = f"nvidia-smi refused: {reasons}"
    if holders := [f"{holder['name']} ({holder['pid']})" for holder in processes.gpu_holders()]:
        text += f". The driver is held by {', '.join(holders[:3])}"
    return NodeError(text)


def _run_nvidia_smi(command: list[str], seconds: float) -> None:
    with driver.environment() as environment, tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment)
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            # No wait follows: stuck in the driver, it outlives even this.
            process.kill()
            raise NodeError(f"nvidia-smi did not finish the reset in {seconds:.0f} s") from None
        if status:
            output.seek(0)
            raise _refusal(output.read().decode(errors="replace"))


def _require_recovery(uuids: list[str]) -> None:
    for gpu in _gpus(uuids):
        if gpu["uuid"] not in uuids:
            continue
        if gpu["error"]:
            raise NodeError(f"GPU {gpu['index']} does not answer after its reset: {gpu['error']}")
        if action := not_none(gpu["health"]).get("recovery_action"):
            raise NodeError(f"GPU {gpu['index']} still has the recovery action {action} after its reset")


def _await_fabric() -> None:
    """CUDA cannot start on a GPU that is still joining the NVSwitches' fabric. The node's checks judge the result."""
    deadline = time.monotonic() + FABRIC_SECONDS
    while time.monotonic() < deadline:
        states = [gpu["health"].get("fabric") for gpu in nvml.read(NVML_SECONDS)["gpus"] if gpu["health"]]
        if "in progress" not in states:
            return
        time.sleep(1)


def _restore_layout(layout: list[MigRule]) -> None:
    """Divides the GPUs that have lost their instances. It destroys none."""

    def work() -> Empty:
        mig.apply([job for job in mig.plan(layout) if job.layout is not None and not job.present])
        return {}

    if any(rule["layout"] is not None for rule in layout):
        child.result(work, partition.CHANGE_SECONDS)
        cdi.refresh()


def _failure_of(step: Callable[..., None], *arguments: object) -> list[str]:
    try:
        step(*arguments)
    except (NodeError, OSError) as error:
        return [str(error)]
    return []


def _restore(record: ResetRecord) -> list[str]:
    """Tries every step, and returns the failures. The layout is first, since a service blocks a change of MIG mode."""
    failures = _failure_of(_restore_layout, record["layout"])
    for name in record["services"]:
        failures += _failure_of(kernel_modules.start_service, name)
    failures += _failure_of(power.set_back, record["power"])
    # Ours also reaches a GPU that did not tell its limit.
    power.restore()
    RECORD.unlink()
    return [f"the node was not restored: {failure}" for failure in failures]


def _release_and_reset(command: list[str], gpus: list[Gpu], services: list[str], seconds: float) -> None:
    uuids = [not_none(gpu["uuid"]) for gpu in gpus]
    if services:
        commands.run("systemctl", "stop", *services)
    child.result(lambda: _turn_persistence_off(uuids), NVML_SECONDS)
    _run_nvidia_smi(command, seconds)
    # At once, so that an XID of the GPU's first moments counts as new.
    kernel_log.note_reset([not_none(gpu["pci_bus_id"]) for gpu in gpus])
    _require_recovery(uuids)


def _reset(uuids: list[str], seconds: float) -> None:
    gpus = _gpus(uuids)
    _refuse_if_busy(gpus)
    command = [str(driver.nvidia_smi()), "--gpu-reset"]
    named = [gpu for gpu in gpus if gpu["uuid"] in uuids]
    all_together = any(map(_needs_all_together, named))
    if not all_together:
        command += ["-i", ",".join(uuids)]

    record = _as_found(all_together)
    write_json(RECORD, record)
    failures = _failure_of(_release_and_reset, command, gpus if all_together else named, record["services"], seconds)
    failures += _restore(record)
    if failures:
        raise NodeError("; ".join(failures))
    _await_fabric()


def perform(uuids: list[str], seconds: float) -> Empty:
    """Resets the GPUs, and those that NVLink ties to them. It stops services, and ends no other process."""
    if not uuids:
        raise NodeError("no GPU was named for the reset")
    with lock.alone():
        # A reset that was killed on the node has left its record.
        unfinished: ResetRecord | None = read_record(RECORD)
        if unfinished and (failures := _restore(unfinished)):
            raise NodeError("; ".join(failures))
        _reset(uuids, seconds)
    return {}
