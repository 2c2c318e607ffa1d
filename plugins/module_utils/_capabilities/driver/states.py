"""What each node of the run needs of its driver and OS, and who owns them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

from ..._base.errors import FleetError
from ..._base.threads import on_nodes
from ..._base.types import Json
from ..._clients.kube.client import METADATA, NODES, PODS, Client
from ..._clients.kube.readings import Readings
from ..._description import driver
from ..._description.description import Fleet
from ..._model import work
from ..._model.kube.objects import annotations_of, full_name, is_ready, name_of
from ..._model.node.driver import DesiredDriver, DriverSettings, DriverSurvey, Need, Needs
from ..._model.records import driver_record, maintenance_record
from ..._plan.model import PoolPlan
from . import images

OPERATOR_PODS = ("app=nvidia-driver-daemonset", "app.kubernetes.io/component=nvidia-driver")
# The needs that only a reload of the kernel module can meet.
RELOADS: set[Need] = {"driver", "module", "load", "nouveau"}


@dataclass(frozen=True)
class State:
    """One node's driver: what is asked of it, and what it answered."""

    node: Json
    pool: PoolPlan
    # The pool's `driver`. Empty where the driver is not ours to change.
    settings: DriverSettings
    upgrade_os: bool
    # None where nothing is asked of the node, or it could not be read.
    survey: DriverSurvey | None = None
    # Why it could not be read.
    unread: str | None = None
    # Why it cannot have what is asked.
    refusal: str | None = None

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    def needs(self) -> Needs:
        return self.survey["needs"] if self.survey and self.settings else {}

    @property
    def loaded(self) -> str | None:
        return self.survey["loaded"] if self.survey else None

    @property
    def lacks_driver(self) -> bool:
        return bool(self.needs) and not self.loaded

    @property
    def needs_reload(self) -> bool:
        return not RELOADS.isdisjoint(self.needs)

    @property
    def needs_packages(self) -> bool:
        return bool(self.survey and self.survey["from_packages"])

    @property
    def has_unheld_packages(self) -> bool:
        return bool(self.settings and self.survey and self.survey["unheld"])

    @property
    def reboot_due(self) -> bool:
        return bool(self.survey and self.survey["reboot_due"])

    @property
    def in_maintenance(self) -> bool:
        return maintenance_record.read(self.node) is not None

    @property
    def is_on_hold(self) -> bool:
        return maintenance_record.HOLD in annotations_of(self.node)

    @property
    def unfinished(self) -> bool:
        """Whether a change of its driver or OS has begun, and has not passed its checks."""
        return maintenance_record.is_own_work(self.node, work.UPGRADE) and maintenance_record.needs_probe(self.node)

    def desired(self, rollback: bool) -> DesiredDriver:
        return driver.desired_state(self.settings, self.upgrade_os, rollback, self.pool.partition)


def _claims_driver(pool: PoolPlan) -> bool:
    return pool.owners.get("driver") == "gpufleet"


def _advice(state: State) -> str:
    """What to do about a driver that is managed externally, and is not the described one."""
    if state.loaded or not images.owner_of(state.node, state.pool):
        return "Change it there, or set owners: {driver: external} to only verify it"
    advice = "Build it into the image, or have the GPU Operator install it"
    if _claims_driver(state.pool):
        return advice
    return f"{advice}. For a plain distribution under EKS or Karpenter, set owners: {{driver: gpufleet}}"


def _managed_externally(state: State, owner: str) -> State:
    """The state of a node whose driver is another's. That is only verified, as long as it is the described one."""
    wanted = state.settings["version"]
    asks_only_for_version = set(state.settings) == {"version"}
    if not _claims_driver(state.pool) and asks_only_for_version and driver.satisfies(state.loaded, wanted):
        return replace(state, settings={})
    cause = f"its driver ({state.loaded or 'not loaded'}) belongs to {owner}"
    return replace(state, refusal=f"{cause}, so the pool's driver {wanted} cannot be applied. {_advice(state)}")


def settings_of(pool: PoolPlan) -> DriverSettings:
    """The pool's `driver`, unless the pool says that it is managed externally."""
    return {} if pool.owners.get("driver") == "external" else pool.driver


def _operated(client: Client) -> dict[str, str]:
    """The nodes that have a driver pod of the GPU Operator, with the words that name it."""
    # The server's cache spares etcd a reading of every pod.
    pages = (client.request("GET", PODS, labelSelector=labels, resourceVersion="0") for labels in OPERATOR_PODS)
    return {
        pod["spec"].get("nodeName"): f"the GPU Operator ({full_name(pod)})"
        for page in pages
        for pod in page["items"] or []
    }


def _is_operator_driven(pool: PoolPlan) -> bool:
    return pool.operator is not None and "driver" in pool.operator["driven"]


def read(readings: Readings, fleet: Fleet, pools: list[PoolPlan], upgrade_os: bool) -> list[State]:
    nodes = {name_of(node): node for node in readings.client.each(NODES)}
    operated = _operated(readings.client)

    def ask(pool: PoolPlan, node: Json) -> State:
        image_owner = images.owner_of(node, pool)
        image = f"the node image of {image_owner}" if image_owner else None
        state = State(node, pool, settings_of(pool), upgrade_os and not image)
        if not (state.settings or state.upgrade_os):
            return state
        if not (is_ready(node) and readings.reaches(state.name)):
            return replace(state, unread="no node agent runs there")
        try:
            survey = readings.ask(state.name, "driver survey", state.desired(fleet.upgrade.rollback))
        except FleetError as error:
            return replace(state, unread=str(error))
        state = replace(state, survey=survey)
        owner = image or operated.get(state.name) or survey["owner"]
        if owner and state.settings:
            return _managed_externally(state, owner)
        return replace(state, refusal=survey["refusal"])

    own = [pool for pool in pools if upgrade_os or not _is_operator_driven(pool)]
    members = [(pool, nodes[name]) for pool in own for name in pool.nodes if name in nodes]
    return on_nodes(lambda member: ask(*member), members)


def failures(client: Client) -> dict[str, dict[str, str]]:
    """Why each version failed, by version and then by node. It takes in the nodes outside the run's scope."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for node in client.each(NODES, accept=METADATA):
        for version, reason in driver_record.read(node)["failed"].items():
            found[version][name_of(node)] = reason
    return found
