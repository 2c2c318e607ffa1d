"""The plan of an upgrade, and the versions before and after it, as lines. No I/O."""

from __future__ import annotations

from collections import defaultdict

from ..._base.tables import aligned
from ..._base.text import listed
from ..._model.node.driver import PackagePlan, RunningVersions
from ..._model.records import maintenance_record
from .states import State

HEAD = ("NODES", "DRIVER", "KERNEL", "STATE")
# By node.
Versions = dict[str, RunningVersions]


def reason_to_reboot(state: State, plan: PackagePlan) -> str | None:
    if plan.get("updates") or state.reboot_due:
        return "for the OS"
    if "nouveau" in state.needs:
        return "to unload nouveau"
    if not state.survey or not state.needs_reload:
        return None
    if dependents := state.survey["dependents"]:
        return f"since the module {dependents[0]} depends on the driver"
    if state.loaded and "external" in (state.pool.owners["plugin"], state.pool.owners["exporter"]):
        return "since an externally managed plugin or exporter uses the module"
    return None


def steps_of(state: State, plan: PackagePlan) -> list[str]:
    steps = list(state.needs.values())
    if state.survey and plan.get("updates"):
        new_kernel = f", kernel {plan['kernel']}" if plan["kernel"] != state.survey["kernel"] else ""
        steps.append(f"upgrade {plan['updates']} OS packages{new_kernel}")
    if plan.get("remove"):
        steps.append(f"remove {listed(plan['remove'])}")
    if maintenance_record.needs_probe(state.node):
        steps.append("finish the earlier attempt")
    return steps


def plan_line(state: State, plan: PackagePlan, reboot: str | None) -> str:
    steps = steps_of(state, plan)
    ending = f"reboot {reboot}" if reboot else "no reboot, unless the module is in use"
    return f"{state.name}: {'; '.join(steps)}; {ending}"


def versions(found: list[State]) -> Versions:
    return {state.name: {"driver": state.loaded, "kernel": state.survey["kernel"]} for state in found if state.survey}


def _condition(state: State) -> str:
    if maintenance := maintenance_record.read(state.node):
        return f"cordoned, {maintenance['phase']}"
    if state.unread:
        return "not read"
    return "still to do" if state.needs else "in service"


def _cells(running: RunningVersions | None) -> tuple[str, str]:
    """The driver and the kernel, in words."""
    if not running:
        return "unknown", "unknown"
    return running["driver"] or "none", running["kernel"] or "none"


def _change(before: str, after: str) -> str:
    return after if before == after else f"{before} -> {after}"


def lines(before: Versions, found: list[State]) -> list[str]:
    """The table of versions. Nodes with the same row share it."""
    after = versions(found)
    groups = defaultdict(list)
    for state in found:
        if state.survey or state.unread:
            changes = map(_change, _cells(before.get(state.name)), _cells(after.get(state.name)))
            groups[(*changes, _condition(state))].append(state.name)
    if not groups:
        return []
    return aligned([HEAD, *((listed(names, 3), *cells) for cells, names in groups.items())])
