"""What the steps of `site` will ask each node, in their order."""

from __future__ import annotations

from .._base.types import Json
from .._capabilities.device_plugin import node_setup
from .._capabilities.driver import states
from .._capabilities.mig import partition
from .._description import driver


def of_pool(pool: Json, rollback: bool) -> dict[str, Json]:
    settings = states.settings_of(pool)
    requests = {
        "driver survey": settings and driver.wish(settings, False, rollback, pool["wish"]),
        "plan": partition.is_planned(pool) and {"wish": pool["wish"]},
        "cache plan": pool["cache"],
        "setup": node_setup.request(pool),
    }
    return {action: request for action, request in requests.items() if request}
