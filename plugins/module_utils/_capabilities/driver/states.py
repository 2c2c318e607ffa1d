"""What each node of the run needs of its driver and OS, and who owns them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace

from ..._base.errors import FleetError
from ..._base.threads import READERS, concurrently
from ..._base.types import Json
from ..._clients.kube.client import METADATA, NODES, PODS, Client
from ..._clients.kube.readings import Readings
from ..._description import driver
from ..._description.description import Fleet
from ..._model import work
from ..._model.kube.objects import full_name, is_ready, name_of
from ..._model.records import notes, record
from . import images

OPERATOR_PODS = ("app=nvidia-driver-daemonset", "app.kubernetes.io/component=nvidia-driver")
RELOADS = {"driver", "module", "load", "nouveau"}


@dataclass(frozen=True)
class State:
    """`settings` are the pool's `driver`, and empty where the driver is not ours to change. `found` is empty where the node was not read."""

    node: Json
    pool: Json
    settings: Json
    upgrade_os: bool
    found: Json = field(default_factory=dict)
    unread: str | None = None
    refusal: str | None = None

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    def needs(self) -> dict[str, str]:
        return dict(self.found.get("needs", {})) if self.settings else {}

    @property
    def lacks_driver(self) -> bool:
        return bool(self.needs) and not self.found["loaded"]

    @property
    def in_maintenance(self) -> bool:
        return bool(record.of(self.node))

    @property
    def unfinished(self) -> bool:
        """A change of its driver or OS has begun, and has not passed its checks."""
        return record.is_own_work(self.node, work.UPGRADE) and bool(record.of(self.node).get("probe"))

    def wish(self, rollback: bool) -> Json:
        return driver.wish(self.settings, self.upgrade_os, rollback, self.pool["wish"])


def _with_owner(state: State, owner: str | None) -> State:
    """Another's driver is only verified, as long as it is the described one."""
    if not owner or not state.settings:
        return replace(state, refusal=state.found["refusal"])
    wanted, loaded = state.settings["version"], state.found["loaded"]
    if (
        state.pool["owners"].get("driver") == "gpufleet"
        or not driver.satisfies(loaded, wanted)
        or set(state.settings) != {"version"}
    ):
        advice = "Change it there, or set owners: {driver: external} to only verify it"
        if not loaded and images.owner_of(state.node, state.pool):
            advice = "Build it into the image, or have the GPU Operator install it"
            if state.pool["owners"].get("driver") != "gpufleet":
                advice += ". For a plain distribution under EKS or Karpenter, set owners: {driver: gpufleet}"
        return replace(
            state,
            refusal=(
                f"its driver ({loaded or 'not loaded'}) belongs to {owner}, so the pool's driver {wanted} cannot be"
                f" applied. {advice}"
            ),
        )
    return replace(state, settings={})


def settings_of(pool: Json) -> Json:
    return {} if pool["owners"].get("driver") == "external" else dict(pool["driver"])


def _operated(client: Client) -> dict[str, str]:
    # The server's cache spares etcd a reading of every pod.
    pages = (client.request("GET", PODS, labelSelector=labels, resourceVersion="0") for labels in OPERATOR_PODS)
    return {
        pod["spec"].get("nodeName"): f"the GPU Operator ({full_name(pod)})"
        for page in pages
        for pod in page["items"] or []
    }


def read(readings: Readings, fleet: Fleet, pools: list[Json], upgrade_os: bool) -> list[State]:
    nodes, operated = {name_of(node): node for node in readings.client.each(NODES)}, _operated(readings.client)

    def ask(pool: Json, node: Json) -> State:
        image_owner = images.owner_of(node, pool)
        image = f"the node image of {image_owner}" if image_owner else None
        state = State(node, pool, settings_of(pool), upgrade_os and not image)
        if not (state.settings or state.upgrade_os):
            return state
        if not (is_ready(node) and readings.reaches(state.name)):
            return replace(state, unread="no agent runs there")
        try:
            state = replace(state, found=readings.ask(state.name, "driver survey", state.wish(fleet.upgrade.rollback)))
        except FleetError as error:
            return replace(state, unread=str(error))
        return _with_owner(state, image or operated.get(state.name) or state.found["owner"])

    own = [pool for pool in pools if upgrade_os or "driver" not in (pool.get("operator") or {}).get("driven", ())]
    return concurrently(
        lambda entry: ask(*entry),
        [(pool, nodes[name]) for pool in own for name in pool["nodes"] if name in nodes],
        READERS,
    )


def failures(client: Client) -> dict[str, dict[str, str]]:
    """By version, then by node: why it failed there. It takes in the nodes outside the run's reach."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for node in client.each(NODES, accept=METADATA):
        for version, reason in notes.of(node)["failed"].items():
            found[version][name_of(node)] = reason
    return found
