"""The evidence of a node, and the findings that are drawn from it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal, TypedDict

from .._base.errors import not_none
from .._base.types import Json
from .._description.pools import Pool
from .._model import owners
from .._model.checks.advice import Advice
from .._model.checks.check import AnyCheckId, Check
from .._model.checks.registry import CheckId
from .._model.dra import NodeDra
from .._model.kube.objects import full_name, is_leaving, labels_of, name_of, requested_gpus
from .._model.metrics.scrape import DeviceKey, Scrape, Series, without_pods
from .._model.node.evidence import HostEvidence
from .._model.node.gpus import Alias, EccMode, Gpu
from .._model.owners import Owners, Part, Vendor
from .._model.records.gpu_history import Kind, Outcome, Step
from .._model.scope import Scope
from .._model.status import Status

# How well a device's metrics name its pods. docs/verify.md explains each.
Attribution = Literal["exact", "shared", "consistent", "idle", "missing", "wrong", "unknown"]

DEFAULT_INTERVAL = 30
# AMD's exporter reads the GPUs when it is asked, through a cache of this age.
AMD_INTERVAL = 15
DAY = 86400


@dataclass(frozen=True)
class Gap:
    """Why a piece of evidence is missing, and the status that this earns."""

    status: Status
    reason: str
    remedy: str | None = None
    timed_out: bool = False


def is_skipped(source: object) -> bool:
    """Whether a source was left unread for a reason that is no fault, such as a missing permission."""
    return isinstance(source, Gap) and source.status == "skipped"


@dataclass(frozen=True)
class Stored:
    """What Prometheus holds of one node."""

    devices: dict[DeviceKey, Series]
    scrape_error: str | None = None
    frozen: bool = False


class ExportedCard(TypedDict):
    """What an exporter's labels tell of a physical GPU."""

    model: str | None
    pci_bus_id: str | None
    serial: str | None
    vbios: str | None


@dataclass(frozen=True)
class ExporterPage(Scrape):
    """An exporter's page, with its cards by index."""

    cards: dict[str, ExportedCard] = field(default_factory=dict)


class ContainerTest(TypedDict):
    """The result of nvidia-smi in the device plugin's pod."""

    error: str | None


@dataclass(frozen=True)
class Evidence:
    """One reading of one node. evidence.json holds its fields by name, and the user's own checks query them."""

    pool: Pool
    node: Json
    # The node's unfinished pods.
    pods: list[Json]
    host: HostEvidence | Gap
    scrape: Scrape | Gap
    stored: Stored | Gap
    container: ContainerTest | Gap
    own_plugin: bool = False
    time: float = 0
    # For how many seconds of this run the exporter's energy counters have not moved. None once they have.
    energy_still_for: float | None = 0
    # The suspicions that every earlier reading of this run shared. None at the first.
    lasting: list[str] | None = None
    # None where no pod shows a sign of DRA, and in the evidence of an earlier release.
    dra: NodeDra | Gap | None = None
    # In a team's evidence, its namespaces. The pods of all others have lost their names.
    only_namespaces: list[str] | None = None

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    def instance_type(self) -> str | None:
        return labels_of(self.node).get("node.kubernetes.io/instance-type")

    @property
    def days_up(self) -> float:
        """The days over which the node's counters have counted. At least 1, since a boot brings errors of its own."""
        seconds = self.answer.get("uptime", 0) if self.answer else 0
        return max(seconds / DAY, 1)

    @property
    def answer(self) -> HostEvidence | None:
        """The node program's answer. None where the node was not read."""
        return None if isinstance(self.host, Gap) else self.host

    @property
    def dra_state(self) -> NodeDra | None:
        return None if isinstance(self.dra, Gap) else self.dra

    @property
    def gpus(self) -> list[Gpu] | None:
        """The GPUs as NVML or amd-smi reports them. None where it was not read."""
        if isinstance(self.host, Gap) or self.host["nvml"]["error"]:
            return None
        return self.host["nvml"]["gpus"]

    @property
    def vendor(self) -> Vendor:
        if isinstance(self.host, Gap):
            return self.pool.vendor
        return self.host["nvml"].get("vendor", self.pool.vendor)

    @property
    def is_amd(self) -> bool:
        return self.vendor == "amd"

    @property
    def tool(self) -> str:
        """The name of what reads the GPUs on the node."""
        return "amd-smi" if self.is_amd else "NVML"

    @property
    def tool_check(self) -> CheckId:
        return "driver.amdgpu" if self.is_amd else "driver.nvml"

    @property
    def lacks_tool(self) -> bool:
        """Whether only amd-smi is missing. The driver works without it, and AMD's operator does not install it."""
        return bool(self.answer and self.answer["nvml"].get("no_tool"))

    @property
    def tool_timed_out(self) -> bool:
        if isinstance(self.host, Gap):
            return False
        return any(part and part.get("timed_out") for part in (self.host["nvml"], self.host["partition"]))

    @property
    def aliases(self) -> dict[str, Alias]:
        """The other names of AMD's devices, by UUID."""
        return self.answer["nvml"].get("aliases", {}) if self.answer else {}

    def reports_on(self, pod: str) -> bool:
        """Whether the report is about this pod, which is NAMESPACE/NAME."""
        return self.only_namespaces is None or pod.partition("/")[0] in self.only_namespaces

    def serving(self, part: Part) -> list[Json]:
        return [pod for pod in self.pods if owners.serves(pod, part, self.vendor)]

    @property
    def exporters(self) -> list[Json]:
        return [pod for pod in self.serving("exporter") if not is_leaving(pod)]

    @property
    def in_prometheus(self) -> dict[DeviceKey, Series] | None:
        """The devices as the recording rules read them."""
        if isinstance(self.stored, Gap):
            return None
        # Under a ServiceMonitor an idle device has the name of the exporter's pod, which holds nothing.
        targets = {full_name(pod) for pod in self.pods if owners.part_of(pod) == "exporter" and not requested_gpus(pod)}
        return without_pods(self.stored.devices, targets)

    @property
    def exported(self) -> dict[DeviceKey, Series] | None:
        """The devices as the exporter shows them. Where we may not ask it, as Prometheus has them."""
        if not isinstance(self.scrape, Gap):
            return self.scrape.devices
        if is_skipped(self.scrape):
            return self.in_prometheus or None
        return None

    def exporter_setting(self, name: str) -> str | None:
        containers = (container for pod in self.exporters for container in pod["spec"]["containers"])
        variables = (variable for container in containers for variable in container.get("env", []))
        return next((variable.get("value") for variable in variables if variable["name"] == name), None)

    @property
    def interval(self) -> float:
        """The seconds between the exporter's collections."""
        if self.is_amd:
            return AMD_INTERVAL
        milliseconds = self.exporter_setting("DCGM_EXPORTER_INTERVAL") or ""
        return int(milliseconds) / 1000 if milliseconds.isdigit() else DEFAULT_INTERVAL

    def transient(self, suspicions: set[str]) -> set[str]:
        """The suspicions that an earlier reading of this run did not have."""
        return set() if self.lasting is None else suspicions - set(self.lasting)

    def check(
        self,
        check_id: AnyCheckId,
        status: Status,
        message: str,
        remedy: str | Advice | None = None,
        device: str | None = None,
        behind: AnyCheckId | None = None,
    ) -> Check:
        """A check of this node. One that passes has no remedy."""
        if status == "pass":
            remedy = None
        if isinstance(remedy, Advice):
            remedy = remedy.remedy(self.name, status)
        return Check(check_id, status, message, remedy, self.pool.name, self.name, device, behind)

    def check_of_gpus(
        self, check_id: CheckId, status: Status, message: str, remedy: str | Advice, gpus: list[Gpu]
    ) -> Check:
        """One finding for several GPUs that have answered."""
        first, *others = (not_none(gpu["uuid"]) for gpu in gpus)
        return replace(self.check(check_id, status, message, remedy, first), also=others)

    def gap(self, check_id: CheckId, gap: Gap) -> Check:
        """The check whose evidence is missing."""
        return self.check(check_id, gap.status, gap.reason, gap.remedy)


