"""gpufleet_aks, and what a pool's `aks` means for the rest of its description. No I/O."""

from __future__ import annotations

from typing import Literal, NotRequired, TypedDict

from .._base import values
from .._base.errors import FleetError
from .._base.text import listed
from .._base.types import Json
from .._base.values import Section
from .._model.azure import sizes
from .._model.azure.identity import AGENT_POOL
from .._model.names import POOL
from .._model.node.partition import Layout, MigRule
from . import aks_channel, aks_pool, aks_sign_in
from .aks_channel import DesiredChannel
from .aks_pool import DRIVER, MIG, MODE
from .aks_sign_in import ARGUMENTS, AksTarget

KubeconfigRole = Literal["user", "admin"]
KEYS = (*ARGUMENTS, "fetch_kubeconfig", "upgrade_channel")
POOL_KEYS = (*aks_pool.KEYS, "name", "manage", "node_image", "canary")


class AksCluster(AksTarget):
    """gpufleet_aks."""

    fetch_kubeconfig: KubeconfigRole | None
    upgrade_channel: DesiredChannel | None


class AksPool(TypedDict):
    """A pool's `aks`. Saved evidence holds it under these keys."""

    # The pool's name in Azure.
    name: str
    # False for a pool that is used, and never written to.
    manage: bool
    # Whether it follows the latest node image, and whether a canary proves that image first.
    latest: bool
    canary: bool
    # Azure's properties by dotted path: the desired ones, and a few as Azure has them now.
    fields: Json
    found: NotRequired[Json]
    tags: dict[str, str]
    # The label keys whose change would end a pod.
    guarded_labels: NotRequired[list[str]]


def parse_cluster(value: object, where: str) -> AksCluster:
    given = Section(value, where, KEYS)
    return {
        **aks_sign_in.parse(given),
        "fetch_kubeconfig": given.optional("fetch_kubeconfig", values.one_of("user", "admin")),
        "upgrade_channel": given.optional("upgrade_channel", aks_channel.parse),
    }


def _azure_name(given: Section, pool: str) -> str:
    if "name" in given:
        return given.required("name", aks_pool.name)
    try:
        aks_pool.name(pool, "")
    except FleetError:
        raise FleetError(
            f"{given.prefix}name is missing: AKS takes up to 12 lower-case letters and digits,"
            f" so it cannot call the pool {pool}."
        ) from None
    return pool


def parse_pool(given: Section, pool: str) -> AksPool:
    name = _azure_name(given, pool)
    manage = given.get("manage", values.boolean, True)
    if not manage and (key := given.first_except(("name", "manage", "vm_size"))):
        raise FleetError(
            f"{given.prefix}{key} would do nothing, since gpufleet never changes a pool with manage: false. Remove it."
        )
    desired = aks_pool.parse(given, name)
    if str(desired.fields.get("mode")).lower() == "system":
        raise FleetError(f"{given.prefix}properties.mode: gpufleet cannot manage a system pool. Remove it.")
    latest = given.optional("node_image", values.one_of("latest")) is not None
    canary = given.get("canary", values.boolean, False)
    if canary and not latest:
        raise FleetError(
            f"{given.prefix}canary tests a new node image, but node_image is missing. Add node_image: latest."
        )
    return AksPool(
        name=name, manage=manage, latest=latest, canary=canary, fields=desired.fields, tags=desired.tags or {}
    )


def selector(aks: AksPool, pool: str) -> dict[str, str]:
    """The labels of the pool's nodes. Ours is in Azure's definition, so new nodes and a canary have it at once."""
    return {POOL: pool} if aks["manage"] else {AGENT_POOL: aks["name"]}


def _covers_every_gpu(rules: list[MigRule], size: sizes.Size | None) -> bool:
    named: set[int] = set()
    for rule in rules:
        if rule["devices"] == "all":
            return True
        if not rule["filters"]:
            named.update(rule["devices"])
    return size is not None and named >= set(range(size.gpus))


def _slice_name(profile: str, layout: Layout, size: sizes.Size | None) -> str | None:
    """NVIDIA's name for a profile of AKS. For a size that we do not know, the layout's own name is trusted."""
    if size:
        return size.mig_names[profile]
    return next((name for name in layout if name.startswith(f"{profile[3:]}.") and name.endswith("gb")), None)


def mig_profile(rules: list[MigRule], vm_size: str | None, where: str) -> str | None:
    """AKS's profile that gives this layout. None for whole GPUs."""
    size, layout = sizes.of(vm_size), rules[0]["layout"]
    if any(rule["layout"] != layout for rule in rules) or (layout and not _covers_every_gpu(rules, size)):
        raise FleetError(
            f"{where}: AKS gives every GPU of a pool the same MIG layout. "
            "Give one layout for all of them, or use two pools."
        )
    if not layout:
        return None
    aks_pool.check_mig(vm_size, where)
    choices = []
    for profile, count in sizes.MIG_COUNTS.items():
        if layout == {_slice_name(profile, layout, size): count}:
            return profile
        shown = size.mig_names[profile] if size else profile[3:]
        choices.append(f"{{{shown}: {count}}}")
    raise FleetError(
        f"{where}: AKS has five layouts for {vm_size or 'a GPU'}, and this is none of them."
        f" Choose from: {listed(choices)}."
    )


def sets_mig(aks: AksPool) -> bool:
    """Whether we ask AKS for the layout. Without its driver it cuts no GPU, and the layout is the GPU Operator's."""
    return aks["manage"] and aks["fields"].get(DRIVER) != "None"


def with_field(aks: AksPool, path: str, value: object) -> AksPool:
    return {**aks, "fields": {**aks["fields"], path: value}}


def with_mig(aks: AksPool, rules: list[MigRule] | None, where: str) -> AksPool:
    if not rules or not sets_mig(aks):
        return aks
    return with_field(aks, MIG, mig_profile(rules, aks["fields"].get("vmSize"), where))


def is_managed(aks: AksPool | None) -> bool:
    """Whether AKS runs the device plugin and the exporter."""
    if not aks:
        return False
    mode = aks.get("found", {}).get(MODE) or aks["fields"].get(MODE)
    return mode == "Managed"
