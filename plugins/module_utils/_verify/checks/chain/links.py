"""A device's chain from NVML's processes to the kubelet, the exporter and Prometheus. No I/O.

A chain is followed up to its first break.
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass, replace
from typing import Final

from ...._base.text import listed
from ...._model.checks.registry import CheckId
from ...._model.metrics.scrape import DeviceKey
from ...._model.node.gpus import Alias, Gpu, GpuProcess
from ...model import Attribution, Evidence
from ..gpu_readings import key_of

# The links of the chain.
KUBELET: Final = "attribution.kubelet"
EXPORTER: Final = "attribution.exporter"
PROMETHEUS: Final = "attribution.prometheus"
UNKNOWN_ALLOCATOR = "Find out what allocates this node's GPUs. If that is intended, waive this check for the pool."


@dataclass(frozen=True)
class Device:
    """A whole GPU or a MIG device. `gpu` is the index of its card."""

    gpu: str
    key: DeviceKey
    uuid: str | None
    profile: str | None = None
    # None where they were not listed.
    processes: list[GpuProcess] | None = None
    # What the kubelet may call it.
    ids: tuple[str | None, ...] = ()

    @property
    def card(self) -> str | None:
        """The UUID of its card. A lost GPU has none."""
        return self.key[0] or None

    @property
    def label(self) -> str:
        if self.profile:
            return f"GPU {self.gpu} instance {self.key[1]} ({self.profile})"
        return f"GPU {self.gpu}"


@dataclass(frozen=True)
class Break:
    """The link at which a chain breaks, and why."""

    link: CheckId
    attribution: Attribution
    message: str
    remedy: str | None = None
    # Whether it cannot come from a pod that has just started or ended.
    persistent: bool = False
    # The check that explains it.
    behind: CheckId | None = None


EXPORTER_UNREAD = Break(EXPORTER, "unknown", "the exporter was not read", persistent=True, behind="monitoring.exporter")
PROMETHEUS_UNREAD = Break(
    PROMETHEUS, "unknown", "Prometheus was not read", persistent=True, behind="monitoring.prometheus"
)


@dataclass(frozen=True)
class Followed:
    """One device's chain. With no device, it is a break that belongs to the node."""

    device: Device | None
    holders: frozenset[str] = frozenset()
    attribution: Attribution = "unknown"
    broken: Break | None = None
    # Whether the chain goes on past the kubelet.
    is_exported: bool = True

    @property
    def suspicion(self) -> str | None:
        """The key of a break that may be transient.

        It stays the same while the device has the same pods, whichever wrong names a link gives at each scrape.
        """
        if not self.broken or self.broken.persistent:
            return None
        if self.device and self.broken.link != KUBELET:
            return f"{self.broken.link} {self.device.label} {sorted(self.holders)}"
        return self.broken.message


def process_name(process: GpuProcess) -> str:
    # One that has just ended has none.
    return process["name"] or "unnamed"


def _devices_of(gpu: Gpu) -> list[Device]:
    index = str(gpu["index"])
    # The second id of each is GKE's form.
    if not gpu["mig_devices"]:
        return [Device(index, key_of(gpu), gpu["uuid"], None, gpu["processes"], (gpu["uuid"], f"nvidia{index}"))]
    return [
        Device(
            gpu=index,
            key=key_of(gpu, part),
            uuid=part["uuid"],
            profile=part["profile"],
            processes=part["processes"],
            ids=(part["uuid"], f"nvidia{index}/gi{part['gpu_instance_id']}"),
        )
        for part in gpu["mig_devices"]
    ]


def _with_alias(device: Device, aliases: dict[str, Alias]) -> Device:
    if device.uuid in aliases:
        return replace(device, ids=(aliases[device.uuid]["id"],))
    return device


def devices(evidence: Evidence) -> list[Device]:
    aliases = evidence.aliases
    return [_with_alias(device, aliases) for gpu in evidence.gpus or [] for device in _devices_of(gpu)]


def pods_text(pods: Set[str]) -> str:
    return listed(sorted(pods)) or "no pod"
