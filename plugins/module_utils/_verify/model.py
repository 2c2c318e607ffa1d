"""What is known of a node, and what is concluded from it."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._common import Json
from .._fleet.pools import Pool
from .._kube.objects import name_of
from .._metrics.scrape import DeviceKey, Scrape, Series


@dataclass(frozen=True)
class Check:
    id: str
    status: str
    message: str
    remedy: str | None = None
    pool: str | None = None
    node: str | None = None
    device: str | None = None


@dataclass(frozen=True)
class DeviceRow:
    pool: str
    node: str
    uuid: str | None
    parent: str | None
    profile: str | None
    pods: list[str]
    attribution: str


@dataclass(frozen=True)
class Gap:
    """Why a piece of evidence is missing, and the status that this earns."""

    status: str
    reason: str
    remedy: str | None = None


@dataclass(frozen=True)
class Stored:
    """What Prometheus holds for the whole fleet."""

    devices: dict[str, dict[DeviceKey, Series]]
    scrape_errors: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Evidence:
    """`host` is the node program's answer. `pods` are the node's unfinished ones."""

    pool: Pool
    node: Json
    pods: list[Json]
    host: Json | Gap
    scrape: Scrape | Gap
    stored: Stored | Gap
    own_plugin: bool = False

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    def gpus(self) -> list[Json] | None:
        """None where NVML was not read."""
        return None if isinstance(self.host, Gap) or self.host["nvml"]["error"] else self.host["nvml"]["gpus"]

    def check(self, check_id: str, status: str, message: str, remedy: str | None = None, device: str | None = None) -> Check:
        return Check(check_id, status, message, None if status == "pass" else remedy, self.pool.name, self.name, device)

    def gap(self, check_id: str, gap: Gap) -> Check:
        return self.check(check_id, gap.status, gap.reason, gap.remedy)


@dataclass
class Findings:
    checks: list[Check] = field(default_factory=list)
    devices: list[DeviceRow] = field(default_factory=list)


def verdict(holds: object) -> str:
    return "pass" if holds else "fail"
