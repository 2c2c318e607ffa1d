"""What a bundle says of a node. bundle.json holds it."""

from __future__ import annotations

from typing import TypedDict

from ...._model.checks.check import CheckEntry
from ...._model.node.support import FaultLines, MemoryErrors
from ...._model.records.gpu_history import Event
from ...._model.records.maintenance_record import Quarantine
from ...._model.status import Status


class Machine(TypedDict):
    node: str
    pool: str
    ready: bool
    cordoned: bool
    # The cloud's id of the instance.
    provider_id: str | None
    instance_type: str | None
    zone: str | None
    system_uuid: str | None
    boot_id: str | None
    physical_host: str | None


class Sensors(TypedDict):
    """As they were when the bundle was taken. What was not read is None."""

    temperature_c: float | None
    power_w: float | None
    power_limit_w: float | None
    # What holds the clocks down.
    slowdowns: list[str] | None


class Card(TypedDict):
    """One physical GPU. What no source tells is None."""

    index: int | None
    uuid: str | None
    model: str | None
    serial: str | None
    part_number: str | None
    vbios: str | None
    pci_bus_id: str | None
    status: Status
    # False where only the history or the last hour's metrics place it in this node.
    present: bool
    memory_errors: MemoryErrors
    sensors: Sensors
    history: list[Event]


class ContainerState(TypedDict):
    name: str
    # Such as Running, Error or CrashLoopBackOff.
    state: str
    restarts: int
    # Of its last run that has ended.
    exit_code: int | None
    ended: str | None


class GpuPod(TypedDict):
    name: str
    owner: str | None
    # Its phase, or Gone for one that only the metrics still name.
    state: str
    containers: list[ContainerState]
    # The indexes. Empty where no source tells.
    gpus: list[int]
    on_failed_gpu: bool


class Document(TypedDict):
    format: int
    # All times are in seconds since 1970, but those that Kubernetes gives as text.
    time: int
    fleet: str | None
    machine: Machine
    versions: dict[str, str]
    quarantine: Quarantine | None
    # What the node failed in acceptance.
    rejection: str | None
    findings: list[CheckEntry]
    gpus: list[Card]
    xids: list[FaultLines]
    # The events that name no GPU.
    history: list[Event]
    pods: list[GpuPod]
    gaps: list[str]
