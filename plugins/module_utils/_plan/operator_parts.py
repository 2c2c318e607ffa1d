"""Which parts of a pool are the GPU Operator's, what it is asked for, and what conflicts with it. No I/O."""

from __future__ import annotations

from collections.abc import Collection

from .._base.digests import digest
from .._base.errors import FleetError
from .._base.text import listed
from .._base.types import Json
from .._description import mig_layout
from .._description.pools import Pool
from .._model import owners
from .._model.kube.objects import name_of
from .._model.node.partition import MigRule
from .._model.owners import Part
from .gpu_operator import Operator
from .model import NamedConfig, OperatorRequests
from .pool_owners import RESOLVED_PARTS

OUR_NAMES = "gpufleet-"


def _parts_on_every_node(operator: Operator, pool: Pool, nodes: list[Json]) -> set[str]:
    by_node = {name_of(node): operator.parts_on(node) for node in nodes} or {"": operator.parts_on({})}
    for part in RESOLVED_PARTS:
        with_part = [name for name, parts in by_node.items() if part in parts]
        without = [name for name, parts in by_node.items() if part not in parts]
        if with_part and without and pool.owners[part] != "external":
            raise FleetError(
                f"Pool {pool.name}: {operator.title} runs the {part} on {listed(with_part)}, "
                f"and gpufleet would on {listed(without)}. "
                f"Split the pool, or set owners: {{{part}: external}}."
            )
    return {part for part in operator.parts if all(part in parts for parts in by_node.values())}


def with_owner(parts: Collection[str]) -> list[Part]:
    """Those of the operator's parts for which a pool names an owner, sorted. The toolkit goes with the driver."""
    return sorted(part for part in owners.PARTS if part in parts)


def _refuse_two_owners(operator: Operator, pool: Pool, parts: set[str], installed: Collection[str]) -> None:
    for part in with_owner(parts):
        if pool.owners[part] == "gpufleet":
            fix = f"remove owners.{part}"
        elif pool.owners[part] == "auto" and part in installed:
            fix = f"set owners: {{{part}: external}}"
        else:
            continue
        raise FleetError(
            f"Pool {pool.name}: both gpufleet and {operator.title} would run the {part}. "
            f"Turn off {operator.parts[part].section} there, or {fix}."
        )


def _refuse_driver_conflicts(operator: Operator, pool: Pool, nodes: list[Json], parts: set[str]) -> None:
    if not pool.driver or pool.owners["driver"] == "external":
        return
    if "driver" in parts:
        if key := next((key for key in pool.driver if key != "version"), None):
            raise FleetError(
                f"Pool {pool.name}: driver.{key} applies only to a driver that gpufleet installs, "
                f"and {operator.title} manages this one. Set it in the operator instead."
            )
    elif any("toolkit" in operator.parts_on(node) for node in nodes):
        raise FleetError(
            f"Pool {pool.name}: {operator.title} runs the container toolkit and not the driver on every node, "
            "and gpufleet would install both. "
            "Give it both or neither, or set owners: {driver: external} to only verify the version."
        )


def parts_of(operator: Operator | None, pool: Pool, nodes: list[Json], installed: Collection[str]) -> set[str]:
    """The parts that the operator runs on the pool. `installed` are those that we run there now."""
    if not operator or pool.vendor != "nvidia":
        return set()
    parts = _parts_on_every_node(operator, pool, nodes)
    _refuse_two_owners(operator, pool, parts, installed)
    _refuse_driver_conflicts(operator, pool, nodes, parts)
    return parts


def _every_gpu_once(pool: Pool) -> list[MigRule]:
    """The pool's rules, with each GPU in exactly one, as mig-parted wants. A file of its own is taken as it is."""
    rules = pool.mig_rules or []
    named = {index for rule in rules if rule["devices"] != "all" for index in rule["devices"]}
    if not named or not rules[0].get("strict"):
        return rules
    rest = [index for index in range(pool.expected_gpus or 0) if index not in named]
    if not pool.expected_gpus or (rest and rules[0]["devices"] != "all"):
        raise FleetError(
            f"Pool {pool.name}: the GPU Operator needs a layout for every GPU. "
            "Set expect.gpus, and add an entry with devices: all."
        )
    explicit: list[MigRule] = []
    for rule in rules:
        if rule["devices"] != "all":
            explicit.append(rule)
        elif rest:
            explicit.append({**rule, "devices": rest})
    return explicit


def _mig_entry(rule: MigRule) -> Json:
    """A rule in mig-parted's words."""
    entry: Json = {"device-filter": rule["filters"]} if rule["filters"] else {}
    entry["devices"] = rule["devices"]
    entry["mig-enabled"] = rule["layout"] is not None
    if rule["layout"] is not None:
        entry["mig-devices"] = rule["layout"]
    return entry


def _mig_config(pool: Pool) -> list[Json]:
    return [_mig_entry(rule) for rule in _every_gpu_once(pool)]


def _plugin_config(pool: Pool) -> Json:
    # The plugin refuses one replica.
    if pool.replicas == 1:
        return {"version": "v1"}
    slices = mig_layout.slice_resources(pool.mig_rules or []) if pool.mig_strategy == "mixed" else set()
    resources = [{"name": name, "replicas": pool.replicas} for name in ("nvidia.com/gpu", *sorted(slices))]
    return {"version": "v1", "sharing": {"timeSlicing": {"resources": resources}}}


def _named(content: Json | list[Json]) -> NamedConfig:
    """Names a configuration by its content, so that a node keeps what it has until its own label changes."""
    return {"name": OUR_NAMES + digest(content), "content": content}


def _refuse_a_branch(operator: Operator, pool: Pool) -> None:
    version = pool.driver_version
    if version and "." not in version and not operator.setting("driver.usePrecompiled"):
        raise FleetError(
            f"Pool {pool.name}: {operator.title} needs a full driver version, and {version} is a branch. "
            "Give the full version."
        )


def requests(operator: Operator | None, pool: Pool, parts: set[str]) -> OperatorRequests | None:
    """What the operator is to do for the pool. A part that the user calls external is only verified."""
    if not operator or not parts:
        return None
    driven = [part for part in with_owner(parts) if pool.owners[part] == "auto" and operator.can_drive(part)]
    if "driver" in driven:
        _refuse_a_branch(operator, pool)
    return {
        "driven": driven,
        "driver": pool.driver_version if "driver" in driven else None,
        "mig": _named(_mig_config(pool)) if "mig" in driven and pool.mig_rules else None,
        "sharing": _named(_plugin_config(pool)) if "plugin" in driven and pool.replicas else None,
    }
