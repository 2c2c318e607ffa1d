"""gpufleet_aks, and what a pool's `aks` means for the rest of its description. No I/O."""

from __future__ import annotations

from .._base import values
from .._base.errors import FleetError
from .._base.text import listed
from .._base.types import Json
from .._base.values import Section
from .._model.azure import sizes
from .._model.azure.identity import AGENT_POOL
from .._model.names import POOL
from . import aks_channel, aks_pool, aks_sign_in
from .aks_pool import DRIVER, MIG, MODE
from .aks_sign_in import ARGUMENTS

KEYS = (*ARGUMENTS, "fetch_kubeconfig", "upgrade_channel")
POOL_KEYS = (*aks_pool.KEYS, "name", "manage", "node_image", "canary")


def parse_cluster(value: object, where: str) -> Json:
    given = Section(value, where, KEYS)
    return {
        **aks_sign_in.parse(given),
        "fetch_kubeconfig": given.optional("fetch_kubeconfig", values.one_of("user", "admin")),
        "upgrade_channel": given.optional("upgrade_channel", aks_channel.parse),
    }


def parse_pool(given: Section, pool: str) -> Json:
    if "name" not in given:
        try:
            aks_pool.name(pool, "")
        except FleetError:
            raise FleetError(
                f"{given.prefix}name is missing: AKS takes up to 12 lower-case letters and digits, so it cannot call"
                f" the pool {pool}."
            ) from None
    name, manage = given.get("name", aks_pool.name, pool), given.get("manage", values.boolean, True)
    if not manage and (key := next((key for key in given.values if key not in ("name", "manage", "vm_size")), None)):
        raise FleetError(
            f"{given.prefix}{key} would do nothing, since a pool with manage: false is never written to. Remove it."
        )
    wish = aks_pool.parse(given, name)
    if str(wish.fields.get("mode")).lower() == "system":
        raise FleetError(f"{given.prefix}properties.mode: a system pool cannot be a fleet's own. Remove it.")
    latest, canary = (
        given.optional("node_image", values.one_of("latest")) is not None,
        given.get("canary", values.boolean, False),
    )
    if canary and not latest:
        raise FleetError(f"{given.prefix}canary proves a new image, and node_image is missing. Add node_image: latest.")
    return {
        "name": name,
        "manage": manage,
        "latest": latest,
        "canary": canary,
        "fields": wish.fields,
        "tags": wish.tags or {},
    }


def selector(aks: Json, pool: str) -> dict[str, str]:
    """Our own label is in the pool's definition, so nodes have it from the start. A canary has it too."""
    return {POOL: pool} if aks["manage"] else {AGENT_POOL: aks["name"]}


def mig_profile(rules: list[Json], vm_size: str | None, where: str) -> str | None:
    """AKS's profile that gives this layout. None for whole GPUs."""
    size = sizes.of(vm_size)
    named = {index for rule in rules if rule["devices"] != "all" and not rule["filters"] for index in rule["devices"]}
    everywhere = any(rule["devices"] == "all" for rule in rules) or (size and named >= set(range(size.gpus)))
    layout = rules[0]["layout"]
    if any(rule["layout"] != layout for rule in rules) or (layout and not everywhere):
        raise FleetError(
            f"{where}: AKS cuts every GPU of a pool alike. Give one layout for all of them, or use two pools."
        )
    if not layout:
        return None
    aks_pool.check_mig(vm_size, where)
    for profile, count in sizes.MIG_COUNTS.items():
        name = (
            size.mig_names[profile]
            if size
            else next((name for name in layout if name.startswith(f"{profile[3:]}.") and name.endswith("gb")), None)
        )
        if layout == {name: count}:
            return profile
    choices = [
        f"{{{size.mig_names[profile] if size else profile[3:]}: {count}}}"
        for profile, count in sizes.MIG_COUNTS.items()
    ]
    raise FleetError(
        f"{where}: AKS has five layouts for {vm_size or 'a GPU'}, and this is none of them. Choose from:"
        f" {listed(choices)}."
    )


def sets_mig(aks: Json) -> bool:
    """Without AKS's driver nothing cuts the GPUs at boot, and the layout is the GPU Operator's."""
    return bool(aks["manage"]) and aks["fields"].get(DRIVER) != "None"


def with_mig(aks: Json, rules: list[Json] | None, where: str) -> Json:
    if not rules or not sets_mig(aks):
        return aks
    return {**aks, "fields": {**aks["fields"], MIG: mig_profile(rules, aks["fields"].get("vmSize"), where)}}


def is_managed(aks: Json | None) -> bool:
    """Whether AKS runs the device plugin and the exporter."""
    return bool(aks and (aks.get("found", {}).get(MODE) or aks["fields"].get(MODE)) == "Managed")
