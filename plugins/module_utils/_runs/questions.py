"""What the steps of `site` will ask each node, in their order."""

from __future__ import annotations

from .._capabilities.device_plugin import node_setup
from .._capabilities.driver import states
from .._capabilities.mig import converge as mig
from .._description import driver
from .._model.node.actions import Action, Message
from .._plan.model import PoolPlan


def of_pool(pool: PoolPlan, rollback: bool) -> dict[Action, Message]:
    """The requests for each of the pool's nodes, by the node program's action."""
    requests: dict[Action, Message] = {}
    if settings := states.settings_of(pool):
        requests["driver survey"] = driver.desired_state(settings, False, rollback, pool.partition)
    if mig.is_ours(pool):
        requests["plan"] = {"wish": pool.partition}
    if pool.cache:
        requests["cache plan"] = pool.cache
    requests["setup"] = node_setup.request(pool)
    return requests
