"""One entry of gpufleet_pools."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._common import FleetError, Json
from .._kube import syntax
from .._kube.node_pool import check_labels
from . import cache, driver, mig_layout, values
from .values import Section

KEYS = ("name", "selector", "aks", "vendor", "expect", "taints", "labels", "take_over", "driver", "cache", "owners", "mig", "time_slicing")
NODE_OVERRIDES = ("runtime_class", "kubelet_root")
PARTS = ("driver", "plugin", "mig", "exporter")
VENDOR_TAINT = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}


@dataclass(frozen=True)
class Pool:
    """None means that the description leaves it as found."""

    name: str
    selector: dict[str, str]
    taints: list[Json] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    take_over: bool = False
    expected_gpus: int | None = None
    expected_model: str | None = None
    expected_cuda: str | None = None
    driver: Json = field(default_factory=dict)
    cache: Json | None = None
    owners: dict[str, str] = field(default_factory=lambda: dict.fromkeys(PARTS, "auto"))
    mig_rules: list[Json] | None = None
    mig_strategy: str | None = None
    replicas: int | None = None
    runtime_class: str | None = None
    kubelet_root: str | None = None

    @property
    def driver_version(self) -> str | None:
        return self.driver.get("version")


def _mig(entry: Section) -> tuple[list[Json] | None, str | None]:
    if "mig" not in entry:
        return None, None
    mig = entry.section("mig", ("layout", "strategy", "config_file"))
    rules = mig_layout.rules(mig.values.get("layout"), mig.optional("config_file", values.text), f"{mig.prefix}layout")
    return rules, mig_layout.strategy(rules, mig.optional("strategy", values.one_of("single", "mixed")), f"{mig.prefix}strategy")


def _selector(value: object, where: str) -> dict[str, str]:
    selector = syntax.labels(value, where)
    if not selector:
        raise FleetError(f"{where} is empty, which would take every node of the cluster. Give a label that the pool's nodes have.")
    if ours := next((key for key in selector if key.startswith("gpufleet/")), None):
        raise FleetError(f"{where}: a new node does not have {ours} yet. Select on a label that the nodes have from the start.")
    return selector


def _cuda(value: object, where: str) -> str:
    return values.version(str(value) if isinstance(value, int) else value, where)


def parse(value: object, where: str) -> Pool:
    entry = Section(value, where, KEYS + NODE_OVERRIDES)
    name = entry.required("name", syntax.short_name)
    entry.refuse_unbuilt("aks")
    if entry.get("vendor", values.one_of("nvidia", "amd"), "nvidia") == "amd":
        raise FleetError(f"{where}.vendor: amd is not supported by this version of the collection.")
    selector, labels = entry.required("selector", _selector), entry.get("labels", syntax.labels, {})
    check_labels(labels, selector, f"{where}.labels")
    expect, owners = entry.section("expect", ("gpus", "model", "cuda")), entry.section("owners", PARTS)
    rules, strategy = _mig(entry)
    return Pool(
        name=name,
        selector=selector,
        taints=entry.get("taints", syntax.taints, [VENDOR_TAINT]),
        labels=labels,
        take_over=entry.get("take_over", values.boolean, False),
        expected_gpus=expect.optional("gpus", values.whole_number(1)),
        expected_model=expect.optional("model", values.text),
        expected_cuda=expect.optional("cuda", _cuda),
        driver=entry.get("driver", driver.parse, {}),
        cache=entry.optional("cache", cache.parse),
        owners={part: owners.get(part, values.one_of("auto", "gpufleet", "external"), "auto") for part in PARTS},
        mig_rules=rules,
        mig_strategy=strategy,
        replicas=entry.section("time_slicing", ("replicas",)).required("replicas", values.whole_number(1)) if "time_slicing" in entry else None,
        runtime_class=entry.optional("runtime_class", values.matching(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?", "nvidia, or default for none")),
        kubelet_root=entry.optional("kubelet_root", values.matching(r"(/[\w.-]+)+/?", "/var/lib/kubelet")),
    )
