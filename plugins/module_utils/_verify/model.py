"""What is known of a node, and what is concluded from it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from .._base.types import Json
from .._description.pools import Pool
from .._model import owners, status
from .._model.checks import check
from .._model.kube.objects import full_name, is_leaving, name_of, requested_gpus
from .._model.metrics.scrape import DeviceKey, Scrape, Series

# Until their importers name _model.
Check = check.Check
BAD = status.BAD


@dataclass(frozen=True)
class DeviceRow:
    pool: str
    node: str
    uuid: str | None
    parent: str | None
    profile: str | None
    pods: list[str]
    attribution: str
    gpu: str
    load: float | None
    # Where the chain breaks: the check's id, and the pods that each link names, None for one that was not read.
    chain: Json | None


@dataclass(frozen=True)
class Gap:
    """Why a piece of evidence is missing, and the status that this earns."""

    status: str
    reason: str
    remedy: str | None = None
    timed_out: bool = False


@dataclass(frozen=True)
class Stored:
    """What Prometheus holds of one node."""

    devices: dict[DeviceKey, Series]
    scrape_error: str | None = None
    frozen: bool = False


@dataclass(frozen=True)
class Evidence:
    """`host` is the node program's answer. `pods` are the node's unfinished ones."""

    pool: Pool
    node: Json
    pods: list[Json]
    host: Json | Gap
    scrape: Scrape | Gap
    stored: Stored | Gap
    # The `error` of nvidia-smi in the device plugin's pod.
    container: Json | Gap
    own_plugin: bool = False
    time: float = 0
    # What the earlier readings of this run add: for how long the exporter's energy counters have not moved
    # (None once they have), and the suspicions that every reading shared (None at the first).
    energy_still_for: float | None = 0
    lasting: list[str] | None = None

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    def gpus(self) -> list[Json] | None:
        """None where NVML was not read."""
        return None if isinstance(self.host, Gap) or self.host["nvml"]["error"] else self.host["nvml"]["gpus"]

    @property
    def _reading(self) -> Json:
        return {} if isinstance(self.host, Gap) else self.host["nvml"]

    @property
    def vendor(self) -> str:
        return str(self._reading.get("vendor", self.pool.vendor))

    @property
    def is_amd(self) -> bool:
        return self.vendor == "amd"

    @property
    def tool(self) -> str:
        """What reads the GPUs on the node."""
        return "amd-smi" if self.is_amd else "NVML"

    @property
    def tool_check(self) -> str:
        return "driver.amdgpu" if self.is_amd else "driver.nvml"

    @property
    def lacks_tool(self) -> bool:
        """AMD's driver works without amd-smi, which its operator does not put on the host."""
        return bool(self._reading.get("no_tool"))

    @property
    def tool_timed_out(self) -> bool:
        if isinstance(self.host, Gap):
            return False
        return any(part and part.get("timed_out") for part in (self.host["nvml"], self.host["partition"]))

    @property
    def aliases(self) -> dict[str, Json]:
        """By an AMD device's UUID: its `index` in the exporter, and its `id` in the kubelet."""
        return dict(self._reading.get("aliases", {}))

    def serving(self, part: str) -> list[Json]:
        return [pod for pod in self.pods if owners.serves(pod, part, self.vendor)]

    @property
    def exporters(self) -> list[Json]:
        return [pod for pod in self.serving("exporter") if not is_leaving(pod)]

    @property
    def in_prometheus(self) -> dict[DeviceKey, Series] | None:
        """The devices as the rules read them. Under a ServiceMonitor an idle one has the name of the exporter's pod, which holds nothing."""
        if isinstance(self.stored, Gap):
            return None
        targets = {full_name(pod) for pod in self.pods if owners.part_of(pod) == "exporter" and not requested_gpus(pod)}
        return {key: replace(series, pods=series.pods - targets) for key, series in self.stored.devices.items()}

    @property
    def exported(self) -> dict[DeviceKey, Series] | None:
        """The devices as the exporter shows them. Where we may not ask it, as Prometheus has them."""
        if not isinstance(self.scrape, Gap):
            return self.scrape.devices
        return (self.in_prometheus or None) if self.scrape.status == "skipped" else None

    def exporter_setting(self, name: str) -> str | None:
        variables = (
            entry
            for pod in self.exporters
            for container in pod["spec"]["containers"]
            for entry in container.get("env", [])
        )
        return next((entry.get("value") for entry in variables if entry["name"] == name), None)

    @property
    def interval(self) -> float:
        """The seconds between the exporter's collections."""
        setting = self.exporter_setting("DCGM_EXPORTER_INTERVAL") or ""
        # AMD's reads the GPUs when it is asked, through a cache of this age.
        return 15 if self.is_amd else int(setting) / 1000 if setting.isdigit() else 30

    def check(
        self,
        check_id: str,
        status: str,
        message: str,
        remedy: str | None = None,
        device: str | None = None,
        behind: str | None = None,
    ) -> Check:
        return Check(
            check_id, status, message, None if status == "pass" else remedy, self.pool.name, self.name, device, behind
        )

    def gap(self, check_id: str, gap: Gap) -> Check:
        return self.check(check_id, gap.status, gap.reason, gap.remedy)


@dataclass
class Findings:
    checks: list[Check] = field(default_factory=list)
    devices: list[DeviceRow] = field(default_factory=list)
    # What may only be late, in words that stay the same from one reading to the next.
    suspicions: set[str] = field(default_factory=set)
    # Whether every device was followed far enough that a suspicion would have shown.
    thorough: bool = False


def verdict(holds: object) -> str:
    return "pass" if holds else "fail"


def cause_and_remedy(error: str) -> tuple[str, str]:
    """The node program writes its errors as these two sentences."""
    cause, __, remedy = error.partition(". ")
    return cause, f"{remedy or 'Look at dmesg'}."


@dataclass(frozen=True)
class Case:
    """All that a run saw. `observed` are the checks that were made by acting, and cannot be made again."""

    fleet: str | None
    nodes: list[Evidence]
    observed: list[Check]
