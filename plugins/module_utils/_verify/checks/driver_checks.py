"""The driver: its parts agree with each other and with the description. No I/O."""

from __future__ import annotations

from collections.abc import Iterator

from ..._description.driver import numbers, satisfies
from ..._model.checks.advice import Advice, instruction
from ..._model.checks.check import Check
from ..._model.kube.objects import labels_of
from ..._model.node.evidence import DriverState, FabricManager
from ..._model.node.gpus import GpuReading
from ..._model.records import driver_record, maintenance_record
from ..._model.status import Status, pass_if
from ..model import Evidence, Gap, is_skipped
from .remedies import RUN_UPGRADE

FIRST_DRIVER_OF_CUDA = {11: 450, 12: 525, 13: 580}
# NVML's words for device files that a container may no longer open.
DEVICES_REVOKED = "Unknown Error"
GPUS_TAKEN = (
    "Running containers have lost their GPUs, as after `systemctl daemon-reload`."
    " Restart the node's GPU pods, and move the toolkit to CDI."
)


def version_of(evidence: Evidence) -> str | None:
    """The driver's version, from the node, or else from the exporter or the node's labels."""
    if host := evidence.answer:
        return host["nvml"]["driver_version"] or host["driver"]["loaded"] or None
    exported = None if isinstance(evidence.scrape, Gap) else evidence.scrape.driver_version
    return exported or labels_of(evidence.node).get("nvidia.com/cuda.driver-version.full")


def _mismatch(evidence: Evidence, driver: DriverState) -> Iterator[Check]:
    loaded, library, on_disk = driver["loaded"], driver["library"], driver["on_disk"]
    if not loaded or not (library or on_disk):
        return
    status: Status = "pass"
    if library not in (None, loaded):
        status = "fail"
    elif on_disk not in (None, loaded):
        status = "warn"
    message = (
        f"the loaded module is {loaded}, the library {library or 'unknown'},"
        f" and the module on disk {on_disk or 'unknown'}"
    )
    remedy = "Reboot the node, or give the pool a driver.version and run the upgrade playbook."
    yield evidence.check("driver.mismatch", status, message, remedy)


def _remedy_of(evidence: Evidence, reading: GpuReading) -> str | Advice:
    if reading.get("timed_out"):
        return Advice("A driver that hangs needs a reboot.", repairable=True)
    if evidence.lacks_tool:
        return reading["remedy"]
    return f"{reading['remedy']} {instruction('diagnose', evidence.name)}"


def _nvml(evidence: Evidence, reading: GpuReading) -> Check:
    if reading["error"]:
        return evidence.check("driver.nvml", "fail", reading["cause"], _remedy_of(evidence, reading))
    return evidence.check("driver.nvml", "pass", "NVML answers")


def _amdgpu(evidence: Evidence, reading: GpuReading) -> Check:
    if reading["error"]:
        status: Status = "warn" if evidence.lacks_tool else "fail"
        return evidence.check("driver.amdgpu", status, reading["cause"], _remedy_of(evidence, reading))
    return evidence.check("driver.amdgpu", "pass", "the AMD driver answers through amd-smi")


def _fabric_fault(
    manager: FabricManager | None, version: str | None, registrations: dict[int, str]
) -> tuple[str, str] | None:
    """The message and the remedy, if the fabric is not up."""
    install = f"Install nvidia-fabricmanager {version or 'in the version of the driver'} and start it."
    if manager and version and manager["version"] not in (None, version):
        return f"the fabric manager is {manager['version']}, and the driver is {version}", install
    if manager and not manager["running"]:
        remedy = "Start nvidia-fabricmanager, and read its log if it stops." if manager["version"] else install
        return "the node has NVSwitches, and no fabric manager runs", remedy
    for index, state in registrations.items():
        if state != "ready":
            where = "" if manager else ", on the machine that has the NVSwitches"
            return f"the fabric registration of GPU {index} is {state}", f"Read the fabric manager's log{where}."
    return None


def _fabric(evidence: Evidence, manager: FabricManager | None) -> Iterator[Check]:
    registrations = {
        gpu["index"]: state for gpu in evidence.gpus or [] if gpu["health"] and (state := gpu["health"]["fabric"])
    }
    if fault := _fabric_fault(manager, version_of(evidence), registrations):
        message, remedy = fault
        remedy += " Until the fabric is up, CUDA fails with error 802."
        yield evidence.check("driver.fabric", "fail", message, Advice(remedy))
    elif manager or registrations:
        yield evidence.check("driver.fabric", "pass", "the NVLink fabric is up")


