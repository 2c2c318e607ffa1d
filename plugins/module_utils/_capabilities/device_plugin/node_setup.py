"""Each node's kubelet root and NVIDIA runtime. These can differ within a pool, and each set-up gets its DaemonSets."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.threads import concurrently, on_nodes
from ..._base.types import Json, ModuleResult
from ..._clients.kube import agent
from ..._clients.kube.client import NODES
from ..._clients.kube.readings import Readings
from ..._model import predictions
from ..._model.kube.objects import annotations_of, has_labels, is_ready, labels_of, name_of
from ..._model.names import SETUP
from ..._model.node.setup import SetupRequest
from ..._model.predictions import Prediction
from ..._model.records import setup_record
from ..._model.records.versioned import write_record
from ..._plan.model import PoolPlan, Variant
from ..._plan.node_variants import Facts, Setup, future_node, setup_of, variant

# No DaemonSet selects this value. AMD's plugin and exporter would only crash there.
NO_DRIVER = "no-driver"
GKE_SHARING = "cloud.google.com/gke-gpu-sharing-strategy"


@dataclass(frozen=True)
class Member:
    """A node of a pool. `facts` are its agent's answer, or else the one that an earlier run recorded."""

    node: Json
    facts: Facts
    setup: Setup
    failure: str | None = None
    lacks_python: bool = False

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    def is_known(self) -> bool:
        """Whether its set-up was read, and is no guess."""
        return "kubelet_root" in self.facts

    @property
    def lacks_amd_driver(self) -> bool:
        return self.is_known and self.facts.get("amdgpu") is False

    @property
    def lacks_runtime(self) -> bool:
        is_served = self.setup.runtime_class or self.setup.driver_root
        return self.is_known and not is_served and self.facts.get("toolkit") is False

    @property
    def shares_gpus(self) -> bool:
        return self.facts.get("replicas", 1) > 1 or GKE_SHARING in labels_of(self.node)


def request(pool: PoolPlan) -> SetupRequest:
    return {"vendor": pool.vendor}


def _read(
    readings: Readings | None, pool: PoolPlan, nodes: list[Json], class_of_handler: dict[str, str]
) -> list[Member]:
    def member(node: Json, facts: Facts, failure: str | None = None, lacks_python: bool = False) -> Member:
        return Member(node, facts, setup_of(pool, node, facts, class_of_handler), failure, lacks_python)

    def read(node: Json) -> Member:
        if not (readings and is_ready(node) and readings.reaches(name_of(node))):
            return member(node, setup_record.read(node))
        try:
            return member(node, readings.ask(name_of(node), "setup", request(pool)))
        except agent.NoPython:
            return member(node, {}, lacks_python=True)
        except FleetError as error:
            return member(node, setup_record.read(node), failure=str(error))

    return on_nodes(read, nodes)


def _count_setups(pool: PoolPlan, members: list[Member], class_of_handler: dict[str, str]) -> Counter[Setup]:
    """How many nodes have each set-up. Guesses count only in a pool where nothing is known."""
    if not members:
        return Counter([setup_of(pool, future_node(pool), {}, class_of_handler)])
    known = [member for member in members if member.is_known]
    return Counter(member.setup for member in known or members)


def _label(member: Member, usual: Setup) -> str | None:
    if member.lacks_amd_driver:
        return NO_DRIVER
    if member.is_known and member.setup != usual:
        return member.setup.id
    return None


def _patch(member: Member, usual: Setup) -> Json | None:
    label = _label(member, usual)
    record = write_record(member.facts) if member.is_known else None
    if (labels_of(member.node).get(SETUP), annotations_of(member.node).get(SETUP)) == (label, record):
        return None
    return {"metadata": {"labels": {SETUP: label}, "annotations": {SETUP: record}}}


def _skipped_without_python(pool: PoolPlan, names: list[str]) -> str:
    asked = {
        "mig": pool.partition["owns_mig"] and pool.partition["mig"],
        "time_slicing": pool.partition["replicas"],
        "cache": pool.cache,
        "driver": pool.driver,
    }
    skipped = ["NVML's checks", *(f"the pool's {key}" for key, value in asked.items() if value)]
    return (
        f"Pool {pool.name} runs without the node agent on {listed(names)}, since Python 3.9 or later is missing. "
        f"Skipped there: {listed(skipped)}. "
        "The usual kubelet root and runtime are assumed: set kubelet_root and runtime_class if they differ."
    )


