"""Runs NVIDIA's own tests on one node, `dcgmi diag` and nccl-tests, each in a pod that has all its GPUs."""

from __future__ import annotations

from typing import NamedTuple

from ..._base.types import Json
from ..._clients.kube.client import Client
from ..._description.description import Fleet
from ..._model.checks.check import Check
from ..._model.checks.registry import CheckId
from ..._verify.checks import display_card
from ..._verify.model import Evidence, Gap
from ..._verify.probes import node_pod
from ..._verify.probes.load_container import VGPU_NAME
from . import dcgm_checks, nccl_checks
from .dcgm_output import Unreadable

CHECK_IDS: dict[str, CheckId] = {"dcgm": "acceptance.dcgm", "nccl": "acceptance.nccl"}
# With no limit on memory: both programs pin much of the host's, and the node is idle.
RESOURCES = {"requests": {"cpu": "100m", "memory": "256Mi"}}
BEFORE_MIG = (
    "Run accept before the GPUs are partitioned with MIG. "
    "If they already are, set `mig: {layout: disabled}` and run site first."
)

# By level. The pod has the limit: dcgmi has none by default, and no option for one before 3.3.8.
DCGM_SECONDS = {1: 300, 2: 1800, 3: 5400, 4: 14400}

ALL_REDUCE = "/opt/nccl-tests/build/all_reduce_perf"
NCCL_SECONDS = 1200
NCCL_STALL_SECONDS = 600
LARGEST_MIB = 16 * 1024
# all_reduce_perf keeps up to this much free, and with validation needs three buffers.
RESERVED_MIB = 5 * 1024
BUFFERS = 3
# Without peer access NCCL goes through /dev/shm, of which a container has only 64 MiB.
SHARED_MEMORY = {"name": "shm", "emptyDir": {"medium": "Memory"}}


class VendorResults(NamedTuple):
    checks: list[Check]
    # Each test that did not run, and why.
    not_run: list[tuple[str, str]]
    # In GB/s, of an all-reduce whose values were checked and right.
    bus_bandwidth: float | None = None


def _not_run(evidence: Evidence, test: str, gap: Gap) -> VendorResults:
    message = f"The test {test} did not run: {gap.reason}."
    return VendorResults([evidence.check(CHECK_IDS[test], gap.status, message, gap.remedy)], [(test, gap.reason)])


def _could_not_run(test: str, error: Exception) -> Gap:
    return Gap("unknown", str(error), f"Check gpufleet_images.{test}, and run accept again.")


def _obstacle(evidence: Evidence) -> Gap | None:
    """What keeps both tests from this node."""
    if evidence.is_amd:
        return Gap("skipped", "it is for NVIDIA's GPUs")
    if not evidence.gpus or any(gpu["error"] for gpu in evidence.gpus):
        return Gap("unknown", "NVML could not read the node's GPUs", "Run the verify playbook for the cause.")
    if any(gpu["mig_mode"] == "enabled" for gpu in evidence.gpus):
        return Gap("skipped", "it needs whole GPUs, so it must run before they are partitioned with MIG", BEFORE_MIG)
    return None


def dcgm_container(image: str, level: int) -> Json:
    # The image's own command listens on every address. This one returns once the engine is ready.
    engine = "nv-hostengine -b 127.0.0.1"
    diag = f"dcgmi diag --host 127.0.0.1 -r {level} -j"
    return {
        "name": "dcgm",
        "image": image,
        "command": ["sh", "-c", f"{engine} && {diag}"],
        "resources": RESOURCES,
        # As NVIDIA's operator runs the engine. It is not known that less will do.
        "securityContext": {"privileged": True},
    }


