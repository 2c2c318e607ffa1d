"""Which parts of a pool are the operator's, what it is asked for, and what conflicts with it. No I/O."""

from __future__ import annotations

from collections.abc import Collection

from .._base.digests import digest
from .._base.errors import FleetError
from .._base.text import listed
from .._base.types import Json
from .._description import mig_layout
from .._description.pools import Pool
from .._model.kube.objects import name_of
from .gpu_operator import PARTS, Operator

OUR_NAMES = "gpufleet-"


def _parts(operator: Operator, pool: Pool, nodes: list[Json]) -> set[str]:
    by_node = {name_of(node): operator.parts_on(node) for node in nodes} or {"": operator.parts_on({})}
    for part in ("plugin", "exporter", "mig"):
        has, lacks = ([name for name in by_node if (part in by_node[name]) == wanted] for wanted in (True, False))
        if has and lacks and pool.owners[part] != "external":
            raise FleetError(
                f"Pool {pool.name}: {operator.title} runs the {part} on {listed(has)}, and gpufleet would on"
                f" {listed(lacks)}. Split the pool, or set owners: {{{part}: external}}."
            )
    return {part for part in PARTS if all(part in parts for parts in by_node.values())}


def parts_of(operator: Operator | None, pool: Pool, nodes: list[Json], installed: Collection[str]) -> set[str]:
    """`installed` are the parts that we run on the pool now."""
    if not operator or pool.vendor != "nvidia":
        return set()
    parts = _parts(operator, pool, nodes)
    for part in sorted(parts & set(pool.owners)):
        if pool.owners[part] == "gpufleet" or (pool.owners[part] == "auto" and part in installed):
            fix = f"Turn off {PARTS[part][0]} there, or " + (
                f"remove owners.{part}" if pool.owners[part] == "gpufleet" else f"set owners: {{{part}: external}}"
            )
            raise FleetError(f"Pool {pool.name}: both gpufleet and {operator.title} would run the {part}. {fix}.")
    if pool.driver and pool.owners["driver"] != "external":
        if "driver" in parts and (key := next((key for key in pool.driver if key != "version"), None)):
            raise FleetError(
                f"Pool {pool.name}: driver.{key} is for gpufleet's own driver, and {operator.title} runs this one. Set"
                " it there."
            )
        if "driver" not in parts and any("toolkit" in operator.parts_on(node) for node in nodes):
            raise FleetError(
                f"Pool {pool.name}: {operator.title} runs the container toolkit and not the driver on every node, and"
                " gpufleet would install both. Give it both or neither, or set owners: {driver: external} to only"
                " verify the version."
            )
    return parts


def _every_gpu_once(pool: Pool) -> list[Json]:
    """mig-parted wants each GPU in exactly one entry. A file of its own is taken as it is."""
    rules = pool.mig_rules or []
    named = {index for rule in rules if rule["devices"] != "all" for index in rule["devices"]}
    if not named or not rules[0].get("strict"):
        return rules
    rest = [index for index in range(pool.expected_gpus or 0) if index not in named]
    if not pool.expected_gpus or (rest and rules[0]["devices"] != "all"):
        raise FleetError(
            f"Pool {pool.name}: the GPU Operator needs a layout for every GPU. Set expect.gpus, and add an entry with"
            " devices: all."
        )
    return [
        {**rule, "devices": rest} if rule["devices"] == "all" else rule
        for rule in rules
        if rest or rule["devices"] != "all"
    ]


def _mig_entries(pool: Pool) -> list[Json]:
    return [
        {
            **({"device-filter": rule["filters"]} if rule["filters"] else {}),
            **{"devices": rule["devices"], "mig-enabled": rule["layout"] is not None},
            **({} if rule["layout"] is None else {"mig-devices": rule["layout"]}),
        }
        for rule in _every_gpu_once(pool)
    ]


def _plugin_config(pool: Pool) -> Json:
    slices = mig_layout.slice_resources(pool.mig_rules or []) if pool.mig_strategy == "mixed" else set()
    resources = [{"name": name, "replicas": pool.replicas} for name in ("nvidia.com/gpu", *sorted(slices))]
    # The plugin refuses one replica.
    return {"version": "v1", **({"sharing": {"timeSlicing": {"resources": resources}}} if pool.replicas != 1 else {})}


def _named(content: object) -> Json:
    """By its content, so that a node keeps what it has until its own label changes."""
    return {"name": OUR_NAMES + digest(content), "content": content}


def requests(operator: Operator | None, pool: Pool, parts: set[str]) -> Json | None:
    """What the operator is to do for the pool. A part that the user calls external is only verified."""
    if not operator or not parts:
        return None
    driven = {part for part in parts & set(pool.owners) if pool.owners[part] == "auto" and operator.can_drive(part)}
    if (
        "driver" in driven
        and pool.driver_version
        and "." not in pool.driver_version
        and not operator.setting("driver.usePrecompiled")
    ):
        raise FleetError(
            f"Pool {pool.name}: {operator.title} takes a whole driver version, and {pool.driver_version} is a branch."
            " Write it out."
        )
    return {
        "driven": sorted(driven),
        "driver": pool.driver_version if "driver" in driven else None,
        "mig": _named(_mig_entries(pool)) if "mig" in driven and pool.mig_rules else None,
        "sharing": _named(_plugin_config(pool)) if "plugin" in driven and pool.replicas else None,
    }
