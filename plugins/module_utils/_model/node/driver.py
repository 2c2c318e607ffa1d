"""A node's NVIDIA driver, container toolkit and OS packages: the desired state, the survey, and the jobs."""

from __future__ import annotations

from typing import Literal, NotRequired, TypedDict

from .partition import DesiredPartition, MigRule

ModuleKind = Literal["open", "proprietary"]
Need = Literal[
    "driver",
    "module",
    "load",
    "nouveau",
    "fabric manager",
    "services",
    "persistence daemon",
    "toolkit",
    "runtime",
    "hardening",
]
# What a node lacks, each with its line for the plan.
Needs = dict[Need, str]
DriverStep = Literal["hold", "predict", "prepare", "change", "roll back", "forget"]


class DriverSettings(TypedDict, total=False):
    """A pool's `driver`, with the keys that the user gave. One that is not empty has `version`."""

    version: str
    modules: ModuleKind
    repository: str
    repository_key: str
    toolkit_version: str
    default_runtime: bool
    harden: bool


class DesiredDriver(TypedDict):
    """The desired driver and OS, which the wire calls `wish`. None leaves a setting as it is found."""

    version: str | None
    modules: ModuleKind | None
    repository: str | None
    repository_key: str | None
    toolkit_version: str | None
    default_runtime: bool | None
    harden: bool | None
    # Whether the OS packages are upgraded too.
    os: bool
    # Whether the packages for going back are downloaded first.
    rollback: bool
    # It is restored after the driver is reloaded.
    partition: DesiredPartition | None


class DriverSurvey(TypedDict):
    """What a node has, and what it lacks of the desired state."""

    loaded: str | None
    kernel: str
    # The driver's packages that the package manager is free to upgrade.
    unheld: list[str]
    # Who manages the driver, where we cannot.
    owner: str | None
    needs: Needs
    refusal: str | None
    reboot_due: bool
    # Others' kernel modules that hold the driver.
    dependents: list[str]
    from_packages: bool


class DriverJob(TypedDict):
    id: str
    work: Literal["driver"]
    step: DriverStep
    # For predict, prepare, change and roll back.
    wish: NotRequired[DesiredDriver]
    # For change and roll back. A change with the id of the last one resumes it.
    change_id: NotRequired[str]
    # For predict: the step that check mode stands in for.
    instead_of: NotRequired[DriverStep]
    # For forget: whether the container runtime may be restarted.
    idle: NotRequired[bool]


class Held(TypedDict):
    held: list[str]


class PackagePlan(TypedDict, total=False):
    """What the package manager would do. `updates` counts the OS packages, and `kernel` is the one that boots next."""

    install: dict[str, str | None]
    remove: list[str]
    updates: int
    kernel: str


class DriverPrediction(PackagePlan):
    changed: bool
    reboot_required: bool
    diff: NotRequired[dict[str, dict[str, str | list[str] | None]]]


class RunningVersions(TypedDict):
    driver: str | None
    kernel: str


class DriverResult(TypedDict):
    changed: bool
    reboot_required: bool
    msg: str
    before: RunningVersions
    after: RunningVersions


class RollbackPoint(TypedDict):
    """What a node had before the change `id`. A file that did not exist is None."""

    id: str
    packages: dict[str, str]
    files: dict[str, str | None]
    services: list[str]
    layout: list[MigRule]


class InstallRecord(TypedDict, total=False):
    """The node's /var/lib/gpufleet/driver.json."""

    # The packages that we hold, and those whose hold by someone else we have lifted for a moment.
    held: list[str]
    held_by_others: list[str]
    # Each file as it was before our first change, and a digest of what we made of it. None is a missing file.
    replaced: dict[str, str | None]
    # A file has no digest while we change it.
    written: dict[str, str]
    before: RollbackPoint | None
    # The MIG layout, while the driver is reloaded.
    lost_layout: list[MigRule] | None
    # The boot in which a restart of the runtime, or a reboot, became due.
    restart: str | None
    reboot: str | None
    format: int
