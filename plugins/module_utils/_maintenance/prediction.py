"""Check mode: the run's own decisions, made on the cluster as it would be when the node's turn comes.

It supposes that jobs and disruption budgets stay as they are, and that the work of other runs ends well.
"""

from __future__ import annotations

from dataclasses import dataclass

from .._base import clock
from .._base.errors import FleetError
from .._base.types import Json, ModuleResult
from .._model import object_predictions, predictions
from .._model.kube.objects import full_name, name_of
from .._model.records import maintenance_record
from .._model.records.ledger_record import Done, Halt, Ledger, Outcome, live_slots
from .._plan import survey
from . import budget, claim, drain, ledger, procedure, release
from .results import Details, StepResult, result
from .turn import State, Turn


def for_plan(turn: Turn, state: State, found: StepResult, reason: str) -> StepResult:
    """The result, with what only the plan needs moved into its records."""
    step = predictions.Step(
        type="step",
        name=turn.name,
        state=state,
        outcome=found["outcome"],
        changed=found["changed"],
        reason=reason,
        pods=found.get("evicted", []),
        budgets=found.pop("budgets", []),
        blockers=found.pop("blockers", []),
        max_unavailable=str(turn.fleet.upgrade.max_unavailable),
    )
    return {**found, "predictions": [step, *found.get("predictions", [])]}


class FailedDrain(FleetError):
    """A drain that would fail, with what it would do until then."""

    def __init__(self, text: str, so_far: StepResult) -> None:
        super().__init__(text)
        self.so_far = so_far

    def returned(self) -> ModuleResult:
        return {predictions.KEY: self.so_far["predictions"]}


@dataclass(frozen=True)
class Prediction:
    """One node's turn in check mode."""

    turn: Turn
    # By node, the outcome of each claim of this run so far. Check mode leaves no trace of them in the ledger.
    earlier: dict[str, Outcome]

    def _earlier_with(self, outcome: Outcome) -> list[str]:
        return [name for name in self.earlier if self.earlier[name] == outcome]

    def _ledger(self, stored: Ledger) -> Ledger:
        """The ledger as it would be once the earlier turns, and those of other runs, are over."""
        run, now = self.turn.run, clock.now()
        passed, failed = self._earlier_with("go"), self._earlier_with("failed")
        done = {name: Done(run=run.id, work=self.turn.work.key, time=now) for name in passed}
        halt = Halt(run=run.id, node=failed[0], time=now) if failed else stored["halt"]
        return {"slots": {}, "done": {**stored["done"], **done}, "halt": halt}

    def claim(self) -> StepResult:
        """Predicts the claim and the drain, so that the next node's claim knows how this turn ends."""
        turn = self.turn
        survey.read_fleet_record(turn.client, turn.fleet)
        stored = ledger.read(turn.client)
        entries = self._ledger(stored)
        if stop := budget.halted(entries, turn.run):
            return result(*stop, changed=False)
        over = {*live_slots(stored, clock.now()), *self._earlier_with("go")}

        def settled(node: Json) -> Json:
            return maintenance_record.as_lifted(node) if name_of(node) in over else node

        node = settled(turn.node())
        if found := claim.obstacle(turn, node):
            return result("skipped", found.why, changed=False, blockers=list(found.blockers))
        answer = claim.decide(turn, entries, list(map(settled, claim.fleet_nodes(turn))))
        if answer.outcome != "go":
            return result(*answer, changed=False)
        try:
            procedure.require_curable(turn, node)
        except procedure.Interrupted as interruption:
            return result(*interruption.answer)
        emptied = self._drain(node)
        return result("go", "it would be claimed") if emptied["outcome"] == "go" else emptied

    def _drain(self, node: Json) -> StepResult:
        turn, settings = self.turn, self.turn.fleet.upgrade
        try:
            procedure.require_ready(turn, node)
        except procedure.Interrupted as interruption:
            return result(*interruption.answer)
        present = turn.occupants()
        if busy := present.blockers(settings.evict):
            caveat = f", unless that ends within {settings.wait_for_jobs} s" if settings.wait_for_jobs else ""
            why = turn.busy_with(busy, caveat)
            if turn.work.has_changed(node):
                raise procedure.half_changed(turn, why)
            return result("skipped", why, blockers=busy)
        pods = present.to_evict(settings.evict)
        try:
            evicted = drain.rehearse(turn.client, turn.name, present, settings.evict)
        except drain.Blocked as error:
            so_far = result("go", "", **self._evictions(pods, error.pods))
            so_far["evicted"] = sorted(map(full_name, pods))
            raise FailedDrain(str(error), for_plan(turn, "drained", so_far, "")) from None
        return {**procedure.drained(turn, node, evicted), **self._evictions(pods, []), "msg": "it would be drained"}

    def _evictions(self, pods: list[Json], held: list[Json]) -> Details:
        budgets = drain.read_budgets(self.turn.client) if pods else []
        return {
            "budgets": sorted({name for pod in pods for name in drain.budgets_of(pod, budgets)}),
            "blockers": sorted(map(full_name, held)),
            "predictions": list(object_predictions.lost_metrics(pod for pod in pods if pod not in held)),
        }

    def drain(self) -> StepResult:
        return self._drain(self.turn.node())

    def release(self, force: bool) -> StepResult:
        """Predicts the release. Only one by hand is checked: the checks that follow a change cannot come before it."""
        turn, node = self.turn, self.turn.node()
        text = (
            "it would stay cordoned, as it was found"
            if maintenance_record.has_others_cordon(node)
            else "it would be in service"
        )
        if maintenance_record.is_quarantined(node) and not force:
            text = "it would stay quarantined"
        if self.earlier.get(turn.name) == "go":
            return result("done", text)
        release.require_free(turn, ledger.read(turn.client))
        if not maintenance_record.read(node):
            return result("done", "it is in service", changed=False)
        return result("done", text, warnings=release.require_fit(turn, node, force))

    def step(self, state: State, force: bool) -> StepResult:
        if state == "claimed":
            return self.claim()
        if state == "drained":
            return self.drain()
        if state == "released":
            return self.release(force)
        if state == "failed":
            return result("failed", "The roll-out would stop here.")
        if state == "reverting" and self.earlier.get(self.turn.name) == "failed":
            return result("skipped", "it would not be changed")
        return result("go", f"it would be {state}", change_done=False, since=0)
