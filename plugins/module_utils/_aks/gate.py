"""Azure drains by itself. So what protects running work is checked here, before Azure is asked."""

from __future__ import annotations

import contextlib
import threading
import uuid
from collections.abc import Callable, Iterator

from .. import _clock
from .._common import FleetError, Json, attempts, concurrently, listed
from .._fleet.description import Upgrade
from .._kube import agent
from .._kube.client import ApiError, Client
from .._kube.objects import annotations_of, controller_of, full_name, has_labels, is_cordoned, name_of
from .._maintenance import budget, drain, ledger, record

REASON = "node image"
# In the pool's definition, so that surge nodes have it too: Azure drains those at the end.
CLOSED = {"key": "gpufleet/upgrading", "value": "true", "effect": "NoSchedule"}
QUARANTINED = {"kubernetes.azure.com/upgrade-status": "Quarantined"}


def _slot(pool: str) -> str:
    return f"the pool {pool}"


def is_taken(client: Client, pool: str) -> bool:
    return _slot(pool) in budget.live_slots(ledger.read(client), _clock.now())


@contextlib.contextmanager
def alone(client: Client, pool: str) -> Iterator[bool]:
    """Holds a slot of the ledger for the pool. Gives False if another run has it for longer than a killed one could."""
    run, slot, ended = budget.Run(uuid.uuid4().hex, _clock.now()), _slot(pool), threading.Event()

    def take(entries: Json) -> bool:
        if budget.live_slots(entries, _clock.now()).get(slot, run.id) == run.id:
            entries["slots"][slot] = ledger.lease(run)
        return bool(entries["slots"][slot]["run"] == run.id)

    def beat() -> None:
        while not ended.wait(ledger.LEASE_SECONDS / 6):
            with contextlib.suppress(FleetError):
                ledger.renew(client, slot, run)

    if not any(ledger.update(client, take) for __ in attempts(ledger.LEASE_SECONDS + 5, 2)):
        yield False
        return
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield True
    finally:
        ended.set()
        ledger.update(client, lambda entries: entries["slots"].pop(slot) if entries["slots"].get(slot, {}).get("run") == run.id else None)


def is_our_cordon(node: Json) -> bool:
    return record.of(node).get("reason") == REASON


def reserved(client: Client, nodes: list[Json]) -> str | None:
    """A reimage would lift another's cordon."""
    slots = budget.live_slots(ledger.read(client), _clock.now())
    for node in nodes:
        name, noted = name_of(node), record.of(node)
        if record.HOLD in annotations_of(node):
            return f"{name} is on hold"
        if name in slots or (noted and not is_our_cordon(node)):
            return f"{name} is in maintenance"
        if noted.get("was_cordoned", is_cordoned(node)) and not has_labels(node, QUARANTINED):
            return f"someone has cordoned {name}, and a reimage would lift that"
    return None


class Stakes:
    """What Azure would evict from these nodes."""

    def __init__(self, client: Client, nodes: list[Json], evict: bool) -> None:
        agents = agent.find(client)

        def look(name: str) -> tuple[list[Json], list[str]]:
            try:
                found = drain.Occupants(client, name, "all", name in agents, ())
            except FleetError as error:
                return drain.at_stake(client.pods_on(name), "all"), [] if evict else [f"what cannot be listed on {name} ({error})"]
            return found.pods, [] if evict else found.blockers(evict=False)

        seen = concurrently(look, map(name_of, nodes))
        self.client = client
        self.pods = [pod for pods, __ in seen for pod in pods if controller_of(pod).get("kind") not in drain.NODE_BOUND]
        self.blockers = [blocker for __, blockers in seen for blocker in blockers]

    def require_evictable(self, pool: str) -> None:
        budgets = {full_name(item): item for item in drain.read_budgets(self.client)}
        for pod in self.pods:
            guards = drain.budgets_of(pod, list(budgets.values()))
            # Kubernetes evicts no pod that two budgets select.
            if len(guards) > 1 or any(not budgets[guard].get("status", {}).get("disruptionsAllowed") for guard in guards):
                raise FleetError(
                    f"Pool {pool} was not touched: the disruption budget {listed(guards)} allows no eviction of {full_name(pod)}, "
                    "so Azure's drain would fail. Make room for it, or relax the budget."
                )
        concurrently(lambda pod: drain.check_replacement(self.client, pod), filter(controller_of, self.pods))


def each_node(client: Client, nodes: list[Json], patch_for: Callable[[Json], Json | None]) -> None:
    def update(node: Json) -> None:
        try:
            client.update_node(node, patch_for)
        except ApiError as error:
            # The autoscaler may remove a node at any time.
            if error.status != 404:
                raise

    concurrently(update, nodes)


def lift(client: Client, nodes: list[Json]) -> None:
    each_node(client, nodes, lambda node: record.lift(node) if is_our_cordon(node) else None)


def close(client: Client, read_nodes: Callable[[], list[Json]], settings: Upgrade) -> Stakes:
    """Cordons the pool, so that no job starts after the look, and waits for its jobs."""
    for __ in attempts(settings.wait_for_jobs, 5):
        nodes = read_nodes()
        each_node(client, nodes, lambda node: None if record.of(node) and not is_our_cordon(node) else record.cordon(node, REASON))
        stakes = Stakes(client, nodes, evict=False)
        if not stakes.blockers:
            return stakes
    return Stakes(client, read_nodes(), settings.evict) if settings.evict else stakes
