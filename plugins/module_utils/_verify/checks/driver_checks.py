"""The driver: its parts agree with each other, with the description, and with the rest of the pool. No I/O."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from ..._base.types import Json
from ..._description.driver import numbers, satisfies
from ..._model.kube.objects import labels_of
from ..._model.records import notes, record
from ..model import Check, Evidence, Gap, cause_and_remedy, verdict

FIRST_DRIVER_OF_CUDA = {11: 450, 12: 525, 13: 580}
GPUS_TAKEN = (
    "Running containers have lost their GPUs, as after `systemctl daemon-reload`. Restart the node's GPU pods, and move"
    " the toolkit to CDI."
)


def version_of(evidence: Evidence) -> str | None:
    if not isinstance(evidence.host, Gap):
        return evidence.host["nvml"]["driver_version"] or evidence.host["driver"]["loaded"] or None
    exported = None if isinstance(evidence.scrape, Gap) else evidence.scrape.driver_version
    return exported or labels_of(evidence.node).get("nvidia.com/cuda.driver-version.full")


def _mismatch(evidence: Evidence, facts: Json) -> Iterator[Check]:
    loaded, library, on_disk = facts["loaded"], facts["library"], facts["on_disk"]
    if loaded and (library or on_disk):
        message = (
            f"the loaded module is {loaded}, the library {library or 'unknown'}, and the module on disk"
            f" {on_disk or 'unknown'}"
        )
        status = "fail" if library not in (None, loaded) else "warn" if on_disk not in (None, loaded) else "pass"
        yield evidence.check(
            "driver.mismatch",
            status,
            message,
            "Reboot the node, or give the pool a driver.version and run the upgrade playbook.",
        )


def _fabric(evidence: Evidence, facts: Json) -> Iterator[Check]:
    manager, version = facts["fabric_manager"], version_of(evidence)
    states = {
        gpu["index"]: gpu["health"]["fabric"]
        for gpu in evidence.gpus or []
        if gpu["health"] and gpu["health"]["fabric"]
    }
    waiting = [index for index, state in states.items() if state != "ready"]
    install = f"Install nvidia-fabricmanager {version or 'in the version of the driver'} and start it."
    if manager and version and manager["version"] not in (None, version):
        message, remedy = f"the fabric manager is {manager['version']}, and the driver is {version}", install
    elif manager and not manager["running"]:
        message = "the node has NVSwitches, and no fabric manager runs"
        remedy = "Start nvidia-fabricmanager, and read its log if it stops." if manager["version"] else install
    elif waiting:
        message = f"the fabric registration of GPU {waiting[0]} is {states[waiting[0]]}"
        remedy = "Read the fabric manager's log" + ("." if manager else ", on the machine that has the NVSwitches.")
    else:
        if manager or states:
            yield evidence.check("driver.fabric", "pass", "the NVLink fabric is up")
        return
    yield evidence.check(
        "driver.fabric", "fail", message, f"{remedy} Until the fabric is up, CUDA fails with error 802."
    )


def _cuda(evidence: Evidence, wanted: str, version: str) -> Check:
    major = numbers(wanted)[0]
    newest = None if isinstance(evidence.host, Gap) else evidence.host["nvml"]["cuda_version"]
    remedy = "Install a newer driver, or correct expect.cuda."
    if newest:
        # Within a major version, a newer CUDA runs on an older driver, without its newer features.
        status = "fail" if numbers(newest)[0] < major else "warn" if numbers(newest) < numbers(wanted)[:2] else "pass"
        return evidence.check(
            "driver.cuda", status, f"driver {version} supports CUDA {newest}, and the pool needs {wanted}", remedy
        )
    if major not in FIRST_DRIVER_OF_CUDA:
        return evidence.check(
            "driver.cuda", "skipped", f"only NVML can tell whether driver {version} supports CUDA {wanted}"
        )
    first = FIRST_DRIVER_OF_CUDA[major]
    return evidence.check(
        "driver.cuda",
        verdict(numbers(version)[0] >= first),
        f"the driver is {version}, and CUDA {wanted} needs {first} or later",
        remedy,
    )


def _version(evidence: Evidence, wanted: str, version: str) -> Check:
    message, noted = f"the driver is {version}, and the pool wants {wanted}", notes.of(evidence.node)
    if satisfies(version, wanted):
        return evidence.check("driver.version", "pass", message)
    if evidence.is_amd:
        return evidence.check(
            "driver.version",
            "fail",
            message,
            "Change the driver in the node image or in AMD's operator, or change driver.version.",
        )
    if wanted in noted["failed"]:
        return evidence.check(
            "driver.version",
            "fail",
            f"{message}, which failed here: {noted['failed'][wanted]}",
            "Choose another version.",
        )
    # A change that a run has planned, and that waits for an idle node, is no fault. Inside the maintenance it must have happened.
    if noted["waits"] == wanted and not record.of(evidence.node).get("probe"):
        return evidence.check("driver.version", "warn", message, "Run the upgrade playbook.")
    return evidence.check("driver.version", "fail", message, "Run the upgrade playbook, or change driver.version.")


def _described(evidence: Evidence) -> Iterator[Check]:
    pool, version = evidence.pool, version_of(evidence)
    if not version:
        wanted = {"driver.version": pool.driver_version, "driver.cuda": pool.expected_cuda}
        status = "skipped" if isinstance(evidence.host, Gap) and evidence.host.status == "skipped" else "unknown"
        yield from (
            evidence.check(check_id, status, "the driver's version was not read")
            for check_id, value in wanted.items()
            if value
        )
        return
    if pool.driver_version:
        yield _version(evidence, pool.driver_version, version)
    if pool.expected_cuda:
        yield _cuda(evidence, pool.expected_cuda, version)


def _container(evidence: Evidence) -> Check:
    if isinstance(evidence.container, Gap):
        return evidence.gap("driver.container", evidence.container)
    if error := evidence.container["error"]:
        # These are NVML's words for device files that a container may no longer open.
        remedy = (
            GPUS_TAKEN
            if "Unknown Error" in error
            else "Restart the plugin's pod. If this stays, check the NVIDIA container toolkit."
        )
        return evidence.check(
            "driver.container",
            "fail",
            f"the host sees its GPUs, and nvidia-smi in the device plugin's pod says: {error}",
            remedy,
        )
    return evidence.check("driver.container", "pass", "nvidia-smi works in the device plugin's pod")


def _amdgpu(evidence: Evidence, error: str | None) -> Check:
    if not error:
        return evidence.check("driver.amdgpu", "pass", "the AMD driver answers through amd-smi")
    return evidence.check("driver.amdgpu", "warn" if evidence.lacks_tool else "fail", *cause_and_remedy(error))


def of_node(evidence: Evidence) -> Iterator[Check]:
    if isinstance(evidence.host, Gap):
        yield evidence.gap(evidence.tool_check, evidence.host)
    elif evidence.is_amd:
        yield _amdgpu(evidence, evidence.host["nvml"]["error"])
    else:
        error = evidence.host["nvml"]["error"]
        yield from _mismatch(evidence, evidence.host["driver"])
        yield (
            evidence.check("driver.nvml", "fail", *cause_and_remedy(error))
            if error
            else evidence.check("driver.nvml", "pass", "NVML answers")
        )
        yield from _fabric(evidence, evidence.host["driver"])
        yield _container(evidence)
    yield from _described(evidence)


def of_pools(fleet: list[Evidence]) -> Iterator[Check]:
    """Names the nodes that differ from most of their pool."""
    pools = defaultdict(list)
    for evidence in fleet:
        # A whole version in the description is the measure already.
        if version_of(evidence) and len(numbers(evidence.pool.driver_version or "")) < 2:
            pools[evidence.pool.name].append(evidence)
    for name, members in pools.items():
        ((usual, count),) = Counter(sorted(map(str, map(version_of, members)))).most_common(1)
        for evidence in (evidence for evidence in members if version_of(evidence) != usual):
            message = (
                f"the driver is {version_of(evidence)}, and {count} of the pool's {len(members)} nodes have {usual}"
            )
            yield evidence.check("driver.uniform", "warn", message, "Bring the pool to one version.")
        if count == len(members) > 1:
            yield Check("driver.uniform", "pass", f"all {count} nodes have driver {usual}", pool=name)
