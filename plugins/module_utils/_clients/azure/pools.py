"""Reading and changing a cluster's node pools."""

from __future__ import annotations

from collections.abc import Callable, Collection

from ..._base.errors import FleetError
from ..._base.types import Json
from ..._description.aks_pool import DesiredPool
from ..._model.azure import images
from . import pool_plan
from .client import ENDED, Arm, Resource, Write, state_of
from .pool_plan import Disruption, PoolUpdate

MINUTES_TO_REIMAGE = 15


def resource(arm: Arm, name: str) -> Resource:
    return arm.child(f"Pool {name}", f"agentPools/{name}")


def by_name(arm: Arm) -> dict[str, Json]:
    return {pool["name"]: pool for pool in arm.each(arm.child(arm.cluster.title, "agentPools"))}


def require_healthy(pool: Json | None, name: str) -> Json:
    if not pool:
        raise FleetError(f"Pool {name} has been deleted meanwhile. Run again.")
    if pool_plan.has_failed(pool):
        raise FleetError(
            f"Pool {name}: {pool_plan.failure_of(pool)}. Remove the cause. "
            "A retry may drain nodes, so run the upgrade playbook, or set may_disrupt: true."
        )
    return pool


def predict(
    current: Json | None, desired: DesiredPool, allowed: Collection[Disruption]
) -> tuple[PoolUpdate, list[str]]:
    """The plan, and a warning where a running operation may outdate it."""
    plan = pool_plan.make(current, desired, allowed)
    if not current or state_of(current) in ENDED:
        return plan, []
    return plan, [f"Pool {desired.name} is {state_of(current)}, and a real run waits for that to end."]


def converge(
    arm: Arm,
    desired: DesiredPool,
    allowed: Callable[[Json | None], Collection[Disruption]],
    seconds: float | None = None,
) -> tuple[Json | None, PoolUpdate]:
    """The pool afterwards, and the first plan that had something to send.

    `allowed` is asked before each try, since a job may have started.
    """
    plans: list[PoolUpdate] = []

    def decide(current: Json | None) -> Write | None:
        plans.append(pool_plan.make(current, desired, allowed(current)))
        return Write("PUT", plans[-1].body) if plans[-1].body else None

    pool = arm.converge(resource(arm, desired.name), decide, seconds)
    return pool, next((plan for plan in plans if plan.body), plans[-1])


def delete(arm: Arm, name: str) -> None:
    """Deletes the pool. Azure drains the nodes, and honours disruption budgets."""
    if left := arm.converge(resource(arm, name), lambda current: Write("DELETE") if current else None):
        raise FleetError(f"Pool {name} was not deleted: {pool_plan.failure_of(left)}. Run again.")


def latest_image(arm: Arm, name: str) -> str:
    return str(arm.ask(resource(arm, name), "/upgradeProfiles/default")["properties"].get("latestNodeImageVersion", ""))


def reimage_timeout(arm: Arm, pool: Json) -> float:
    """The seconds that replacing every node may take."""
    settings = pool["properties"].get("upgradeSettings") or {}
    minutes = (
        MINUTES_TO_REIMAGE + settings.get("drainTimeoutInMinutes", 30) + settings.get("nodeSoakDurationInMinutes", 0)
    )
    return float(max(arm.timeout, 60 * minutes * (pool["properties"].get("count") or 0)))


def upgrade_image(arm: Arm, pool: Json, latest: str) -> Json:
    def decide(current: Json | None) -> Write | None:
        if current and images.is_behind(images.of_pool(current), latest):
            return Write("POST", action="/upgradeNodeImageVersion")
        return None

    name = pool["name"]
    done = require_healthy(arm.converge(resource(arm, name), decide, reimage_timeout(arm, pool)), name)
    if images.is_behind(images.of_pool(done), latest):
        raise FleetError(
            f"Pool {name}: the upgrade has ended, and the image is {images.of_pool(done)}, not {latest}."
            " Look at its activity log in Azure."
        )
    return done
