"""From the module's arguments to one step of the procedure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from .._common import FleetError, Json
from .._fleet import description
from .._kube.client import Client
from . import record
from .budget import Run
from .procedure import UNREACHABLE, Maintenance


def _predict(work: Maintenance, state: str) -> Json:
    node = work.client.node(work.name)
    if state == "released":
        return {"changed": bool(record.of(node)), "outcome": "done", "msg": "it would be in service"}
    if state == "claimed" and (obstacle := work.obstacle(node)):
        return {"outcome": "skipped", "msg": obstacle}
    return {"changed": True, "outcome": "failed" if state == "failed" else "go", "msg": f"it would be {state}", "change_done": False, "since": 0}


def take(params: Json, check_mode: bool) -> Json:
    fleet, state = description.parse(params["settings"]), params["state"]
    if not params["name"] and state != "finished":
        raise FleetError("name is missing. Give the node's name.")
    timeout = params["timeout"] or fleet.rollout_timeout
    work = Maintenance(
        Client(params), fleet, Run(**params["run"]), params["name"], params["reason"], params["revision"], params["drain"], timeout, params["probe"]
    )
    lost = [] if check_mode else work.lost(params["lost"])
    for name in lost:
        replace(work, name=name).fail(UNREACHABLE)
    if state == "finished":
        return {"changed": bool(lost), "outcome": "done", "msg": "the roll-out is over"}
    if check_mode:
        return _predict(work, state)
    steps: dict[str, Callable[[], Json]] = {
        "claimed": work.claim,
        "drained": work.drain,
        "paused": lambda: work.pause(params["pause_clients"]),
        "rebooted": work.reboot,
        "verified": work.verify,
        "reverting": lambda: work.revert(params["failure"], params["pause_clients"]),
        "released": work.release,
        "failed": lambda: work.fail(params["failure"]),
    }
    before = record.of(work.client.node(work.name)).get("phase", "in service")
    result = steps[state]()
    after = record.of(work.client.node(work.name)).get("phase", "in service")
    return {**result, "diff": {"before": {work.name: before}, "after": {work.name: after}}}