def run_dcgm(client: Client, fleet: Fleet, evidence: Evidence) -> VendorResults:
    if gap := _obstacle(evidence):
        return _not_run(evidence, "dcgm", gap)
    if any(VGPU_NAME.search(gpu["name"] or "") for gpu in evidence.gpus or []):
        return _not_run(evidence, "dcgm", Gap("skipped", "a vGPU does not expose the hardware that this test needs"))
    level = evidence.pool.acceptance["dcgm_level"]
    container = dcgm_container(fleet.images["dcgm"], level)

    def diagnose() -> dcgm_checks.Run:
        ended = node_pod.run(client, fleet, evidence, container, DCGM_SECONDS[level], as_root=True)
        return dcgm_checks.read(ended.exit_code, ended.log)

    try:
        runs = [diagnose()]
    except (node_pod.NotRun, Unreadable) as error:
        return _not_run(evidence, "dcgm", _could_not_run("dcgm", error))
    not_run = list(dcgm_checks.skipped_tests(evidence, runs[0]))
    if runs[0].needs_repeat:
        try:
            runs.append(diagnose())
        except (node_pod.NotRun, Unreadable) as error:
            not_run.append(("dcgm repeat", str(error)))
    return VendorResults(dcgm_checks.judge(evidence, runs), not_run)


def all_reduce_mib(memory_mib: int) -> int:
    """The largest power of two that fits. Nodes of one model get the same, so their figures compare."""
    # A small GPU needs less in reserve.
    usable = max(memory_mib - RESERVED_MIB, memory_mib // 3)
    size = LARGEST_MIB
    while size > 1 and size * BUFFERS > usable:
        size //= 2
    return size


def nccl_container(image: str, gpus: int, mib: int) -> Json:
    size = f"{mib}M"
    return {
        "name": "nccl",
        "image": image,
        "command": [ALL_REDUCE, "-b", size, "-e", size, "-g", str(gpus), "-c", "1", "-T", str(NCCL_STALL_SECONDS)],
        "env": [
            # Only this log shows a fall-back to sockets.
            {"name": "NCCL_DEBUG", "value": "INFO"},
            # A CUDA image refuses an older driver, though it runs on any of the same major version of CUDA.
            {"name": "NVIDIA_DISABLE_REQUIRE", "value": "true"},
        ],
        "resources": RESOURCES,
        "volumeMounts": [{"name": SHARED_MEMORY["name"], "mountPath": "/dev/shm"}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }


def run_nccl(client: Client, fleet: Fleet, evidence: Evidence) -> VendorResults:
    if gap := _obstacle(evidence):
        return _not_run(evidence, "nccl", gap)
    # Under time slicing the node offers more than it has, so NVML's GPUs are counted.
    memories = [gpu["memory_mib"] for gpu in display_card.left_out(evidence.gpus or [])]
    if len(memories) < 2:
        return _not_run(evidence, "nccl", Gap("skipped", "an all-reduce needs two GPUs, and the node has one"))
    # Where NVML does not know the memory, all_reduce_perf lowers the size by itself.
    mib = min((all_reduce_mib(memory) for memory in memories if memory), default=LARGEST_MIB)
    container = nccl_container(fleet.images["nccl"], len(memories), mib)
    try:
        ended = node_pod.run(client, fleet, evidence, container, NCCL_SECONDS, volumes=[SHARED_MEMORY])
    except node_pod.NotRun as error:
        return _not_run(evidence, "nccl", _could_not_run("nccl", error))
    verdict = nccl_checks.judge(ended.exit_code, ended.log)
    check = evidence.check("acceptance.nccl", verdict.status, verdict.message, verdict.remedy)
    not_run = [("nccl", verdict.message.rstrip("."))] if verdict.status == "unknown" else []
    return VendorResults([check], not_run, verdict.bus_bandwidth)


def run(client: Client, fleet: Fleet, evidence: Evidence) -> VendorResults:
    """Those of the two tests that the node's pool asks for."""
    asked = evidence.pool.acceptance["tests"]
    dcgm = run_dcgm(client, fleet, evidence) if "dcgm" in asked else VendorResults([], [])
    nccl = run_nccl(client, fleet, evidence) if "nccl" in asked else VendorResults([], [])
    return VendorResults(dcgm.checks + nccl.checks, dcgm.not_run + nccl.not_run, nccl.bus_bandwidth)