class BrokenChain(TypedDict):
    """The check at which a device's chain breaks, and the pods that each link names. None for one that was not read."""

    broken: CheckId
    processes: list[str] | None
    kubelet: list[str] | None
    exporter: list[str] | None
    prometheus: list[str] | None


@dataclass(frozen=True, slots=True)
class DeviceRow:
    """One GPU or MIG device in the report."""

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


class GpuRow(TypedDict):
    """One physical GPU in the report. What no source tells is None."""

    pool: str
    node: str
    index: int | None
    uuid: str | None
    serial: str | None
    model: str | None
    part_number: str | None
    vbios: str | None
    pci_bus_id: str | None
    driver: str | None
    memory_mib: int | None
    power_limit_w: float | None
    max_sm_clock_mhz: float | None
    max_memory_clock_mhz: float | None
    ecc_mode: EccMode | None
    pcie_width: int | None
    status: Status


class PastEvent(TypedDict):
    """An event of a GPU's history, without its measurements."""

    time: str
    kind: Kind
    step: Step | None
    outcome: Outcome
    node: str
    findings: list[str]


class GpuPast(TypedDict):
    """The latest events of the GPU that is now in `node`, the newest first, and the number of `earlier` ones."""

    node: str
    uuid: str
    events: list[PastEvent]
    earlier: int


@dataclass
class Findings:
    checks: list[Check] = field(default_factory=list)
    devices: list[DeviceRow] = field(default_factory=list)
    # The findings that may be transient, in words that stay the same from one reading to the next.
    suspicions: set[str] = field(default_factory=set)
    # Whether every device was followed far enough that a suspicion would have shown.
    thorough: bool = False
    gpus: list[GpuRow] = field(default_factory=list)


@dataclass(frozen=True)
class Case:
    """All that a run saw. `observed` are the checks that were made by acting, and cannot be made again."""

    fleet: str | None
    nodes: list[Evidence]
    observed: list[Check]
    # By node, what a live run has made of this evidence already. It is not saved.
    examined: dict[str, Findings] = field(default_factory=dict)
    scope: Scope = field(default_factory=Scope)
    # The GPU nodes that the scope left out.
    other_nodes: list[str] = field(default_factory=list)
    # By pool, as site recorded them.
    owners: dict[str, Owners] = field(default_factory=dict)
    # Of the GPUs that have one. None where it was not read.
    history: list[GpuPast] | None = None
    # The nodes that a running maintenance was changing.
    in_maintenance: list[str] = field(default_factory=list)
