"""One entry of gpufleet_pools."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from .._base import syntax, values
from .._base.errors import FleetError, not_none
from .._base.types import Json
from .._base.values import Key, Section, Settings
from .._model.azure import sizes
from .._model.node.cache import DesiredCache
from .._model.node.driver import DriverSettings
from .._model.node.partition import MigRule, Strategy
from .._model.owners import PARTS, OwnerChoices, Part, Vendor
from . import acceptance, aks, aks_pool, amd, cache, driver, mig_layout
from .acceptance import Acceptance
from .aks import AksPool
from .variables import AS_FOUND

# `make docs` writes their table in docs/variables.md.
KEYS = {
    "name": Key("Up to 40 lower-case letters, digits and dashes", unset="required"),
    "selector": Key(
        "Labels that the pool's nodes have from the start. A node can be in one pool only", unset="this or `aks`"
    ),
    "aks": Key("A node pool to make, or to use. See [AKS](aks.md#a-pool)"),
    "vendor": Key("The GPUs' vendor: `nvidia` or [`amd`](amd.md)", "nvidia"),
    "taints": Key(
        "Taints to set, as strings or as maps of `key`, `value` and `effect`. `[]` is none",
        unset="the vendor's: `nvidia.com/gpu=present:NoSchedule`",
    ),
    "labels": Key("Labels to set"),
    "take_over": Key("Replace another owner's value of one of these labels or taints", "false"),
    "expect": Key(
        "`gpus` on each node; `model`, as whole words of the GPU's name, such as `H100`;"
        " `cuda`, the version that jobs need; and `rdma_ports`, the InfiniBand or RoCE ports that are up on each node",
        unset="not checked",
    ),
    "driver": Key("The driver's version and set-up. See [Drivers](drivers.md)", unset=AS_FOUND),
    "cache": Key("Local disks as scratch space. See [The NVMe cache](cache.md)", unset=AS_FOUND),
    "mig": Key("The MIG layout. See [MIG and time slicing](mig.md)", unset=AS_FOUND),
    "time_slicing": Key("How many pods share each GPU. See [Time slicing](mig.md#time-slicing)", unset=AS_FOUND),
    "power_limit_watts": Key("Each GPU's [power limit](power.md)", unset=AS_FOUND),
    "acceptance": Key("The tests that a node must pass. See [its keys](#acceptance)", unset="only `load`, and no gate"),
    "owners": Key(
        "Who manages `plugin`, `exporter`, `mig` and `driver`: `auto`, `gpufleet` or `external`. See [Pools](pools.md)",
        unset="each `auto`",
    ),
    "runtime_class": Key("The RuntimeClass that gives a pod its GPUs. `default` is none", unset="read from the node"),
    "kubelet_root": Key("The kubelet's `--root-dir`", unset="read from the node"),
    "price": Key("The price of one GPU-hour, for [`usage`](usage.md)"),
}

KARPENTER_POOL = "karpenter.sh/nodepool"
# Each names a group of nodes that a cloud or an autoscaler may shrink to nothing.
ELASTIC_LABELS = (
    KARPENTER_POOL,
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "cloud.google.com/compute-class",
    "kubernetes.azure.com/agentpool",
)
VENDOR_TAINT = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}
_runtime_class = values.matching(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?", "nvidia, or default for none")
_kubelet_root = values.matching(r"(/[\w.-]+)+/?", "/var/lib/kubelet")


@dataclass(frozen=True)
class Pool:
    """A described pool. None leaves a setting as it is found. Saved evidence holds these fields by name."""

    name: str
    selector: dict[str, str]
    taints: list[Json] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    take_over: bool = False
    expected_gpus: int | None = None
    expected_model: str | None = None
    expected_cuda: str | None = None
    driver: DriverSettings = field(default_factory=lambda: DriverSettings())
    cache: DesiredCache | None = None
    owners: OwnerChoices = field(default_factory=lambda: dict.fromkeys(PARTS, "auto"))
    mig_rules: list[MigRule] | None = None
    mig_strategy: Strategy | None = None
    replicas: int | None = None
    runtime_class: str | None = None
    kubelet_root: str | None = None
    aks: AksPool | None = None
    container_storage: bool = False
    price: float | None = None
    vendor: Vendor = "nvidia"
    expected_rdma_ports: int | None = None
    power_limit_watts: int | None = None
    acceptance: Acceptance = field(default_factory=acceptance.defaults)

    @property
    def is_made_in_azure(self) -> bool:
        return bool(self.aks and self.aks["manage"])

    @property
    def is_elastic(self) -> bool:
        """A selector pool whose nodes something else adds and removes."""
        return not self.aks and any(key in self.selector for key in ELASTIC_LABELS)

    @property
    def may_be_empty(self) -> bool:
        return bool(self.aks) or self.is_elastic

    @property
    def driver_version(self) -> str | None:
        return self.driver.get("version")


def _mig(entry: Section) -> tuple[list[MigRule] | None, Strategy | None]:
    if "mig" not in entry:
        return None, None
    mig = entry.section("mig", ("layout", "strategy", "config_file"))
    rules = mig_layout.rules(mig.values.get("layout"), mig.optional("config_file", values.text), f"{mig.prefix}layout")
    chosen: Strategy | None = mig.optional("strategy", values.one_of("single", "mixed"))
    return rules, mig_layout.strategy(rules, chosen, f"{mig.prefix}strategy")


def _replicas(value: object, where: str) -> int:
    return Section(value, where, ("replicas",)).required("replicas", values.whole_number(1))


def _owners(given: Section) -> OwnerChoices:
    return {part: given.get(part, values.one_of("auto", "gpufleet", "external"), "auto") for part in PARTS}


def _default_taints(vendor: Vendor, in_azure: AksPool | None) -> list[Json]:
    if in_azure and not in_azure["manage"]:
        return []
    return [amd.TAINT if vendor == "amd" else VENDOR_TAINT]


def _selector(value: object, where: str) -> dict[str, str]:
    selector = syntax.labels(value, where)
    if not selector:
        raise FleetError(
            f"{where} is empty, which would select every node of the cluster. Give a label that the pool's nodes have."
        )
    if ours := next((key for key in selector if key.startswith("gpufleet/")), None):
        raise FleetError(
            f"{where}: a new node does not have {ours} yet. Select on a label that the nodes have from the start."
        )
    return selector


def _cuda(value: object, where: str) -> str:
    return values.version(str(value) if isinstance(value, int) else value, where)


def _price(value: object, where: str) -> float:
    return float(values.matching(r"[0-9]+(\.[0-9]+)?", "2.5, for one GPU-hour and with no currency")(str(value), where))


def _aks_owners(pool: Pool, settings: AksPool) -> OwnerChoices:
    """The pool's owners, with `external` for the parts that AKS runs."""
    parts: tuple[Part, ...] = ("mig", "plugin") if aks.is_managed(settings) else ("mig",)
    owners = dict(pool.owners)
    for part in parts:
        if owners[part] == "gpufleet":
            raise FleetError(
                f"Pool {pool.name}: AKS already manages its {part}, so gpufleet cannot. Remove owners.{part}."
            )
        owners[part] = "external"
    return owners