def _container(evidence: Evidence) -> Check:
    if isinstance(evidence.container, Gap):
        return evidence.gap("driver.container", evidence.container)
    error = evidence.container["error"]
    if not error:
        return evidence.check("driver.container", "pass", "nvidia-smi works in the device plugin's pod")
    message = f"the host sees its GPUs, and nvidia-smi in the device plugin's pod says: {error}"
    if DEVICES_REVOKED in error:
        return evidence.check("driver.container", "fail", message, GPUS_TAKEN)
    remedy = "Restart the plugin's pod. If this persists, check the NVIDIA container toolkit."
    return evidence.check("driver.container", "fail", message, remedy)


def _failed_earlier(evidence: Evidence, message: str, reason: str) -> Check:
    # The reason goes on with the advice of that day, which may have been followed since.
    cause = reason.partition(". ")[0]
    remedy = (
        f"If that cause is fixed, run the upgrade playbook with -e gpufleet_only_nodes={evidence.name}."
        " If the driver itself was the cause, change driver.version."
    )
    return evidence.check(
        "driver.version", "fail", f"{message}. The last attempt to install it here failed: {cause}", remedy
    )


def _version(evidence: Evidence, wanted: str, version: str) -> Check:
    message = f"the driver is {version}, and the pool wants {wanted}"
    noted = driver_record.read(evidence.node)
    if satisfies(version, wanted):
        return evidence.check("driver.version", "pass", message)
    if evidence.is_amd:
        remedy = "Change the driver in the node image or in AMD's operator, or change driver.version."
        return evidence.check("driver.version", "fail", message, remedy)
    if wanted in noted["failed"]:
        return _failed_earlier(evidence, message, noted["failed"][wanted])
    # A planned change that waits for an idle node is no fault. Inside the maintenance it must have happened.
    if noted["waits"] == wanted and not maintenance_record.needs_probe(evidence.node):
        return evidence.check("driver.version", "warn", message, RUN_UPGRADE)
    return evidence.check("driver.version", "fail", message, "Run the upgrade playbook, or change driver.version.")


def _cuda_status(supported: str, wanted: str) -> Status:
    if numbers(supported)[0] < numbers(wanted)[0]:
        return "fail"
    # Within a major version, a newer CUDA runs on an older driver, without its newer features.
    return "warn" if numbers(supported) < numbers(wanted)[:2] else "pass"


def _cuda(evidence: Evidence, wanted: str, version: str) -> Check:
    remedy = "Install a newer driver, or correct expect.cuda."
    if evidence.answer and (supported := evidence.answer["nvml"]["cuda_version"]):
        message = f"driver {version} supports CUDA {supported}, and the pool needs {wanted}"
        return evidence.check("driver.cuda", _cuda_status(supported, wanted), message, remedy)
    first = FIRST_DRIVER_OF_CUDA.get(numbers(wanted)[0])
    if not first:
        message = f"only NVML can tell whether driver {version} supports CUDA {wanted}"
        return evidence.check("driver.cuda", "skipped", message)
    message = f"the driver is {version}, and CUDA {wanted} needs {first} or later"
    return evidence.check("driver.cuda", pass_if(numbers(version)[0] >= first), message, remedy)


def _described(evidence: Evidence) -> Iterator[Check]:
    pool, version = evidence.pool, version_of(evidence)
    unread = Gap("skipped" if is_skipped(evidence.host) else "unknown", "the driver's version was not read")
    if pool.driver_version:
        yield _version(evidence, pool.driver_version, version) if version else evidence.gap("driver.version", unread)
    if pool.expected_cuda:
        yield _cuda(evidence, pool.expected_cuda, version) if version else evidence.gap("driver.cuda", unread)


def of_node(evidence: Evidence) -> Iterator[Check]:
    host = evidence.host
    if isinstance(host, Gap):
        yield evidence.gap(evidence.tool_check, host)
    elif evidence.is_amd:
        yield _amdgpu(evidence, host["nvml"])
    else:
        yield from _mismatch(evidence, host["driver"])
        yield _nvml(evidence, host["nvml"])
        yield from _fabric(evidence, host["driver"]["fabric_manager"])
        yield _container(evidence)
    yield from _described(evidence)
