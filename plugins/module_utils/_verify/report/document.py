"""The shape of verify.json, and of the summary that the module returns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NotRequired, TypedDict

from ..._model.checks.check import AnyCheckId, CheckEntry
from ..._model.owners import Owners
from ..._model.status import Status
from ..model import Attribution, BrokenChain, GpuPast, GpuRow

# docs/report.md explains each.
NodeState = Literal["not_ready", "quarantined", "rejected", "maintenance", "cordoned", "gated", "held"]


class DeviceEntry(TypedDict):
    """The fields of a `DeviceRow`."""

    pool: str
    node: str
    uuid: str | None
    parent: str | None
    profile: str | None
    pods: list[str]
    attribution: Attribution
    gpu: str
    load: float | None
    chain: BrokenChain | None


class ScopeEntry(TypedDict):
    """The limits of the run. Each is None where there was none."""

    pools: list[str] | None
    nodes: list[str] | None
    namespaces: list[str] | None
    # The GPU nodes that the limits left out.
    other_nodes: list[str]


class BaselineEntry(TypedDict):
    time: str
    status: Status


class FindingChange(TypedDict):
    """`message` is today's where the finding still stands, and else the baseline's."""

    id: AnyCheckId
    # None where it was not checked this time.
    status: Status | None
    # None for a new finding.
    was: Status | None
    pool: str | None
    node: str | None
    device: str | None
    message: str


class GpuFacts(TypedDict):
    """What is compared of a GPU. What no source told is None."""

    node: str
    index: int | None
    serial: str | None
    uuid: str | None
    model: str | None
    vbios: str | None
    power_limit_w: float | None
    ecc_mode: str | None


class GpuChange(TypedDict):
    """`node` is where the GPU is now, or else where it was. `message` says the change in one line."""

    change: Literal["added", "removed", "replaced", "moved", "changed"]
    node: str
    before: GpuFacts | None
    after: GpuFacts | None
    message: str


class DriverChange(TypedDict):
    node: str
    before: str
    after: str


class NodeChange(TypedDict):
    """`before` and `after` are its pools."""

    change: Literal["added", "removed", "moved"]
    node: str
    before: str | None
    after: str | None


class Changes(TypedDict):
    """What differs from the baseline, within this run's scope."""

    baseline: BaselineEntry
    new: list[FindingChange]
    fixed: list[FindingChange]
    # Findings in both reports, with another status.
    changed: list[FindingChange]
    # The baseline's findings of which this run cannot tell whether they are fixed.
    not_checked: list[FindingChange]
    gpus: list[GpuChange]
    drivers: list[DriverChange]
    nodes: list[NodeChange]
    # What to know before trusting the comparison, in whole sentences.
    notes: list[str]


class NodeRow(TypedDict):
    """One node in the report. What no source tells is None, or empty."""

    pool: str | None
    node: str
    status: Status
    # The number of GPUs of each model.
    models: dict[str, int]
    driver: str | None
    kernel: str | None
    # The number of devices of each MIG profile, of `whole` GPUs, and of `empty` ones: in MIG mode with no instance.
    layout: dict[str, int] | None
    # The time slices of each device.
    replicas: int | None
    owners: Owners
    # Empty for a node in normal service.
    state: list[NodeState] | None


class GpuReadings(TypedDict):
    node: str
    uuid: str
    # NVML, amd-smi or the exporter.
    source: str
    values: Mapping[str, object]


class Report(TypedDict):
    format: int
    status: Status
    fleet: str | None
    time: str
    checks: list[CheckEntry]
    devices: list[DeviceEntry]
    gpus: list[GpuRow]
    # Release 0.1.0 wrote none of these four.
    scope: NotRequired[ScopeEntry]
    nodes: NotRequired[list[NodeRow]]
    readings: NotRequired[list[GpuReadings]]
    history: NotRequired[list[GpuPast] | None]
    # Only with gpufleet_verify_baseline.
    changes: NotRequired[Changes]


class SummaryFinding(TypedDict):
    """The first of `count` findings that are alike."""

    id: AnyCheckId
    status: Status
    node: str | None
    message: str
    remedy: str | None
    count: int


class Summary(TypedDict):
    status: Status
    counts: dict[Status, int]
    devices: int
    findings: list[SummaryFinding]
    report: str
    # With a baseline, the length of each list of `Changes`.
    changes: NotRequired[dict[str, int]]