def _check_partition_on_aks(pool: Pool, settings: AksPool) -> None:
    if pool.mig_rules and settings["manage"] and not aks.sets_mig(settings) and pool.owners["mig"] != "external":
        raise FleetError(
            f"Pool {pool.name}: AKS sets up MIG only with its own driver. "
            "Remove gpu_driver, or set owners: {mig: external} to only verify the layout."
        )
    is_mixed = pool.mig_strategy == "mixed"
    if is_mixed and settings["fields"].get("minCount") == 0:
        raise FleetError(
            f"Pool {pool.name}: the autoscaler does not know the resources of the strategy mixed, "
            "so no pod would scale the pool up from zero. Use single, or min_count: 1."
        )
    if aks.is_managed(settings) and settings["manage"] and (pool.replicas or is_mixed):
        setting = "time_slicing" if pool.replicas else "the strategy mixed"
        raise FleetError(
            f"Pool {pool.name}: AKS's own device plugin cannot be given {setting}."
            " Remove that, or use an unmanaged pool."
        )


def _sized(pool: Pool, vm_size: str, size: sizes.Size) -> Pool:
    """The pool with the GPUs and the disks of its VM size, where the description names none."""
    pool_cache, uses_local_disks = pool.cache, pool.container_storage
    if pool_cache and not (pool_cache["devices"] or pool_cache["models"]):
        pool_cache = {**pool_cache, "disks": pool_cache["disks"] or size.disks}
        uses_local_disks = True
    if uses_local_disks and size.disks == 0:
        raise FleetError(f"Pool {pool.name}: {vm_size} has no local NVMe disk. Remove cache, or choose another size.")
    return replace(
        pool,
        expected_gpus=pool.expected_gpus or size.gpus,
        expected_model=pool.expected_model or size.model,
        cache=pool_cache,
    )


