"""The MIG layout and the sharing that the node agent sets: which nodes differ, and changing one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ..._base.errors import FleetError
from ..._base.text import listed
from ..._base.threads import concurrently, on_nodes
from ..._base.types import Json, ModuleResult
from ..._clients.kube import agent
from ..._clients.kube.client import Client
from ..._clients.kube.readings import Readings
from ..._maintenance import departure
from ..._model import predictions
from ..._model.kube.objects import is_ready
from ..._model.node.partition import DesiredPartition, GpuChange, PartitionPlan
from ..._model.predictions import Prediction
from ..._plan.model import PoolPlan

# The agent of a new node may still be restoring, and a change may take minutes on eight GPUs.
TIMEOUT_SECONDS = 420


@dataclass(frozen=True)
class Survey:
    """How the nodes differ from their desired state. Each map is by node."""

    desired: dict[str, DesiredPartition]
    # The node program's answers.
    plans: dict[str, PartitionPlan]
    # Why a node gave none.
    unread: dict[str, str]

    def _needs_maintenance(self, name: str) -> bool:
        desired, plan = self.desired[name], self.plans[name]
        if desired["owns_mig"] and plan["gpus"]:
            return True
        return bool(desired["starts_new_nodes"] and plan["plugin_differs"])

    @property
    def pending(self) -> list[str]:
        """The nodes that need maintenance."""
        return [name for name in self.plans if self._needs_maintenance(name)]

    @property
    def unrecorded(self) -> list[str]:
        """The nodes that are as desired, and whose own record does not say so yet."""
        stale = [name for name, plan in self.plans.items() if plan["record_differs"]]
        return [name for name in stale if not self._needs_maintenance(name)]

    @property
    def unplanned(self) -> list[str]:
        """The nodes that gave no answer, and of which something is asked."""
        return [name for name in self.unread if self.desired[name]["mig"] or self.desired[name]["replicas"]]

    @property
    def warnings(self) -> list[str]:
        names = self.unplanned
        if not names:
            return []
        return [f"The MIG layout and sharing of {listed(names)} cannot be planned yet: {self.unread[names[0]]}."]

    def view(self, side: Literal["before", "after"]) -> dict[str, dict[str, object]]:
        """One side of the diff."""

        def of(plan: PartitionPlan) -> dict[str, object]:
            gpus = {f"GPU {gpu['index']}": gpu[side] for gpu in plan["gpus"]}
            return {**gpus, "strategy": plan["strategy"][side], "replicas": plan["replicas"][side]}

        return {name: of(self.plans[name]) for name in self.pending}


def _layout_text(layout: dict[str, int] | str) -> str:
    if isinstance(layout, str):
        return "MIG off"
    return " + ".join(f"{count} x {profile}" for profile, count in layout.items()) or "no slices"


def _profiles(gpus: list[GpuChange], side: Literal["before", "after"]) -> set[str]:
    return {profile for gpu in gpus if not isinstance(gpu[side], str) for profile in gpu[side]}


def predict_layout(name: str, gpus: list[GpuChange]) -> Iterator[Prediction]:
    """What these GPUs' new layouts do to their node."""
    indexes: dict[str, list[str]] = {}
    for gpu in gpus:
        move = f"{_layout_text(gpu['before'])} -> {_layout_text(gpu['after'])}"
        indexes.setdefault(move, []).append(str(gpu["index"]))
    if not indexes:
        return
    yield predictions.on_node("MIG layout", name, (f"GPU {','.join(of)}: {move}" for move, of in indexes.items()))
    vanishing = _profiles(gpus, "before") - _profiles(gpus, "after")
    yield from predictions.if_any("remove_mig_profiles", name, sorted(vanishing))
    if any((gpu["before"] == "disabled") != (gpu["after"] == "disabled") for gpu in gpus):
        yield predictions.unknown("reboot", name, "a GPU may need one to turn MIG on or off, which only upgrade does")


def predict(name: str, plan: PartitionPlan) -> Iterator[Prediction]:
    """What a node's maintenance does to its layout and its sharing."""
    yield from predict_layout(name, plan["gpus"])
    settings = {"MIG strategy": plan["strategy"], "replicas": plan["replicas"]}
    moves = [
        f"{key} {move['before'] or 'none'} -> {move['after']}"
        for key, move in settings.items()
        if move["before"] != move["after"]
    ]
    if plan["plugin_differs"]:
        yield predictions.on_node("device plugin settings", name, moves)


def is_ours(pool: PoolPlan) -> bool:
    """Whether the agent sets the pool's layout, or its plugin's configuration."""
    return bool(pool.partition["owns_mig"] or pool.partition["starts_new_nodes"])


def survey(readings: Readings, pools: list[PoolPlan], nodes: dict[str, Json]) -> Survey:
    """Asks all the nodes at once, and changes none. A layout that a node cannot have is refused."""
    desired = {name: pool.partition for pool in filter(is_ours, pools) for name in pool.nodes if name in nodes}

    def ask(name: str) -> PartitionPlan | str:
        """The node's plan, or why there is none."""
        if not (is_ready(nodes[name]) and readings.reaches(name)):
            return "no node agent runs there"
        try:
            return readings.ask(name, "plan", {"wish": desired[name]}, TIMEOUT_SECONDS)
        except agent.NodeFailure as error:
            if error.details.get("invalid"):
                raise FleetError(f"The layout is refused on {name}, and nothing was changed. {error}.") from None
            return str(error)
        except FleetError as error:
            return str(error)

    answers = dict(zip(desired, on_nodes(ask, desired), strict=True))
    plans = {name: answer for name, answer in answers.items() if not isinstance(answer, str)}
    unread = {name: answer for name, answer in answers.items() if isinstance(answer, str)}
    return Survey(desired, plans, unread)


def update_records(readings: Readings, found: Survey) -> None:
    """Has the nodes that need no disruption record their desired state."""

    def update(name: str) -> None:
        try:
            readings.ask(name, "partition", {"wish": found.desired[name], "may_reboot": False}, TIMEOUT_SECONDS)
        except FleetError:
            if departure.find(readings.client, name):
                raise

    concurrently(update, found.unrecorded)


def change(client: Client, pool: PoolPlan, name: str, may_reboot: bool) -> ModuleResult:
    """Changes a node that is out of service."""
    try:
        pod = agent.require(client, name)
        agent.ask(client, pod, "partition", {"wish": pool.partition, "may_reboot": may_reboot}, TIMEOUT_SECONDS)
    except agent.NodeFailure as error:
        if not error.details.get("reboot_required"):
            raise FleetError(f"{name}: {error}.") from None
        return {"changed": may_reboot, "reboot_required": True, "msg": str(error)}
    return {"changed": True, "reboot_required": False}
