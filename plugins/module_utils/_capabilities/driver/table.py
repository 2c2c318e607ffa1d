"""The plan of an upgrade, and the versions before and after it, as lines. No I/O."""

from __future__ import annotations

from collections import defaultdict

from ..._base.text import listed
from ..._base.types import Json
from ..._model.records import record
from .states import RELOADS, State

HEAD = ("NODES", "DRIVER", "KERNEL", "STATE")


def reason_to_reboot(state: State, plan: Json) -> str | None:
    if plan.get("updates") or state.found.get("reboot_due"):
        return "for the OS"
    if "nouveau" in state.needs:
        return "to unload nouveau"
    if RELOADS & set(state.needs) and state.found["dependents"]:
        return f"since the module {state.found['dependents'][0]} depends on the driver"
    foreign = "external" in (state.pool["owners"]["plugin"], state.pool["owners"]["exporter"])
    return (
        "since another's plugin or exporter holds the module"
        if foreign and RELOADS & set(state.needs) and state.found["loaded"]
        else None
    )


def plan_line(state: State, plan: Json, reboot: str | None) -> str:
    steps = list(state.needs.values())
    if plan.get("updates"):
        steps.append(
            f"upgrade {plan['updates']} OS packages"
            + (f", kernel {plan['kernel']}" if plan["kernel"] != state.found["kernel"] else "")
        )
    if plan.get("remove"):
        steps.append(f"remove {listed(plan['remove'])}")
    if record.of(state.node).get("probe"):
        steps.append("finish the earlier attempt")
    return (
        f"{state.name}: {'; '.join(steps)};"
        f" {f'reboot {reboot}' if reboot else 'no reboot, unless something holds the module'}"
    )


def versions(found: list[State]) -> Json:
    return {
        state.name: {"driver": state.found["loaded"], "kernel": state.found["kernel"]} for state in found if state.found
    }


def _condition(state: State) -> str:
    maintenance = record.of(state.node)
    if maintenance:
        return f"cordoned, {maintenance['phase']}"
    return "not read" if state.unread else "still to do" if state.needs else "in service"


def lines(before: Json, found: list[State]) -> list[str]:
    """Nodes with the same row share it."""
    after = versions(found)
    groups = defaultdict(list)
    for state in (state for state in found if state.found or state.unread):
        sides = [side.get(state.name) for side in (before, after)]
        cells = [
            " -> ".join(dict.fromkeys((side[part] or "none") if side else "unknown" for side in sides))
            for part in ("driver", "kernel")
        ]
        groups[(*cells, _condition(state))].append(state.name)
    rows = [HEAD, *((listed(names, 3), *cells) for cells, names in groups.items())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] if groups else []
