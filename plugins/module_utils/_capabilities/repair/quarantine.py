"""The playbook quarantine: close the nodes at once, take their bundles, and evict only on request."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypedDict

from ..._base.errors import FleetError
from ..._base.reports import printable
from ..._base.text import listed, utc_minute
from ..._base.threads import concurrently, on_nodes
from ..._base.types import Json, ModuleResult
from ..._clients.kube import gpu_history, node_updates
from ..._clients.kube.client import Client
from ..._description.description import LONGEST_REASON, Fleet
from ..._maintenance import drain, occupants
from ..._maintenance.occupants import Occupants
from ..._maintenance.results import PhaseDiff
from ..._model import work
from ..._model.kube.objects import full_name, name_of
from ..._model.records import maintenance_record
from . import bundle, named_nodes
from .bundle import Bundle
from .case import Case


class Closed(TypedDict):
    """One node in the output gpufleet_quarantine."""

    reason: str | None
    since: int
    bundle: str | None
    ticket: str | None
    # The GPU jobs that still run there.
    jobs: list[str]
    evicted: list[str]
    line: str


class Result(TypedDict):
    changed: bool
    nodes: dict[str, Closed]
    warnings: list[str]
    diff: PhaseDiff


class Incomplete(FleetError):
    """A bundle or an eviction has failed."""

    def __init__(self, errors: list[str], result: Result) -> None:
        super().__init__(" ".join([*errors, *(node["line"] for node in result["nodes"].values())]))
        self.result = result

    def returned(self) -> ModuleResult:
        return {"changed": self.result["changed"], "nodes": self.result["nodes"]}


@dataclass
class _Closing:
    """One node's way through the playbook. After the cordon, an error keeps no later step from being tried."""

    client: Client
    fleet: Fleet
    check_mode: bool
    before: Json
    changed: bool = False
    evicted: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return name_of(self.before)

    def _patch(self, node: Json) -> Json | None:
        patch = maintenance_record.quarantine(node, self.fleet.incidents.reason)
        self.changed = bool(patch)
        return patch

    def close(self) -> Json | None:
        """None for a node that has left the cluster meanwhile."""
        if self.check_mode:
            self._patch(self.before)
            return self.before
        return node_updates.unless_gone(self.client, self.before, self._patch)

    def note_faults(self, closed: Json) -> None:
        try:
            case = Case.read(self.client, self.fleet, closed, gpu_history.read(self.client))
            self.changed |= case.note_once(closed, case.faults, self.check_mode)
        except FleetError as error:
            self.warnings.append(f"The faults of {self.name} are not in the GPUs' history: {error}")

    def _occupants(self) -> Occupants:
        return occupants.as_far_as_known(self.client, self.before, "gpu")

    def _movable(self) -> Occupants:
        return self._occupants().only_movable()

    def evict(self) -> None:
        if work.is_held(self.before):
            self.warnings.append(f"Nothing is evicted from {self.name}, since {work.ON_HOLD}.")
            return
        try:
            if self.check_mode:
                self.evicted = drain.rehearse(self.client, self.name, self._movable(), evict_jobs=True)
            else:
                seconds = self.fleet.upgrade.drain_timeout
                drain.evict_all(self.client, self.name, self._movable, self.evicted.extend, True, seconds)
        except FleetError as error:
            self.errors.append(str(error))
        self.changed |= bool(self.evicted)

    def told(self, closed: Json, taken: Bundle | None) -> Closed:
        path, ticket = (taken["path"], taken["ticket"]) if taken else (None, None)
        noted = maintenance_record.new_quarantine(closed, self.fleet.incidents.reason)
        present = self._occupants()
        jobs = sorted({*map(full_name, present.jobs), *present.processes}.difference(self.evicted))
        since = utc_minute(noted["since"])
        state = f"is quarantined since {since}" if maintenance_record.is_quarantined(closed) else "would be quarantined"
        reason = f": {printable(noted['reason'], LONGEST_REASON).rstrip('.')}" if noted["reason"] else ""
        parts = [f"{self.name} {state}{reason}."]
        if self.evicted:
            parts.append(f"{'It would evict' if self.check_mode else 'Evicted:'} {listed(self.evicted, 10)}.")
        if jobs:
            parts.append(f"Still running: {listed(jobs, 10)}.")
        if path:
            parts.append(f"Bundle: {path}")
        return Closed(**noted, bundle=path, ticket=ticket, jobs=jobs, evicted=self.evicted, line=" ".join(parts))


def _state(node: Json) -> str:
    return (
        "quarantined" if maintenance_record.is_quarantined(node) else maintenance_record.phase_of(node) or "in service"
    )


def run(client: Client, fleet: Fleet, check_mode: bool) -> Result:
    named = [_Closing(client, fleet, check_mode, node) for node in named_nodes.read(client, fleet)]
    closed = {name_of(node): node for node in concurrently(_Closing.close, named) if node}
    closings = [each for each in named if each.name in closed]
    gone = [f"{each.name} has left the cluster." for each in named if each.name not in closed]
    bundles: dict[str, Bundle] = {}
    errors = []
    on_nodes(lambda each: each.note_faults(closed[each.name]), closings)
    if not check_mode:
        try:
            bundles = bundle.take(client, fleet, [*closed.values()])
        except FleetError as error:
            errors.append(str(error))
    # After the bundles, which name the pods and need their processes.
    if fleet.upgrade.evict:
        concurrently(_Closing.evict, closings)
    told = on_nodes(lambda each: each.told(closed[each.name], bundles.get(each.name)), closings)
    result: Result = {
        "changed": any(each.changed for each in closings),
        "nodes": dict(zip(closed, told, strict=True)),
        "warnings": gone + [warning for each in closings for warning in each.warnings],
        "diff": {
            "before": {each.name: _state(each.before) for each in closings},
            "after": dict.fromkeys(closed, "quarantined"),
        },
    }
    errors += [error for each in closings for error in each.errors]
    if errors:
        raise Incomplete(errors, result)
    return result
