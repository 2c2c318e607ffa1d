"""The checks that protect running work before Azure is asked to upgrade a pool, since Azure drains by itself."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..._base import clock
from ..._base.errors import FleetError
from ..._base.polling import attempts
from ..._base.text import listed
from ..._base.threads import concurrently
from ..._base.types import Json
from ..._clients.kube import dra
from ..._clients.kube.client import NODES, Client
from ..._clients.kube.node_updates import each_node
from ..._description.description import Fleet
from ..._maintenance import budget, drain, lease, ledger
from ..._maintenance.budget import Answer, Run
from ..._maintenance.occupants import Occupants, is_node_bound, pods_to_drain
from ..._model.kube.objects import annotations_of, controller_of, full_name, has_labels, is_leaving, is_ready, name_of
from ..._model.names import POOL
from ..._model.records import maintenance_record
from ..._model.records.ledger_record import Ledger, live_slots

REASON = "node image"
# In the pool's definition, so that surge nodes have it too: Azure drains those at the end.
CLOSED = {"key": "gpufleet/upgrading", "value": "true", "effect": "NoSchedule"}
QUARANTINED = {"kubernetes.azure.com/upgrade-status": "Quarantined"}
TAKEN = Answer("skipped", "another run is upgrading it")


def is_taken(client: Client, pool: str) -> bool:
    return budget.pool_slot(pool) in live_slots(ledger.read(client), clock.now())


def is_closed(node: Json) -> bool:
    return maintenance_record.is_own_work(node, REASON)


def reserved(client: Client, nodes: list[Json]) -> str | None:
    """Why this run must leave the pool of these nodes alone."""
    slots = live_slots(ledger.read(client), clock.now())
    for node in nodes:
        name = name_of(node)
        if maintenance_record.HOLD in annotations_of(node):
            return f"{name} is on hold"
        if maintenance_record.is_quarantined(node):
            return f"{name} is quarantined, and a reimage would put it back in service. Repair it first"
        if name in slots or (maintenance_record.read(node) and not is_closed(node)):
            return f"{name} is in maintenance"
        if maintenance_record.has_others_cordon(node) and not has_labels(node, QUARANTINED):
            return f"someone has cordoned {name}, and a reimage would uncordon it"
    return None


def _pods_and_blockers(client: Client, node: Json, has_agent: bool, evict: bool) -> tuple[list[Json], list[str]]:
    name = name_of(node)
    try:
        # A new image may be the cure for a node that is down, so its agent is not missed.
        occupants = Occupants(client, name, "all", has_agent and is_ready(node), ())
    except FleetError as error:
        pods = pods_to_drain(dra.pods_on(client, name), "all")
        return pods, [] if evict else [f"unknown GPU processes on {name} ({error})"]
    return occupants.pods, [] if evict else occupants.blockers(evict=False)


class Evictions:
    """The pods that Azure would evict from these nodes, and the blockers among them. With `evict`, nothing blocks."""

    def __init__(self, client: Client, nodes: list[Json], has_agent: bool, evict: bool) -> None:
        by_node = concurrently(lambda node: _pods_and_blockers(client, node, has_agent, evict), nodes)
        self.client = client
        self.pods = [pod for pods, __ in by_node for pod in pods if not is_node_bound(pod)]
        self.blockers = [blocker for __, blockers in by_node for blocker in blockers]

    @property
    def refusal(self) -> Answer | None:
        if not self.blockers:
            return None
        advice = "Set gpufleet_upgrade_wait_for_jobs or gpufleet_upgrade_evict"
        return Answer("skipped", f"Azure would evict {listed(self.blockers)}. {advice}")

    def require_evictable(self, pool: str) -> None:
        budgets = {full_name(item): item for item in drain.read_budgets(self.client)}
        for pod in self.pods:
            guards = drain.budgets_of(pod, list(budgets.values()))
            is_allowed = all(budgets[guard].get("status", {}).get("disruptionsAllowed") for guard in guards)
            # Kubernetes evicts no pod that two budgets select.
            if len(guards) > 1 or not is_allowed:
                raise FleetError(
                    f"Pool {pool} was not touched: the disruption budget {listed(guards)} allows no eviction of "
                    f"{full_name(pod)}, so Azure's drain would fail. "
                    "Add capacity for the pod elsewhere, or relax the budget."
                )
        concurrently(lambda pod: drain.check_replacement(self.client, pod), filter(controller_of, self.pods))


@dataclass(frozen=True)
class Gate:
    """One run's turn with one pool. A method that returns an Answer says why the pool must be left as it is."""

    client: Client
    fleet: Fleet
    run: Run
    pool: str
    read_nodes: Callable[[], list[Json]]

    @property
    def slot(self) -> str:
        return budget.pool_slot(self.pool)

    def _decide(self, entries: Ledger) -> Answer:
        """Whether the budget has room. A whole pool takes one slot, since Azure sets its pace."""
        if stop := budget.halted(entries, self.run):
            return stop
        others = sorted(set(live_slots(entries, clock.now())) - {self.slot})
        if not others:
            return Answer("go")
        nodes = [node for node in self.client.each(NODES, POOL) if not is_leaving(node)]
        allowed = budget.allowance(self.fleet.upgrade.max_unavailable, len(nodes))
        if len(others) < allowed:
            return Answer("go")
        return Answer("waiting", f"the maintenance budget of {allowed} is used up by {listed(others)}")

    def enter(self) -> Answer | None:
        """Takes the pool's slot. Another run's slot for it is waited for only as long as a killed run's lasts."""
        answer = lease.take(self.client, self.slot, self.run, decide=self._decide)
        if answer.outcome == "waiting" and is_taken(self.client, self.pool):
            return TAKEN
        if answer.outcome == "waiting":
            answer = lease.take(self.client, self.slot, self.run, self.fleet.rollout_timeout, self._decide)
        if answer.outcome == "waiting":
            return Answer("skipped", answer.why)
        return None if answer.outcome == "go" else answer

    def predict_entry(self) -> Answer | None:
        """What `enter` would answer, for check mode. A real run waits for a slot that the budget lacks."""
        if is_taken(self.client, self.pool):
            return TAKEN
        return budget.halted(ledger.read(self.client), self.run)

    def halt(self) -> None:
        ledger.halt(self.client, self.slot, self.run)

    def interruption(self, nodes: list[Json]) -> Answer | None:
        if stop := budget.halted(ledger.read(self.client), self.run):
            return stop
        reason = reserved(self.client, nodes)
        return Answer("skipped", reason) if reason else None

    def evictions(self, nodes: list[Json], evict: bool) -> Evictions:
        return Evictions(self.client, nodes, self.fleet.agent, evict)

    def lift(self) -> None:
        # A run that has taken the slot over relies on these cordons.
        lease.require(self.client, self.slot, self.run)
        each_node(
            self.client, self.read_nodes(), lambda node: maintenance_record.lift(node) if is_closed(node) else None
        )

    def _cordon(self, nodes: list[Json]) -> None:
        def patch(node: Json) -> Json | None:
            in_other_work = maintenance_record.read(node) and not is_closed(node)
            return None if in_other_work else maintenance_record.cordon(node, REASON)

        lease.require(self.client, self.slot, self.run)
        each_node(self.client, nodes, patch)

    def _await_jobs(self) -> Answer | None:
        """Waits for the jobs. That can take hours, so each round checks anew that the run may go on."""
        settings = self.fleet.upgrade
        for wait in attempts(settings.wait_for_jobs, 5, waiting_for=f"the jobs in pool {self.pool} to finish"):
            nodes = self.read_nodes()
            if answer := self.interruption(nodes):
                return answer
            self._cordon(nodes)
            evictions = self.evictions(nodes, evict=False)
            if not evictions.blockers:
                break
            wait.update(f"still there: {listed(evictions.blockers)}")
        if settings.evict:
            evictions = self.evictions(self.read_nodes(), evict=True)
        if evictions.refusal:
            return evictions.refusal
        evictions.require_evictable(self.pool)
        lease.require(self.client, self.slot, self.run)
        return self.interruption(self.read_nodes())

    def close(self) -> Answer | None:
        """Cordons the pool, so that no job is scheduled after the check, and waits for its jobs.

        It is left cordoned for Azure, unless its pods may be evicted: those need its other nodes.
        """
        stays_closed = False
        try:
            answer = self._await_jobs()
            stays_closed = not answer and not self.fleet.upgrade.evict
            return answer
        finally:
            if not stays_closed:
                self.lift()