def on_aks(pool: Pool, found: Json) -> Pool:
    """The pool with what follows from its VM size and its management mode.

    `found` has these as Azure says, for a description that leaves them out.
    """
    settings: AksPool = {**not_none(pool.aks), "found": found}
    vm_size = settings["fields"].get("vmSize") or found.get("vmSize")
    if vm_size:
        settings = aks.with_field(settings, "vmSize", vm_size)
    settings = aks.with_mig(settings, pool.mig_rules, f"Pool {pool.name}: mig")
    size = sizes.of(vm_size)
    if size and size.vendor != pool.vendor:
        raise FleetError(
            f"Pool {pool.name}: {vm_size} has {size.model}, and the pool's vendor is {pool.vendor}."
            f" Set vendor: {size.vendor}."
        )
    _check_partition_on_aks(pool, settings)
    if vm_size and size:
        pool = _sized(pool, vm_size, size)
    return replace(pool, aks=settings, owners=_aks_owners(pool, settings))


def _aks(entry: Section, name: str, where: str) -> AksPool | None:
    if ("aks" in entry) == ("selector" in entry):
        raise FleetError(f"{where} needs either a selector, for nodes that exist, or aks, for a pool of AKS.")
    return aks.parse_pool(entry.section("aks", aks.POOL_KEYS), name) if "aks" in entry else None


def parse(value: object, where: str) -> Pool:
    entry = Settings(value, where, KEYS)
    name = entry.required("name", syntax.short_name)
    vendor: Vendor = entry.setting("vendor", values.one_of("nvidia", "amd"))
    in_azure = _aks(entry, name, where)
    selector = aks.selector(in_azure, name) if in_azure else entry.required("selector", _selector)
    labels = entry.get("labels", syntax.labels, {})
    check_labels(labels, selector, f"{where}.labels")
    expect = entry.section("expect", ("gpus", "model", "cuda", "rdma_ports"))
    owners = entry.section("owners", PARTS)
    if vendor == "amd":
        amd.check(entry, expect, owners)
        if in_azure:
            in_azure = amd.on_aks(in_azure, f"{where}.aks")
    rules, strategy = _mig(entry)
    if in_azure and in_azure["manage"]:
        aks_pool.own_labels(labels, f"{where}.labels")
    container_storage = entry.get("cache", cache.uses_container_storage, False)
    if container_storage and not in_azure:
        raise FleetError(f"{where}.cache.backend: container_storage is for a pool with aks. Use local.")
    pool = Pool(
        name=name,
        selector=selector,
        taints=entry.get("taints", syntax.taints, _default_taints(vendor, in_azure)),
        labels=labels,
        take_over=entry.setting("take_over", values.boolean),
        expected_gpus=expect.optional("gpus", values.whole_number(1)),
        expected_model=expect.optional("model", values.text),
        expected_cuda=expect.optional("cuda", _cuda),
        driver=entry.get("driver", amd.parse_driver if vendor == "amd" else driver.parse, {}),
        cache=None if container_storage else entry.optional("cache", cache.parse),
        owners=_owners(owners),
        mig_rules=rules,
        mig_strategy=strategy,
        replicas=entry.optional("time_slicing", _replicas),
        runtime_class=entry.optional("runtime_class", _runtime_class),
        kubelet_root=entry.optional("kubelet_root", _kubelet_root),
        aks=in_azure,
        price=entry.optional("price", _price),
        container_storage=container_storage,
        vendor=vendor,
        expected_rdma_ports=expect.optional("rdma_ports", values.whole_number(0)),
        power_limit_watts=entry.optional("power_limit_watts", values.whole_number(1)),
        acceptance=entry.get("acceptance", acceptance.parse, acceptance.defaults()),
    )
    return on_aks(pool, {}) if in_azure else pool


def check_labels(labels: dict[str, str], selector: dict[str, str], where: str) -> None:
    for key, value in labels.items():
        if key.startswith("gpufleet/"):
            raise FleetError(
                f"{where}: labels under gpufleet/ are the collection's own. Choose a key other than {key}."
            )
        if selector.get(key, value) != value:
            raise FleetError(
                f"{where}: {key}={value} would take the nodes out of the pool's own selector. Choose another key."
            )
