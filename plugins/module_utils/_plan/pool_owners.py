"""Who runs each part of a pool and who marks its nodes: the collection, or another owner. No I/O."""

from __future__ import annotations

from collections.abc import Mapping

from .._base.errors import FleetError
from .._base.text import listed
from .._base.types import Json
from .._description.pools import Pool
from .._model import dra
from .._model.kube.objects import allocatable_gpus, full_name, is_ours, is_ready, labels_of, name_of, repelling_taints
from .._model.names import POOL
from .._model.owners import OPERATOR_MIG, Owner, Owners, Part, Runner, has_aks_exporter, serves
from .model import PoolMarks

# MIG is last, since its owner follows from the others'. The driver's is decided for each node.
RESOLVED_PARTS: tuple[Part, ...] = ("plugin", "exporter", "mig")


def cloud_sets_marks(pool: Pool) -> bool:
    """Whether the labels and taints of the pool's nodes come from the cloud's own definition of the pool."""
    return bool(pool.aks)


def marks_to_set(pool: Pool, nodes: list[Json]) -> PoolMarks | None:
    """The labels and taints that we put on the pool's nodes. None if we do not even put the pool's name there."""
    if pool.is_made_in_azure or not nodes:
        return None
    if cloud_sets_marks(pool):
        return {"labels": {}, "taints": []}
    return {"labels": pool.labels, "taints": pool.taints}


def installed_parts(pool: Pool, runners: list[Runner]) -> set[Part]:
    """The parts that we run on the pool now."""
    return {runner.part for runner in runners if is_ours(runner.item) and labels_of(runner.item).get(POOL) == pool.name}


def _advertises(node: Json) -> bool:
    """Whether a plugin serves the node now. One that is not Ready keeps its last count, whoever made that."""
    return is_ready(node) and bool(allocatable_gpus(node))


def _is_still_served(nodes: list[Json]) -> bool:
    """Whether GPUs are still advertised. Where no node is Ready, nothing speaks against the last run's answer."""
    ready = list(filter(is_ready, nodes))
    return any(map(allocatable_gpus, ready or nodes))


def dra_plugins(nodes: list[Json], runners: list[Runner]) -> list[Runner]:
    return [runner for runner in runners if dra.runs_plugin(runner.template) and any(map(runner.runs_on, nodes))]


def _other_owner(part: Part, nodes: list[Json], runners: list[Runner]) -> str | None:
    """What else runs the part on any of the nodes, in the words of a message."""
    of_part = [runner for runner in runners if runner.part == part]
    for runner in of_part:
        if not is_ours(runner.item) and any(map(runner.runs_on, nodes)):
            return full_name(runner.item)
    if part == "mig":
        for runner in dra_plugins(nodes, runners):
            if dra.cuts_gpus(runner.template):
                return f"{full_name(runner.item)}, with DynamicMIG,"
    ours = [runner for runner in of_part if is_ours(runner.item)]

    def is_new_to_us(node: Json) -> bool:
        return POOL not in labels_of(node) and not any(runner.runs_on(node) for runner in ours)

    for node in nodes:
        if part == "mig" and OPERATOR_MIG in labels_of(node):
            return f"the GPU Operator's MIG manager, on {name_of(node)}"
        if part == "plugin" and _advertises(node) and is_new_to_us(node):
            return f"a service on {name_of(node)}, which advertises GPUs already"
    return None


def _is_left_to_others(
    part: Part, nodes: list[Json], runners: list[Runner], recorded: Mapping[Part, Owner], resolved: Owners
) -> bool:
    """Whether `auto` leaves a part alone, though nothing is seen to run it."""
    if part == "plugin":
        # A plugin that is a service on the node shows only by what the node advertises.
        return recorded.get(part) == "external" and _is_still_served(nodes)
    if part == "mig":
        # The collection can pause only its own clients for a MIG change, and the DRA plugin.
        pauses_plugin = resolved["plugin"] == "gpufleet" or bool(dra_plugins(nodes, runners))
        pauses_exporter = resolved["exporter"] == "gpufleet" and not any(map(has_aks_exporter, nodes))
        return not (pauses_plugin and pauses_exporter)
    return False


def resolve(
    pool: Pool, nodes: list[Json], runners: list[Runner], recorded: Mapping[Part, Owner], awaited: str | None = None
) -> Owners:
    """The owners of the plugin, the exporter and MIG.

    `recorded` is the last run's answer, and `awaited` names an owner that Helm is to install.
    """
    runners = [runner for runner in runners if serves(runner.template, runner.part, pool.vendor)]
    installed = installed_parts(pool, runners)
    owners: Owners = {}
    for part in RESOLVED_PARTS:
        chosen = pool.owners[part]
        other = _other_owner(part, nodes, runners) or awaited
        would_be_ours = chosen == "gpufleet" or (chosen == "auto" and part in installed)
        if other and would_be_ours:
            raise FleetError(
                f"Pool {pool.name}: {other} already runs the {part}, and gpufleet would conflict with it. "
                f"Remove it, or set owners: {{{part}: external}}."
            )
        if chosen != "auto":
            owners[part] = chosen
        elif other or _is_left_to_others(part, nodes, runners, recorded, owners):
            owners[part] = "external"
        else:
            owners[part] = "gpufleet"
    return owners


def dra_warnings(pool: Pool, plugins: list[Runner]) -> list[str]:
    """Its chart tolerates only nvidia.com/gpu. A pod that runs already stays, so nothing else shows this at first."""
    tainted = {"spec": {"taints": pool.taints}}
    keys = {taint["key"] for runner in plugins for taint in repelling_taints(runner.template["spec"], tainted)}
    return [
        f"Pool {pool.name}: the DRA plugin does not tolerate the taint {key}, so it cannot start there. "
        "Add that to kubeletPlugin.tolerations in its chart."
        for key in sorted(keys)
    ]


def plugin_warnings(pool: Pool, nodes: list[Json], runners: list[Runner], owner: Owner) -> list[str]:
    """Warns where `auto` has guessed the plugin's owner. A wrong guess leaves nodes with no plugin, or with two."""
    if pool.owners["plugin"] != "auto" or not nodes:
        return []
    if owner == "gpufleet":
        unproven = [name_of(node) for node in nodes if allocatable_gpus(node) and POOL not in labels_of(node)]
        if not unproven or any(map(is_ready, nodes)):
            return []
        return [
            f"Pool {pool.name} gets gpufleet's device plugin, since no node is Ready and the GPU count of "
            f"{listed(unproven)} may be stale. "
            "If its nodes run a plugin of their own, set owners: {plugin: external}."
        ]
    plugins = [runner for runner in runners if serves(runner.template, "plugin", pool.vendor)]
    other = _other_owner("plugin", nodes, plugins) or "a service on its nodes"
    unserved = [name_of(node) for node in nodes if is_ready(node) and not allocatable_gpus(node)]
    without_gpus = f" No GPU is advertised on {listed(unserved)}." if unserved else ""
    return [
        f"Pool {pool.name} does not get gpufleet's device plugin, since another one is provided by "
        f"{other}.{without_gpus} Set owners: {{plugin: external}} if that is intended. "
        "Otherwise remove that plugin, and run again."
    ]