def _warnings(pool: PoolPlan, members: list[Member], agents_may_be_absent: bool) -> list[str]:
    warnings = []
    if driverless := [member.name for member in members if member.lacks_amd_driver]:
        warnings.append(
            f"The AMD driver is missing on {listed(driverless)}: amdgpu is not loaded. "
            "Install it, and run the site playbook again."
        )
    if failed := [member for member in members if member.failure is not None]:
        names = listed([member.name for member in failed])
        warnings.append(f"The set-up of {names} could not be read: {failed[0].failure}.")
    if without_python := [member.name for member in members if member.lacks_python]:
        warnings.append(_skipped_without_python(pool, without_python))
    without_runtime = [member.name for member in members if member.lacks_runtime]
    if without_runtime and not pool.runtime_class:
        warnings.append(
            f"No NVIDIA container runtime was found on {listed(without_runtime)}. "
            "Give the pool a driver, or set its runtime_class."
        )
    if agents_may_be_absent and members and not without_python and not any(member.is_known for member in members):
        warnings.append(
            f"Pool {pool.name}: check mode cannot know the kubelet root and the runtime before the agent runs. "
            "It shows the defaults."
        )
    return warnings


def _unknown(members: list[Member]) -> list[Prediction]:
    unread = (member for member in members if not member.is_known and not member.lacks_python)
    return [
        predictions.unknown("kubelet root and runtime", member.name, member.failure or "no node agent runs there")
        for member in unread
    ]


def converge(readings: Readings, pools: list[PoolPlan], use_agents: bool, check_mode: bool) -> ModuleResult:
    """Records each node's set-up on it, and labels those that differ from most of their pool."""
    client = readings.client
    nodes = list(client.each(NODES))
    runtime_classes = client.all_of("node.k8s.io/v1", "RuntimeClass")
    class_of_handler = {item["handler"]: name_of(item) for item in reversed(runtime_classes)}
    variants: list[Variant] = []
    patches: list[tuple[Json, Json]] = []
    warnings: list[str] = []
    unknown: list[Prediction] = []
    needed_classes: set[str | None] = set()
    for pool in pools:
        selected = [node for node in nodes if has_labels(node, pool.selector)]
        members = _read(readings if use_agents else None, pool, selected, class_of_handler)
        counts = _count_setups(pool, members, class_of_handler)
        setups = sorted(counts, key=str)
        usual = max(setups, key=counts.__getitem__)
        # A node keeps sharing until its maintenance, whatever the description says by now.
        shared = (pool.replicas or 1) > 1 or any(member.shares_gpus for member in members)
        variants += [variant(pool, setup, setup == usual, shared) for setup in setups]
        patches += [(member.node, patch) for member in members if (patch := _patch(member, usual))]
        warnings += _warnings(pool, members, agents_may_be_absent=check_mode and use_agents)
        unknown += _unknown(members) if use_agents else []
        if not pool.runtime_class:
            needed_classes |= {member.setup.runtime_class for member in members if member.is_known}
    if not check_mode:
        concurrently(lambda change: client.update_node(change[0], lambda __: change[1]), patches)
    # A handler that no RuntimeClass names stands for itself.
    existing = {*class_of_handler, *class_of_handler.values()}
    noted = [
        predictions.on_node(f"annotation {SETUP}", name_of(node), ["notes its kubelet root and runtime"])
        for node, __ in patches
    ]
    return {
        "changed": bool(patches),
        "variants": [entry.to_json() for entry in variants],
        "missing_handlers": sorted(name for name in needed_classes if name is not None and name not in existing),
        "warnings": warnings,
        "predictions": [*noted, *unknown],
        "diff": {
            "before": {name_of(node): annotations_of(node).get(SETUP) for node, __ in patches},
            "after": {name_of(node): patch["metadata"]["annotations"][SETUP] for node, patch in patches},
        },
    }
