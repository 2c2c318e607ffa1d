"""One node's turn in a run, and the guarded writes that all its steps share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, Unpack

from .._base import clock
from .._base.errors import FleetError
from .._base.text import listed
from .._base.types import Json
from .._clients.kube.client import Client
from .._description.description import Fleet
from .._model.records import maintenance_record
from .._model.records.ledger_record import Ledger
from .._model.work import Work
from . import ledger
from .budget import Run
from .occupants import AGENT_DOWN, NO_CHANGES, DrainScope, Occupants, PodChanges

# The steps that node_maintenance takes, by the state that each leads to.
State = Literal["claimed", "drained", "paused", "rebooted", "verified", "reverting", "released", "failed", "finished"]


@dataclass(frozen=True)
class Slot:
    """A node's place in a run, which the run may or may not hold."""

    client: Client
    run: Run
    name: str

    def node(self) -> Json:
        return self.client.node(self.name)

    def has_slot(self, entries: Ledger) -> bool:
        return self.name in ledger.slots_of(entries, self.run)

    def renew_slot(self) -> None:
        if not ledger.renew(self.client, self.name, self.run):
            raise FleetError(
                f"This run does not hold the slot of {self.name}. "
                "Claim it first; if it was claimed, another run has taken it over."
            )

    def leave_as_found(self) -> None:
        """Gives back a node that was not changed. Its plugin never stopped, and still knows any sick GPU."""
        self.client.update_node(
            self.node(), lambda node: None if maintenance_record.is_touched(node) else maintenance_record.lift(node)
        )
        self.free_slot()

    def free_slot(self, done: Work | None = None) -> None:
        def edit(entries: Ledger) -> None:
            if not self.has_slot(entries):
                return
            del entries["slots"][self.name]
            if done:
                entries["done"][self.name] = {"run": self.run.id, "work": done.key, "time": clock.now()}

        ledger.update(self.client, edit)


@dataclass(frozen=True)
class Turn(Slot):
    """One piece of work on one node."""

    fleet: Fleet
    work: Work
    scope: DrainScope
    timeout: float
    # Whether the node must run CUDA afterwards.
    probe: bool
    predicted: PodChanges = NO_CHANGES

    def advance(self, paused: bool | None = None, **changes: Unpack[maintenance_record.Changes]) -> Json:
        """Changes the node's record, and returns the node.

        Only while the slot and the cordon are still ours: another run or a person may have come between.
        """

        def patch(node: Json) -> Json | None:
            if not maintenance_record.stayed_cordoned(node) or not self.work.owns(node):
                raise FleetError(
                    f"{self.name} is no longer cordoned by this maintenance, so pods may have landed on it. "
                    "Run again to drain it."
                )
            return maintenance_record.advance(node, paused, **changes)

        changes["named"] = self.work.named
        self.renew_slot()
        return self.client.update_node(self.node(), patch)

    @contextmanager
    def under_load(self) -> Iterator[None]:
        """A turn that is cut off in here keeps its cordon, since the load outlives the playbook."""
        self.advance(loaded=True)
        yield
        self.advance(loaded=None)

    def busy_with(self, blockers: list[str], caveat: str = "") -> str:
        """Why the node is skipped, and what the user can do about it."""
        if blockers == [AGENT_DOWN]:
            return (
                f"its node agent is down, so its GPUs may be in use{caveat}. "
                "If the node has just started, give the agent a minute. If not, the verify playbook tells what is wrong"
            )
        why = f"it is busy with {listed(blockers)}{caveat}"
        if self.fleet.upgrade.evict:
            return f"{why}. Run again when it is idle"
        # Who asks for a repair has a broken GPU, and is unlikely to wait.
        if self.work.is_repair:
            return f"{why}. To evict jobs, add -e gpufleet_upgrade_evict=true"
        return f"{why}. Wait for jobs with gpufleet_upgrade_wait_for_jobs, or evict them with gpufleet_upgrade_evict"

    def occupants(self) -> Occupants:
        bystanders = maintenance_record.bystanders_of(self.node())
        if self.work.is_repair:
            # A reset that has hung keeps the GPU open.
            bystanders = [*bystanders, "nvidia-smi"]
        present = Occupants(self.client, self.name, self.scope, self.fleet.agent, bystanders, predicted=self.predicted)
        return present.without_stuck() if self.work.is_repair else present
