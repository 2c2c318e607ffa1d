"""All that verify learns from a node's agent, in one request and one answer."""

from __future__ import annotations

from typing import Literal, NotRequired, TypedDict

from ..._base.types import Json
from .cache import DesiredCache
from .gate import GateState
from .gpus import GpuReading, GpusRequest
from .partition import DesiredPartition, GpuChange, ReplicasChange, StrategyChange
from .rdma import RdmaPort

FaultKind = Literal["XID", "SXid"]
Severity = Literal["fatal", "nonfatal"]


class EvidenceRequest(GpusRequest):
    wish: NotRequired[DesiredPartition | None]
    cache: NotRequired[DesiredCache | None]
    measure_cache: NotRequired[bool]
    # The user's own names of GPU resources.
    own_gpus: NotRequired[list[str]]
    # containerd's id of the container in which to run nvidia-smi.
    plugin_container: NotRequired[str | None]


class KernelFault(TypedDict):
    """An XID of a GPU, or an SXid of an NVSwitch, in the kernel's log. The times are those of its last line."""

    kind: FaultKind
    address: str
    code: int
    severity: Severity | None
    recovery_action: int | None
    link_down_reason: int | None
    # The stamp that dmesg shows.
    uptime: float | None
    # In seconds since 1970, and as rough as `dmesg -T`, since the log's clock drifts.
    time: int | None
    count: int
    before_driver_load: bool
    # Whether we have reset the GPU since.
    before_reset: NotRequired[bool]


class FabricManager(TypedDict):
    running: bool
    version: str | None


class DriverVersions(TypedDict):
    """The versions of the loaded kernel module, of the one on disk, and of the NVML library."""

    loaded: str | None
    on_disk: str | None
    library: str | None


class DriverState(DriverVersions):
    """What a node shows of its driver without NVML."""

    # None on a node without NVSwitches.
    fabric_manager: FabricManager | None
    pci_gpus: int
    uuids: list[str]
    # The group that a user needs to open the GPUs, where not everyone may.
    device_group: NotRequired[int | None]
    # The codes by PCI address. Both are None where the kernel's log cannot be read.
    xids: dict[str, list[int]] | None
    faults: NotRequired[list[KernelFault] | None]


class Allocation(TypedDict):
    pod_uid: str
    resource: str
    ids: list[str]


class Checkpoint(TypedDict):
    """Which GPUs the kubelet gave to which pod, also to finished ones."""

    allocations: list[Allocation]
    replicas: int


class PreparedDevice(TypedDict):
    """A GPU that the kubelet has prepared for a claim."""

    claim: str
    device: str
    pod_uids: list[str]


class KubeletState(TypedDict):
    """The kubelet's root and, unless there is an error, its `Checkpoint`."""

    root: str
    error: str | None
    timed_out: NotRequired[bool]
    allocations: NotRequired[list[Allocation]]
    replicas: NotRequired[int]
    # None where the kubelet's record of them cannot be read.
    claims: NotRequired[list[PreparedDevice] | None]


class PartitionState(TypedDict):
    """A `PartitionPlan`, unless there is an error."""

    error: str | None
    timed_out: NotRequired[bool]
    gpus: NotRequired[list[GpuChange]]
    plugin_differs: NotRequired[bool]
    record_differs: NotRequired[bool]
    has_layout: NotRequired[bool]
    replicas: NotRequired[ReplicasChange]
    strategy: NotRequired[StrategyChange]


class Space(TypedDict):
    total: int
    free: int
    free_inodes: int


class Throughput(TypedDict):
    """The rates in MB/s, and how much was written, unless there is an error."""

    error: str | None
    write: NotRequired[int]
    read: NotRequired[int]
    mib: NotRequired[int]


class CacheState(TypedDict):
    error: str | None
    path: str
    mounted: bool
    # Unless there is an error, a `CachePlan`.
    changed: NotRequired[bool]
    disks: NotRequired[list[str]]
    formatted: NotRequired[list[str]]
    erased: NotRequired[list[str]]
    refused: NotRequired[dict[str, str]]
    unused: NotRequired[list[str]]
    filesystem: NotRequired[str]
    warnings: NotRequired[list[str]]
    # Where it is mounted too.
    write_error: NotRequired[str | None]
    space: NotRequired[Space | None]
    missing_folders: NotRequired[list[str]]
    throughput: NotRequired[Throughput | None]


class HostEvidence(TypedDict):
    # Also from amd-smi.
    nvml: GpuReading
    driver: DriverState
    kubelet: KubeletState
    # None for a node that has no cache, and should have none.
    cache: CacheState | None
    # In the format of NVIDIA's device plugin.
    plugin_config: Json | None
    # Whether nvidia-smi ran well in the request's `plugin_container`. False says nothing of the container.
    plugin_sees_gpus: NotRequired[bool]
    restore_error: str | None
    # Why the power limit did not come back.
    power_error: NotRequired[str | None]
    # None where no partition was given, or a GPU does not answer.
    partition: PartitionState | None
    gate: NotRequired[GateState]
    rdma: NotRequired[list[RdmaPort]]
    # The seconds since the boot, over which the ports have counted their errors.
    uptime: NotRequired[int]
    # The firmware's name for the machine, which on EC2 is the instance type. Empty where it has none.
    product: NotRequired[str]
