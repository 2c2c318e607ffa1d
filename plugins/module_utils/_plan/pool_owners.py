"""Who runs each part of a pool: the collection, or something that was there first. No I/O."""

from __future__ import annotations

from .._base.errors import FleetError
from .._base.text import listed
from .._base.types import Json
from .._description.pools import Pool
from .._model.kube.objects import allocatable_gpus, full_name, is_ours, is_ready, labels_of, name_of
from .._model.names import POOL
from .._model.owners import OPERATOR_MIG, Runner, has_aks_exporter, serves


def _advertises(node: Json) -> bool:
    """A node that is not Ready keeps its last count, whoever made that."""
    return is_ready(node) and bool(allocatable_gpus(node))


def _is_still_served(nodes: list[Json]) -> bool:
    """Where no node is Ready, nothing speaks against the last run's answer."""
    return any(map(allocatable_gpus, list(filter(is_ready, nodes)) or nodes))


def _other_owner(part: str, nodes: list[Json], runners: list[Runner]) -> str | None:
    for runner in runners:
        if runner.part == part and not is_ours(runner.item) and any(map(runner.runs_on, nodes)):
            return full_name(runner.item)
    ours = [runner for runner in runners if runner.part == part and is_ours(runner.item)]
    for node in nodes:
        if part == "mig" and OPERATOR_MIG in labels_of(node):
            return f"the GPU Operator's MIG manager, on {name_of(node)}"
        if (
            part == "plugin"
            and _advertises(node)
            and POOL not in labels_of(node)
            and not any(runner.runs_on(node) for runner in ours)
        ):
            return f"a service on {name_of(node)}, which advertises GPUs already"
    return None


def resolve(
    pool: Pool, nodes: list[Json], runners: list[Runner], recorded: dict[str, str], awaited: str | None = None
) -> dict[str, str]:
    """`gpufleet` or `external` for the plugin, the exporter and MIG. `recorded` is the last run's answer, and `awaited` an owner that Helm is to install."""
    owners: dict[str, str] = {}
    runners = [runner for runner in runners if serves(runner.template, runner.part, pool.vendor)]
    for part in ("plugin", "exporter", "mig"):
        chosen, other = pool.owners[part], _other_owner(part, nodes, runners) or awaited
        installed = any(
            runner.part == part and is_ours(runner.item) and labels_of(runner.item).get(POOL) == pool.name
            for runner in runners
        )
        if other and (chosen == "gpufleet" or (chosen == "auto" and installed)):
            raise FleetError(
                f"Pool {pool.name}: {other} runs the {part} too, and two must not. Remove it, or set owners: {{{part}:"
                " external}."
            )
        # A plugin that is a service on the node shows only by what the node advertises.
        still_served = part == "plugin" and recorded.get(part) == "external" and _is_still_served(nodes)
        # The collection can pause only its own clients for a MIG change.
        foreign_clients = part == "mig" and ("external" in owners.values() or any(map(has_aks_exporter, nodes)))
        owners[part] = (
            chosen if chosen != "auto" else "external" if other or still_served or foreign_clients else "gpufleet"
        )
    return owners


def plugin_warnings(pool: Pool, nodes: list[Json], runners: list[Runner], owner: str) -> list[str]:
    """Where `auto` has chosen the plugin's owner, and a wrong choice would leave nodes with no plugin or with two."""
    if pool.owners["plugin"] != "auto" or not nodes:
        return []
    if owner == "gpufleet":
        unproven = [name_of(node) for node in nodes if allocatable_gpus(node) and POOL not in labels_of(node)]
        if not unproven or any(map(is_ready, nodes)):
            return []
        return [
            f"Pool {pool.name} gets our device plugin, since no node is Ready and the GPU count of {listed(unproven)}"
            " may be stale. If its nodes run a plugin of their own, set owners: {plugin: external}."
        ]
    plugins = [runner for runner in runners if serves(runner.template, "plugin", pool.vendor)]
    other = _other_owner("plugin", nodes, plugins) or "a service on its nodes"
    unserved = [name_of(node) for node in nodes if is_ready(node) and not allocatable_gpus(node)]
    without_gpus = f" No GPU is advertised on {listed(unserved)}." if unserved else ""
    return [
        f"Pool {pool.name} gets no device plugin of ours. It is left to {other}.{without_gpus} "
        "Set owners: {plugin: external} if that is meant. Otherwise remove that plugin, and run again."
    ]
